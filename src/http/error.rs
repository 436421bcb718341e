//! Everything but success, as a status and a `detail`.

use std::fmt::{self, Display};

use axum::Json;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use caesar_brain::BrainError;
use caesar_gate::{ApprovalError, Failure, GateError, ToolError};
use caesar_goals::GoalError;
use caesar_llm::LlmError;
use caesar_store::StoreError;
use caesar_supervisors::{CallError, NoSuchActor};
use caesar_triggers::HookError;
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub(super) struct ApiError {
    pub(super) status: StatusCode,
    body: Value,
    retry_after: Option<u64>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, detail: impl Into<Value>) -> Self {
        Self { status, body: json!({"detail": detail.into()}), retry_after: None }
    }

    /// Adds a field beside `detail`, for a client that looks there.
    pub(super) fn with(mut self, field: &str, value: Value) -> Self {
        self.body[field] = value;
        self
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let detail = &self.body["detail"];
        f.write_str(detail.as_str().or(detail["reason"].as_str()).unwrap_or_default())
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
        response.headers_mut().extend(self.retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
        // The dashboard shows it as a page instead.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<BrainError> for ApiError {
    fn from(error: BrainError) -> Self {
        let status = match &error {
            BrainError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            BrainError::Busy
            | BrainError::Backlog
            | BrainError::Model { error: LlmError::OverBudget(_), .. } => StatusCode::TOO_MANY_REQUESTS,
            BrainError::Model { error: LlmError::NotSetUp(_), .. } => StatusCode::SERVICE_UNAVAILABLE,
            BrainError::Model { error: LlmError::TimedOut { .. }, .. } => StatusCode::GATEWAY_TIMEOUT,
            BrainError::Model { .. } | BrainError::Silent => StatusCode::BAD_GATEWAY,
            BrainError::NoSuchAgent => StatusCode::NOT_FOUND,
            BrainError::Resolver { .. }
            | BrainError::Store(_)
            | BrainError::Session(CallError::NotSent { .. }) => StatusCode::SERVICE_UNAVAILABLE,
            BrainError::Session(CallError::Unknown { .. }) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl From<ToolError> for ApiError {
    fn from(error: ToolError) -> Self {
        let status = match error.kind {
            Failure::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Failure::NotFound => StatusCode::NOT_FOUND,
            Failure::Unavailable => StatusCode::CONFLICT,
            Failure::Offline => StatusCode::SERVICE_UNAVAILABLE,
            Failure::Failed | Failure::Unknown => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.message)
    }
}

impl From<GateError> for ApiError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Denied { reason, audit_log_id } => {
                Self::new(StatusCode::FORBIDDEN, json!({"reason": reason, "audit_log_id": audit_log_id}))
            }
            GateError::Held { approval_id, reason, audit_log_id } => {
                let body =
                    json!({"detail": reason, "approval_id": approval_id, "audit_log_id": audit_log_id});
                Self { status: StatusCode::ACCEPTED, body, retry_after: None }
            }
            GateError::Tool(error) => error.into(),
        }
    }
}

impl From<ApprovalError> for ApiError {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::Unknown => Self::new(StatusCode::NOT_FOUND, error.to_string()),
            ApprovalError::Settled(_) => Self::new(StatusCode::CONFLICT, error.to_string()),
            ApprovalError::Store(error) => error.into(),
            ApprovalError::Call(error) => error.into(),
        }
    }
}

impl From<GoalError> for ApiError {
    fn from(error: GoalError) -> Self {
        let status = match error {
            GoalError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            GoalError::NoSuchEnvironment { .. } => StatusCode::NOT_FOUND,
            GoalError::Actor(CallError::Unknown { .. }) => StatusCode::INTERNAL_SERVER_ERROR,
            GoalError::Unwritable(_) | GoalError::Store(_) | GoalError::Actor(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error.to_string())
    }
}

impl From<HookError> for ApiError {
    fn from(error: HookError) -> Self {
        let (status, retry_after) = match error {
            HookError::Unknown => (StatusCode::NOT_FOUND, None),
            HookError::Unauthorized => (StatusCode::UNAUTHORIZED, None),
            HookError::Cooling(remaining) => (StatusCode::TOO_MANY_REQUESTS, Some(remaining.as_secs() + 1)),
            HookError::Full => (StatusCode::TOO_MANY_REQUESTS, Some(30)),
            HookError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, None),
        };
        Self { retry_after, ..Self::new(status, error.to_string()) }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<NoSuchActor> for ApiError {
    fn from(error: NoSuchActor) -> Self {
        Self::new(StatusCode::NOT_FOUND, error.to_string())
    }
}
