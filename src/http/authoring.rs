//! Explaining, backtesting, adopting and releasing automations.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use caesar_authoring::{AdoptionReport, Authoring, BacktestInProgress, WhyReport};
use caesar_automation::BacktestReport;
use caesar_types::TriggerId;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::auth::Owner;
use super::body::JsonBody;
use super::error::ApiError;
use super::stream;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BacktestRequest {
    pub(crate) since: DateTime<Utc>,
    /// By default, now.
    pub(crate) until: Option<DateTime<Utc>>,
    /// An automation that is not in force, in place of the one with this id.
    pub(crate) yaml: Option<String>,
    /// Answer with server-sent events, which give the progress.
    #[serde(default)]
    pub(crate) stream: bool,
}

/// One server-sent event of a streamed backtest.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
pub(crate) enum BacktestEvent {
    /// From 0 to 1.
    Progress(f64),
    Done(BacktestReport),
    Error {
        detail: String,
    },
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdoptRequest {
    /// Adopt it even if the policy would deny some of its steps.
    #[serde(default)]
    pub(crate) force: bool,
}

/// An automation's last firings, and its entities
#[utoipa::path(get, path = "/v1/automations/{id}/why", responses((status = 200, body = WhyReport)))]
pub(super) async fn why(
    State(authoring): State<Authoring>,
    Path(id): Path<TriggerId>,
) -> Result<Json<WhyReport>, ApiError> {
    Ok(Json(authoring.why(&id).await?))
}

/// When an automation would have run on Home Assistant's history
#[utoipa::path(
    post,
    path = "/v1/automations/{id}/backtest",
    request_body = BacktestRequest,
    responses((status = 200, body = BacktestReport)),
)]
pub(super) async fn backtest(
    State(authoring): State<Authoring>,
    Path(id): Path<TriggerId>,
    JsonBody(request): JsonBody<BacktestRequest>,
) -> Result<Response, ApiError> {
    let definition = authoring.definition_from_yaml_or_id(&id, request.yaml.as_deref()).await?;
    let range = request.since..request.until.unwrap_or_else(Utc::now);
    if !request.stream {
        return Ok(Json(authoring.backtest(&definition, range).await?).into_response());
    }
    let events = futures_util::stream::unfold(
        Some(authoring.begin_backtest(&definition, range).await?),
        |backtest| async {
            let (event, unfinished_backtest) = match next_event(backtest?).await {
                Ok(next) => next,
                Err(error) => (BacktestEvent::Error { detail: error.to_string() }, None),
            };
            Some((Ok::<_, Infallible>(stream::server_sent_event(event)), unfinished_backtest))
        },
    );
    Ok(stream::streaming_response(stream::SSE_CONTENT_TYPE, Body::from_stream(events)))
}

async fn next_event(
    backtest: BacktestInProgress,
) -> Result<(BacktestEvent, Option<BacktestInProgress>), ApiError> {
    if backtest.is_finished() {
        return Ok((BacktestEvent::Done(backtest.finish()?), None));
    }
    let backtest = backtest.replay_next_span().await?;
    Ok((BacktestEvent::Progress(backtest.progress()), Some(backtest)))
}

/// Switch an imported automation's original off, and have CAESAR run it
#[utoipa::path(
    post,
    path = "/v1/automations/{id}/adopt",
    request_body = Option<AdoptRequest>,
    responses((status = 200, body = AdoptionReport)),
)]
pub(super) async fn adopt(
    State(authoring): State<Authoring>,
    Owner(owner): Owner,
    Path(id): Path<TriggerId>,
    body: Body,
) -> Result<Json<AdoptionReport>, ApiError> {
    let JsonBody(AdoptRequest { force }) = JsonBody::read_or_empty(body).await?;
    Ok(Json(authoring.adopt(owner, &id, force).await?))
}

/// Switch an adopted automation's original on, and put CAESAR's copy back in shadow
#[utoipa::path(post, path = "/v1/automations/{id}/release", responses((status = 200, body = AdoptionReport)))]
pub(super) async fn release(
    State(authoring): State<Authoring>,
    Owner(owner): Owner,
    Path(id): Path<TriggerId>,
) -> Result<Json<AdoptionReport>, ApiError> {
    Ok(Json(authoring.release(owner, &id).await?))
}
