//! Listing and operating automations.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_automation::{AutomationSummary, RunSummary, SwitchError};
use caesar_triggers::{AutomationError, Automations};
use caesar_types::{RunId, TriggerId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::ApiError;
use super::triggers::{Accepted, QueuedRun};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CancelledRun {
    cancelled: RunId,
}

/// The automations, and then the entries of triggers.yaml
#[utoipa::path(get, path = "/v1/automations", responses((status = 200, body = Vec<AutomationSummary>)))]
pub(super) async fn list(
    State(automations): State<Automations>,
) -> Result<Json<Vec<AutomationSummary>>, ApiError> {
    Ok(Json(automations.list().await?))
}

/// One automation
#[utoipa::path(get, path = "/v1/automations/{id}", responses((status = 200, body = AutomationSummary)))]
pub(super) async fn show(
    State(automations): State<Automations>,
    Path(id): Path<TriggerId>,
) -> Result<Json<AutomationSummary>, ApiError> {
    let found = automations.list().await?.into_iter().find(|automation| automation.id == id);
    Ok(Json(found.ok_or(AutomationError::Switch(SwitchError::NoSuchAutomation))?))
}

/// Switch an automation on, and lift its quarantine
#[utoipa::path(post, path = "/v1/automations/{id}/on", responses((status = 200, body = AutomationSummary)))]
pub(super) async fn switch_on(
    State(automations): State<Automations>,
    Path(id): Path<TriggerId>,
) -> Result<Json<AutomationSummary>, ApiError> {
    automations.switch(id.clone(), true).await?;
    show(State(automations), Path(id)).await
}

/// Switch an automation off, and cancel its runs
#[utoipa::path(post, path = "/v1/automations/{id}/off", responses((status = 200, body = AutomationSummary)))]
pub(super) async fn switch_off(
    State(automations): State<Automations>,
    Path(id): Path<TriggerId>,
) -> Result<Json<AutomationSummary>, ApiError> {
    automations.switch(id.clone(), false).await?;
    show(State(automations), Path(id)).await
}

/// Queue a run that skips the conditions
#[utoipa::path(post, path = "/v1/automations/{id}/run", responses((status = 202, body = QueuedRun)))]
pub(super) async fn run(
    State(automations): State<Automations>,
    Path(id): Path<TriggerId>,
) -> Result<Accepted, ApiError> {
    let decision_id = automations.run(id.clone()).await?;
    Ok((StatusCode::ACCEPTED, Json(QueuedRun { trigger_id: id, decision_id })))
}

/// An automation's runs in progress
#[utoipa::path(get, path = "/v1/automations/{id}/runs", responses((status = 200, body = Vec<RunSummary>)))]
pub(super) async fn runs(
    State(automations): State<Automations>,
    Path(id): Path<TriggerId>,
) -> Result<Json<Vec<RunSummary>>, ApiError> {
    Ok(Json(automations.runs(Some(id)).await?))
}

/// Every run in progress
#[utoipa::path(get, path = "/v1/runs", responses((status = 200, body = Vec<RunSummary>)))]
pub(super) async fn all_runs(
    State(automations): State<Automations>,
) -> Result<Json<Vec<RunSummary>>, ApiError> {
    Ok(Json(automations.runs(None).await?))
}

/// Cancel a run
#[utoipa::path(
    post,
    path = "/v1/automations/{id}/runs/{run}/cancel",
    responses((status = 200, body = CancelledRun)),
)]
pub(super) async fn cancel(
    State(automations): State<Automations>,
    Path((id, run)): Path<(TriggerId, RunId)>,
) -> Result<Json<CancelledRun>, ApiError> {
    if run.trigger_id() != id {
        return Err(AutomationError::NoSuchRun.into());
    }
    automations.cancel(run.clone()).await?;
    Ok(Json(CancelledRun { cancelled: run }))
}
