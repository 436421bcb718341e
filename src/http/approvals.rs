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

use super::access::{self, Owner};
use super::error::ApiError;

#[derive(Serialize, ToSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub(super) enum Settled {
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
    responses((status = 200, body = Settled)),
)]
pub(super) async fn approve(
    State(gate): State<Gate>,
    Path(id): Path<String>,
    owner: Result<Owner, ApiError>,
    headers: HeaderMap,
) -> Result<Json<Settled>, ApiError> {
    let done = gate.approve(&id, authorize(&gate, &id, owner, &headers).await?).await?;
    Ok(Json(Settled::Approved { id, result: done.result.to_json(), audit_log_id: done.audit_log_id }))
}

/// Refuse a waiting call
#[utoipa::path(
    post,
    path = "/v1/approvals/{id}/deny",
    security(("owner" = []), ("approval" = [])),
    responses((status = 200, body = Settled)),
)]
pub(super) async fn deny(
    State(gate): State<Gate>,
    Path(id): Path<String>,
    owner: Result<Owner, ApiError>,
    headers: HeaderMap,
) -> Result<Json<Settled>, ApiError> {
    gate.deny(&id, authorize(&gate, &id, owner, &headers).await?).await?;
    Ok(Json(Settled::Denied { id }))
}

/// A notification's button brings that approval's own secret. Anyone else must be the owner.
async fn authorize(
    gate: &Gate,
    id: &str,
    owner: Result<Owner, ApiError>,
    headers: &HeaderMap,
) -> Result<AnsweredVia, ApiError> {
    match access::bearer(headers) {
        Some(offered) if gate.is_secret_of(id, offered).await? => Ok(AnsweredVia::Notification),
        _ => owner.map(|_| AnsweredVia::Api),
    }
}
