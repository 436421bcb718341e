//! Goals, and what a goal's own plugin may reach of it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_config::goal::GoalRequest;
use caesar_gate::{Caller, Origin};
use caesar_goals::{Deposit, Episode, Post};
use serde_json::{Value, json};

use super::body::JsonBody;
use super::context::Plugin;
use super::{ApiError, Shared};
use crate::praetor::Praetor;

/// Answers when the goal has ended, however it ended.
pub(super) async fn run(
    State(praetor): Shared,
    JsonBody(request): JsonBody<GoalRequest>,
) -> Result<Json<Episode>, ApiError> {
    Ok(Json(praetor.goals.run(request, Origin { caller: Caller::owner("goal"), ..Origin::person() }).await?))
}

pub(super) async fn snapshot(
    State(praetor): Shared,
    plugin: Plugin,
    Path(id): Path<String>,
) -> Result<Json<Value>, ApiError> {
    Ok(Json(post(&praetor, &plugin, &id)?.snapshot().await?))
}

pub(super) async fn write_slot(
    State(praetor): Shared,
    plugin: Plugin,
    Path((id, slot)): Path<(String, String)>,
    JsonBody(value): JsonBody<Value>,
) -> Result<Json<Value>, ApiError> {
    post(&praetor, &plugin, &id)?.write(&slot, value).await?;
    Ok(Json(json!({})))
}

pub(super) async fn deposit(
    State(praetor): Shared,
    plugin: Plugin,
    Path(id): Path<String>,
    JsonBody(deposit): JsonBody<Deposit>,
) -> Result<Json<Value>, ApiError> {
    post(&praetor, &plugin, &id)?.deposit(deposit).await?;
    Ok(Json(json!({})))
}

fn post(praetor: &Praetor, Plugin(guest): &Plugin, goal_id: &str) -> Result<Arc<Post>, ApiError> {
    let missing = || ApiError::new(StatusCode::NOT_FOUND, "no goal with that id is running in this plugin");
    praetor.goals.post(goal_id, &guest.id).ok_or_else(missing)
}
