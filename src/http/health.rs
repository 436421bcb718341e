//! What monitors read.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use caesar_supervisors::State::Running;
use serde_json::{Value, json};

use super::{ApiError, Shared, access};

pub(super) async fn healthz(State(praetor): Shared) -> Json<Value> {
    let is_well = praetor.store.trouble().is_none()
        && praetor.reloads.is_clean()
        && praetor.legion.rejected_plugins().is_empty()
        && praetor.root.snapshot().iter().all(|actor| actor.state == Running);
    Json(json!({"status": if is_well { "ok" } else { "degraded" }, "version": crate::VERSION}))
}

pub(super) async fn metrics(
    State(praetor): Shared,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let server = &praetor.settings.server;
    match (&server.metrics_token, &server.token) {
        (Some(token), _) => access::require_bearer(&headers, token, "CAESAR_METRICS__TOKEN")?,
        (None, None) => access::require_local(&headers)?,
        (None, Some(_)) => {}
    }
    let text = crate::metrics::render(&praetor);
    let text = text.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
