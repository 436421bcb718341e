//! `/healthz` and `/metrics`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use caesar_channels::Channels;
use caesar_config::Settings;
use caesar_legion::Legion;
use caesar_reloader::Reloader;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_triggers::Automations;

use super::auth;
use super::error::ApiError;
use crate::health::Health;

/// Whether all that is configured is running
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = Health)))]
pub(super) async fn healthz(
    State(root): State<Supervisor>,
    State(store): State<Store>,
    State(legion): State<Legion>,
    State(reloader): State<Reloader>,
    State(automations): State<Automations>,
    State(channels): State<Channels>,
) -> Json<Health> {
    Json(Health::check(&root, &store, &legion, &reloader, &automations, &channels))
}

/// Prometheus metrics
#[utoipa::path(
    get,
    path = "/metrics",
    security(("metrics" = []), ()),
    responses((status = 200, body = String)),
)]
pub(super) async fn metrics(
    State(settings): State<Arc<Settings>>,
    State(root): State<Supervisor>,
    State(store): State<Store>,
    State(legion): State<Legion>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let server = &settings.server;
    match (&server.metrics_token, &server.token) {
        (Some(token), _) => auth::require_bearer(&headers, token, "CAESAR_METRICS__TOKEN")?,
        (None, None) => auth::require_local_host_and_origin(&headers)?,
        (None, Some(_)) => {}
    }
    let text = crate::metrics::render(&root, &store, &legion);
    let text = text.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
