//! Lists and restarts actors, crashes or hangs one to test recovery (a drill), and reloads the files.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_config::Settings;
use caesar_reloader::{ReloadReport, Reloader};
use caesar_supervisors::{ActorSnapshot, Supervisor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::ApiError;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ActorStatus {
    pub(crate) name: String,
    pub(crate) parent: Option<String>,
    #[schema(value_type = String)]
    pub(crate) state: caesar_supervisors::State,
    /// Starts that followed a crash.
    pub(crate) restarts: u64,
    /// Crashes, by cause.
    failures: BTreeMap<String, u64>,
    pub(crate) last_error: Option<String>,
    mailbox_depth: usize,
}

impl From<ActorSnapshot> for ActorStatus {
    fn from(
        ActorSnapshot { name, parent, state, restarts, failures, last_error, mailbox_depth, .. }: ActorSnapshot,
    ) -> Self {
        let (name, parent) = (name.to_string(), parent.as_deref().map(Into::into));
        let failures = failures.into_iter().map(|(cause, count)| (cause.to_string(), count)).collect();
        Self { name, parent, state, restarts, failures, last_error, mailbox_depth }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ActorName {
    actor: String,
}

type Accepted = (StatusCode, Json<ActorName>);

/// The supervision tree
#[utoipa::path(get, path = "/v1/actors", responses((status = 200, body = Vec<ActorStatus>)))]
pub(super) async fn list(State(root): State<Supervisor>) -> Json<Vec<ActorStatus>> {
    Json(root.snapshot().into_iter().map(Into::into).collect())
}

/// Restart an actor, and lift its quarantine
#[utoipa::path(post, path = "/v1/actors/{name}/restart", responses((status = 202, body = ActorName)))]
pub(super) async fn restart(
    State(root): State<Supervisor>,
    Path(actor): Path<String>,
) -> Result<Accepted, ApiError> {
    root.restart(&actor)?;
    tracing::info!(actor, "restarting on request");
    Ok((StatusCode::ACCEPTED, Json(ActorName { actor })))
}

/// Crash an actor, as a drill
#[utoipa::path(post, path = "/v1/actors/{name}/kill", responses((status = 202, body = ActorName)))]
pub(super) async fn kill(
    State(settings): State<Arc<Settings>>,
    State(root): State<Supervisor>,
    Path(actor): Path<String>,
) -> Result<Accepted, ApiError> {
    require_drills_enabled(&settings)?;
    root.kill(&actor)?;
    Ok((StatusCode::ACCEPTED, Json(ActorName { actor })))
}

/// Hang an actor, as a drill
#[utoipa::path(post, path = "/v1/actors/{name}/freeze", responses((status = 202, body = ActorName)))]
pub(super) async fn freeze(
    State(settings): State<Arc<Settings>>,
    State(root): State<Supervisor>,
    Path(actor): Path<String>,
) -> Result<Accepted, ApiError> {
    require_drills_enabled(&settings)?;
    root.freeze(&actor)?;
    Ok((StatusCode::ACCEPTED, Json(ActorName { actor })))
}

/// Read the files again, and list what is wrong
///
/// The status is 200 even when a file is broken.
#[utoipa::path(post, path = "/v1/reload", responses((status = 200, body = ReloadReport)))]
pub(super) async fn reload(State(reloader): State<Reloader>) -> Result<Json<ReloadReport>, ApiError> {
    Ok(Json(reloader.reload().await?))
}

fn require_drills_enabled(settings: &Settings) -> Result<(), ApiError> {
    if !settings.supervision.allows_kill_and_freeze {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "drills are off; set CAESAR_SUPERVISION__DRILLS=true",
        ));
    }
    Ok(())
}
