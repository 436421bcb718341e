//! Runs goals, and lets a goal's plugin read and write the goal's zone.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_config::goal::GoalRequest;
use caesar_gate::Origin;
use caesar_goals::{Episode, GoalSnapshot, Goals, NewSignal, RunningGoal};
use caesar_types::Source;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::auth::{AuthenticatedPlugin, Owner};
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
    plugin: AuthenticatedPlugin,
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
    plugin: AuthenticatedPlugin,
    Path((id, slot)): Path<(String, String)>,
    JsonBody(value): JsonBody<Value>,
) -> Result<Json<Empty>, ApiError> {
    running_goal(&goals, &plugin, &id)?.write_slot(&slot, value).await?;
    Ok(Json(Empty {}))
}

/// Deposit a signal in the goal's zone
#[utoipa::path(
    post,
    path = "/plugin/goals/{goal_id}/signals",
    security(("plugin" = [])),
    request_body = NewSignal,
    responses((status = 200, body = Empty)),
)]
pub(super) async fn deposit_signal(
    State(goals): State<Goals>,
    plugin: AuthenticatedPlugin,
    Path(id): Path<String>,
    JsonBody(signal): JsonBody<NewSignal>,
) -> Result<Json<Empty>, ApiError> {
    running_goal(&goals, &plugin, &id)?.deposit_signal(signal).await?;
    Ok(Json(Empty {}))
}

fn running_goal(
    goals: &Goals,
    AuthenticatedPlugin(plugin): &AuthenticatedPlugin,
    goal_id: &str,
) -> Result<Arc<RunningGoal>, ApiError> {
    let not_found = || ApiError::new(StatusCode::NOT_FOUND, "no goal with that id is running in this plugin");
    goals.running_goal(goal_id, &plugin.id).ok_or_else(not_found)
}
