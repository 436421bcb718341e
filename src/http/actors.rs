//! The tree, and the operator's levers on it.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_supervisors::Snapshot;
use serde_json::{Value, json};

use super::{ApiError, Shared};
use crate::reload::Report;

type Accepted = (StatusCode, Json<Value>);

pub(super) async fn list(State(praetor): Shared) -> Json<Vec<Snapshot>> {
    Json(praetor.root.snapshot())
}

pub(super) async fn restart(State(praetor): Shared, Path(name): Path<String>) -> Result<Accepted, ApiError> {
    praetor.root.restart(&name)?;
    tracing::info!(actor = name, "restarting on request");
    Ok((StatusCode::ACCEPTED, Json(json!({"actor": name}))))
}

pub(super) async fn kill(State(praetor): Shared, Path(name): Path<String>) -> Result<Accepted, ApiError> {
    if !praetor.settings.supervision.drills {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "drills are off; set CAESAR_SUPERVISION__DRILLS=true",
        ));
    }
    praetor.root.kill(&name)?;
    Ok((StatusCode::ACCEPTED, Json(json!({"actor": name}))))
}

/// 200 even when a file is broken: the report says which, and what stays in force.
pub(super) async fn reload(State(praetor): Shared) -> Result<Json<Report>, ApiError> {
    Ok(Json(
        praetor
            .reloads
            .request()
            .await
            .map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?,
    ))
}
