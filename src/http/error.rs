//! Turns errors into responses with a status and a `detail`.

use std::fmt::{self, Display};

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use caesar_automation::SwitchError;
use caesar_brain::BrainError;
use caesar_gate::{ApprovalError, GateError, ToolError, ToolErrorKind, Unauthorized};
use caesar_goals::GoalError;
use caesar_images::ImageError;
use caesar_llm::LlmError;
use caesar_store::StoreError;
use caesar_supervisors::{CallError, NoSuchActor};
use caesar_triggers::{AutomationError, FireError};
use caesar_types::AuditId;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Debug, Clone)]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    body: Box<ErrorBody>,
    /// Seconds, for the `Retry-After` header.
    retry_after_secs: Option<u64>,
    /// A shorter message, for a client that shows or speaks it to the household.
    user_facing_message: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(super) struct ErrorBody {
    #[schema(inline)]
    detail: Detail,
    /// With status 202: the call waits for this approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i64>)]
    audit_log_id: Option<AuditId>,
    /// The same error, as OpenAI's or Ollama's clients expect it.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
enum Detail {
    Text(String),
    Denial {
        reason: String,
        #[schema(value_type = Option<i64>)]
        audit_log_id: Option<AuditId>,
    },
}

impl ApiError {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self::with_detail(status, Detail::Text(detail.into()))
    }

    /// The request is well formed, and cannot be carried out as it is.
    pub(super) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub(super) fn user_facing_message(&self) -> String {
        self.user_facing_message.clone().unwrap_or_else(|| self.to_string())
    }

    /// Adds an `error` field beside `detail`, for a client that looks there.
    pub(super) fn with_error_field(mut self, error: Value) -> Self {
        self.body.error = Some(error);
        self
    }

    fn with_detail(status: StatusCode, detail: Detail) -> Self {
        let body = Box::new(ErrorBody { detail, approval_id: None, audit_log_id: None, error: None });
        Self { status, body, retry_after_secs: None, user_facing_message: None }
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Detail::Text(text) | Detail::Denial { reason: text, .. }) = &self.body.detail;
        f.write_str(text)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self.body)).into_response();
        // OpenAI's clients would otherwise send the turn again, and its actions with it.
        response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(seconds) = self.retry_after_secs {
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        // The dashboard's middleware takes the error from here, to show it as a page.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<BrainError> for ApiError {
    fn from(error: BrainError) -> Self {
        let status = match &error {
            BrainError::Invalid(_) | BrainError::Model { error: LlmError::NoVision { .. }, .. } => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            BrainError::TooManyChats
            | BrainError::TooManyWaitingTurns
            | BrainError::ChatsTooLarge
            | BrainError::Model { error: LlmError::OverBudget(_), .. } => StatusCode::TOO_MANY_REQUESTS,
            BrainError::Model { error: LlmError::NotSetUp(_), .. } => StatusCode::SERVICE_UNAVAILABLE,
            BrainError::Model { error: LlmError::TimedOut { .. }, .. } => StatusCode::GATEWAY_TIMEOUT,
            BrainError::Model { .. } | BrainError::EmptyAnswer | BrainError::SchemaMismatch(_) => {
                StatusCode::BAD_GATEWAY
            }
            BrainError::NoSuchAgent => StatusCode::NOT_FOUND,
            BrainError::Resolver { .. }
            | BrainError::Store(_)
            | BrainError::Session(CallError::NotSent { .. }) => StatusCode::SERVICE_UNAVAILABLE,
            BrainError::Session(CallError::Unknown { .. }) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            user_facing_message: Some(error.user_facing_message()),
            ..Self::new(status, error.to_string())
        }
    }
}

impl From<ImageError> for ApiError {
    fn from(error: ImageError) -> Self {
        let status = match error {
            ImageError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ImageError::Unreadable(_) => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, error.to_string())
    }
}

impl From<ToolError> for ApiError {
    fn from(error: ToolError) -> Self {
        let status = match error.kind {
            ToolErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ToolErrorKind::NotFound => StatusCode::NOT_FOUND,
            ToolErrorKind::TargetUnavailable => StatusCode::CONFLICT,
            ToolErrorKind::Offline | ToolErrorKind::IntentNotRecorded => StatusCode::SERVICE_UNAVAILABLE,
            ToolErrorKind::Failed | ToolErrorKind::OutcomeUnknown => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.message)
    }
}

impl From<GateError> for ApiError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Denied { reason, audit_log_id } => {
                Self::with_detail(StatusCode::FORBIDDEN, Detail::Denial { reason, audit_log_id })
            }
            GateError::AwaitsApproval { approval_id, reason, audit_log_id } => {
                let mut approval_response = Self::new(StatusCode::ACCEPTED, reason);
                (approval_response.body.approval_id, approval_response.body.audit_log_id) =
                    (Some(approval_id), Some(audit_log_id));
                approval_response
            }
            GateError::Tool(error) => error.into(),
        }
    }
}

impl From<ApprovalError> for ApiError {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::NoSuchApproval => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            ApprovalError::Settled(_) => Self::new(StatusCode::CONFLICT, error.to_string()),
            ApprovalError::Store(error) => error.into(),
            ApprovalError::ApprovedCallFailed(error) => error.into(),
        }
    }
}

impl From<GoalError> for ApiError {
    fn from(error: GoalError) -> Self {
        let status = match error {
            GoalError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            GoalError::NoSuchEnvironment { .. } => StatusCode::NOT_FOUND,
            GoalError::Actor(CallError::Unknown { .. }) => StatusCode::INTERNAL_SERVER_ERROR,
            GoalError::EpisodeNotSaved(_) | GoalError::Store(_) | GoalError::Actor(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error.to_string())
    }
}

impl From<FireError> for ApiError {
    fn from(error: FireError) -> Self {
        let (status, retry_after_secs) = match error {
            FireError::NoSuchTrigger => (StatusCode::NOT_FOUND, None),
            FireError::Unauthorized => (StatusCode::UNAUTHORIZED, None),
            FireError::InCooldown(remaining) => {
                (StatusCode::TOO_MANY_REQUESTS, Some(remaining.as_secs() + 1))
            }
            FireError::QueueFull => (StatusCode::TOO_MANY_REQUESTS, Some(30)),
            FireError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, None),
        };
        Self { retry_after_secs, ..Self::new(status, error.to_string()) }
    }
}

impl From<AutomationError> for ApiError {
    fn from(error: AutomationError) -> Self {
        let status = match error {
            AutomationError::Switch(SwitchError::NoSuchAutomation) | AutomationError::NoSuchRun => {
                StatusCode::NOT_FOUND
            }
            AutomationError::Switch(_) => StatusCode::CONFLICT,
            AutomationError::RunnerDown | AutomationError::NotSaved => StatusCode::SERVICE_UNAVAILABLE,
            AutomationError::Fire(error) => return error.into(),
        };
        Self::new(status, error.to_string())
    }
}

impl From<caesar_authoring::AuthoringError> for ApiError {
    fn from(error: caesar_authoring::AuthoringError) -> Self {
        match error {
            caesar_authoring::AuthoringError::Automation(error) => error.into(),
            caesar_authoring::AuthoringError::Store(error) => error.into(),
            error => ToolError::from(error).into(),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<Unauthorized> for ApiError {
    fn from(error: Unauthorized) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, error.to_string())
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<NoSuchActor> for ApiError {
    fn from(error: NoSuchActor) -> Self {
        Self::new(StatusCode::NOT_FOUND, error.to_string())
    }
}
