//! Goals, and what a goal's own plugin may reach of it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_config::goal::GoalRequest;
use caesar_gate::Origin;
use caesar_goals::{Deposit, Episode, GoalSnapshot, Goals, RunningGoal};
use caesar_types::Source;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::access::{Owner, Plugin};
use super::body::JsonBody;
use super::error::ApiError;

#[derive(Serialize, ToSchema)]
pub(super) struct Empty {}

/// Run a goal, and answer with its episode however it ends
#[utoipa::path(
    post,
    path = "/v1/goals",
    request_body = GoalRequest,
    responses((status = 200, body = Episode)),
)]
pub(super) async fn run(
    State(goals): State<Goals>,
    Owner(owner): Owner,
    JsonBody(request): JsonBody<GoalRequest>,
) -> Result<Json<Episode>, ApiError> {
    Ok(Json(goals.run(request, Origin::attended(owner, Source::Goal)).await?))
}

/// A running goal's zone, blackboard, signals and budget
#[utoipa::path(
    get,
    path = "/plugin/goals/{goal_id}",
    security(("plugin" = [])),
    responses((status = 200, body = GoalSnapshot)),
)]
pub(super) async fn snapshot(
    State(goals): State<Goals>,
    plugin: Plugin,
    Path(id): Path<String>,
) -> Result<Json<GoalSnapshot>, ApiError> {
    Ok(Json(running_goal(&goals, &plugin, &id)?.snapshot().await?))
}

/// Write a slot of the goal's zone
#[utoipa::path(
    post,
    path = "/plugin/goals/{goal_id}/blackboard/{slot}",
    security(("plugin" = [])),
    request_body = Value,
    responses((status = 200, body = Empty)),
)]
pub(super) async fn write_slot(
    State(goals): State<Goals>,
    plugin: Plugin,
    Path((id, slot)): Path<(String, String)>,
    JsonBody(value): JsonBody<Value>,
) -> Result<Json<Empty>, ApiError> {
    running_goal(&goals, &plugin, &id)?.write(&slot, value).await?;
    Ok(Json(Empty {}))
}

/// Deposit a signal in the goal's zone
#[utoipa::path(
    post,
    path = "/plugin/goals/{goal_id}/signals",
    security(("plugin" = [])),
    request_body = Deposit,
    responses((status = 200, body = Empty)),
)]
pub(super) async fn deposit(
    State(goals): State<Goals>,
    plugin: Plugin,
    Path(id): Path<String>,
    JsonBody(deposit): JsonBody<Deposit>,
) -> Result<Json<Empty>, ApiError> {
    running_goal(&goals, &plugin, &id)?.deposit(deposit).await?;
    Ok(Json(Empty {}))
}

fn running_goal(goals: &Goals, Plugin(plugin): &Plugin, goal_id: &str) -> Result<Arc<RunningGoal>, ApiError> {
    let missing = || ApiError::new(StatusCode::NOT_FOUND, "no goal with that id is running in this plugin");
    goals.running(goal_id, &plugin.id).ok_or_else(missing)
}
