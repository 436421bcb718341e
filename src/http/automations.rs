//! Listing and operating automations.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use caesar_authoring::{Authoring, DryRunReport};
use caesar_automation::{AutomationSummary, RunSummary};
use caesar_triggers::{AutomationError, Automations};
use caesar_types::{RunId, TriggerId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body;
use super::error::ApiError;
use super::triggers::QueuedRun;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunRequest {
    /// Only show the steps and the policy's verdicts.
    pub(crate) dry_run: bool,
    /// For a dry run: an automation that is not in force, in place of the one with this id.
    pub(crate) yaml: Option<String>,
}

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
    Ok(Json(automations.summary(&id).await?))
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

/// Queue a run that skips the conditions, or make a dry run
#[utoipa::path(
    post,
    path = "/v1/automations/{id}/run",
    request_body = Option<RunRequest>,
    responses((status = 202, body = QueuedRun), (status = 200, body = DryRunReport)),
)]
pub(super) async fn run(
    State(authoring): State<Authoring>,
    Path(id): Path<TriggerId>,
    uri: axum::http::Uri,
    body: Body,
) -> Result<Response, ApiError> {
    // Any query and body are accepted, but a misspelt request for a dry run must never start a real one.
    let mentions_dry_run = |text: &str| text.to_lowercase().contains("dry") || text.contains("\"yaml\"");
    let query = if uri.query().is_some_and(mentions_dry_run) {
        Query::try_from_uri(&uri).map_err(|error| ApiError::invalid(error.body_text()))?.0
    } else {
        RunRequest::default()
    };
    let body = body::read(body, body::MAX_JSON_BYTES).await?;
    let request = if mentions_dry_run(&String::from_utf8_lossy(&body)) || (query.dry_run && !body.is_empty())
    {
        body::JsonBody::<RunRequest>::parse(&body)?.0
    } else {
        RunRequest::default()
    };
    if request.dry_run || query.dry_run {
        let definition = authoring.definition_from_yaml_or_id(&id, request.yaml.as_deref()).await?;
        return Ok(Json(authoring.dry_run(&definition).await?).into_response());
    }
    if request.yaml.is_some() {
        return Err(ApiError::invalid("yaml can only be tried, so add \"dry_run\": true"));
    }
    let decision_id = authoring.automations.run(id.clone()).await?;
    Ok((StatusCode::ACCEPTED, Json(QueuedRun { trigger_id: id, decision_id })).into_response())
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
