//! The calls that wait for a person, and their answers.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use caesar_gate::{Approval, Gate};
use caesar_types::AuditId;
use caesar_types::event::AnsweredVia;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::auth::{self, Owner};
use super::error::ApiError;

#[derive(Serialize, ToSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
#[schema(as = Settled)]
pub(super) enum SettledApproval {
    Approved { id: String, result: Value, audit_log_id: Option<AuditId> },
    Denied { id: String },
}

/// The calls that wait for a person
#[utoipa::path(get, path = "/v1/approvals", responses((status = 200, body = Vec<Approval>)))]
pub(super) async fn list(State(gate): State<Gate>) -> Result<Json<Vec<Approval>>, ApiError> {
    Ok(Json(gate.approvals().await?))
}

/// Make a waiting call, once
#[utoipa::path(
    post,
    path = "/v1/approvals/{id}/approve",
    security(("owner" = []), ("approval" = [])),
    responses((status = 200, body = SettledApproval)),
)]
pub(super) async fn approve(
    State(gate): State<Gate>,
    Path(id): Path<String>,
    owner: Result<Owner, ApiError>,
    headers: HeaderMap,
) -> Result<Json<SettledApproval>, ApiError> {
    let call_result = gate.approve(&id, authorize(&gate, &id, owner, &headers).await?).await?;
    Ok(Json(SettledApproval::Approved {
        id,
        result: call_result.output.to_json(),
        audit_log_id: call_result.audit_log_id,
    }))
}

/// Refuse a waiting call
#[utoipa::path(
    post,
    path = "/v1/approvals/{id}/deny",
    security(("owner" = []), ("approval" = [])),
    responses((status = 200, body = SettledApproval)),
)]
pub(super) async fn deny(
    State(gate): State<Gate>,
    Path(id): Path<String>,
    owner: Result<Owner, ApiError>,
    headers: HeaderMap,
) -> Result<Json<SettledApproval>, ApiError> {
    gate.deny(&id, authorize(&gate, &id, owner, &headers).await?).await?;
    Ok(Json(SettledApproval::Denied { id }))
}

/// Accepts the approval's own secret, which a notification's button sends, or else the owner's token.
async fn authorize(
    gate: &Gate,
    id: &str,
    owner: Result<Owner, ApiError>,
    headers: &HeaderMap,
) -> Result<AnsweredVia, ApiError> {
    match auth::bearer_token(headers) {
        Some(offered) if gate.is_approval_secret(id, offered).await? => Ok(AnsweredVia::Notification),
        _ => owner.map(|_| AnsweredVia::Api),
    }
}
