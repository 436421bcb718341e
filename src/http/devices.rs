//! The house with no model in between. Calls still pass the gate.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use caesar_gate::{CALL_SERVICE, Origin, ToolError};
use caesar_home::{EntityState, Home};
use serde_json::{Value, json};
use tracing::Instrument;

use super::body::JsonBody;
use super::{ApiError, Shared};
use crate::praetor::Praetor;

pub(super) async fn list(State(praetor): Shared) -> Result<Json<Vec<Arc<EntityState>>>, ApiError> {
    Ok(Json(home(&praetor)?.states().await?))
}

pub(super) async fn one(
    State(praetor): Shared,
    Path(entity_id): Path<String>,
) -> Result<Json<Arc<EntityState>>, ApiError> {
    Ok(Json(home(&praetor)?.state(&entity_id.to_lowercase()).await?))
}

pub(super) async fn call_service(
    State(praetor): Shared,
    JsonBody(call): JsonBody<Value>,
) -> Result<Json<Value>, ApiError> {
    let origin = Arc::new(Origin::person());
    let span = tracing::info_span!("service", decision_id = origin.decision_id);
    let done = praetor.gate.call(&origin, CALL_SERVICE, call.clone()).instrument(span).await?;
    let mut answer = done.result;
    for key in ["domain", "service", "target"] {
        answer[key] = call[key].clone();
    }
    answer["decision_id"] = json!(origin.decision_id);
    answer["audit_log_id"] = json!(done.audit_log_id);
    Ok(Json(answer))
}

fn home(praetor: &Praetor) -> Result<&Home, ToolError> {
    praetor.home.as_ref().ok_or_else(ToolError::no_house)
}
