//! The owner's view of the facts, and a sweep on request.

use axum::Json;
use axum::extract::{Path, State};
use caesar_gate::ToolError;
use caesar_memory::Fact;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::JsonBody;
use super::{ApiError, Shared};

pub(super) async fn facts(State(praetor): Shared) -> Result<Json<Vec<Fact>>, ApiError> {
    Ok(Json(praetor.memory.facts().await?))
}

pub(super) async fn set_fact(
    State(praetor): Shared,
    JsonBody(fact): JsonBody<Fact>,
) -> Result<Json<Fact>, ApiError> {
    Ok(Json(praetor.memory.set_fact(fact).await.map_err(ToolError::from)?))
}

pub(super) async fn delete_fact(
    State(praetor): Shared,
    Path(key): Path<String>,
) -> Result<Json<Value>, ApiError> {
    praetor.memory.delete_fact(&key).await.map_err(ToolError::from)?;
    Ok(Json(json!({"deleted": key})))
}

#[derive(Deserialize)]
pub(super) struct Sweep {
    days: std::num::NonZeroU32,
}

pub(super) async fn sweep(
    State(praetor): Shared,
    JsonBody(sweep): JsonBody<Sweep>,
) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({"deleted": praetor.memory.sweep(sweep.days.get()).await?})))
}
