//! Every failure as a status and a `detail`.

use axum::Json;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use caesar_brain::BrainError;
use caesar_gate::{Failure, GateError, ToolError};
use caesar_llm::LlmError;
use caesar_supervisors::{CallError, NoSuchActor};
use serde_json::{Value, json};

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    detail: Value,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, detail: impl Into<Value>) -> Self {
        Self { status, detail: detail.into() }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"detail": self.detail}))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl From<BrainError> for ApiError {
    fn from(error: BrainError) -> Self {
        let status = match &error {
            BrainError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            BrainError::Busy => StatusCode::TOO_MANY_REQUESTS,
            BrainError::Model { error: LlmError::NotSetUp(_), .. } => StatusCode::SERVICE_UNAVAILABLE,
            BrainError::Model { error: LlmError::TimedOut { .. }, .. } => StatusCode::GATEWAY_TIMEOUT,
            BrainError::Model { .. } | BrainError::Silent => StatusCode::BAD_GATEWAY,
            BrainError::Session(CallError::NotSent { .. }) => StatusCode::SERVICE_UNAVAILABLE,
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
            GateError::Tool(error) => error.into(),
        }
    }
}

impl From<NoSuchActor> for ApiError {
    fn from(error: NoSuchActor) -> Self {
        Self::new(StatusCode::NOT_FOUND, error.to_string())
    }
}
