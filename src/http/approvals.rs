//! The owner's last word.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use caesar_gate::Approval;
use serde_json::{Value, json};

use super::{ApiError, Shared, access};
use crate::praetor::Praetor;

pub(super) async fn list(State(praetor): Shared) -> Result<Json<Vec<Approval>>, ApiError> {
    Ok(Json(praetor.gate.approvals().await?))
}

pub(super) async fn approve(
    State(praetor): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    let done = praetor.gate.approve(&id, answerer(&praetor, &id, &headers).await?).await?;
    Ok(Json(json!({"id": id, "state": "approved", "result": done.result, "audit_log_id": done.audit_log_id})))
}

pub(super) async fn deny(
    State(praetor): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, ApiError> {
    praetor.gate.deny(&id, answerer(&praetor, &id, &headers).await?).await?;
    Ok(Json(json!({"id": id, "state": "denied"})))
}

/// A notification's button brings that approval's own secret. Anyone else must be the owner.
async fn answerer(praetor: &Praetor, id: &str, headers: &HeaderMap) -> Result<&'static str, ApiError> {
    match access::bearer(headers) {
        Some(offered) if praetor.gate.is_secret_of(id, offered).await? => Ok("notification"),
        _ => access::require_owner(praetor, headers).map(|()| "api"),
    }
}
