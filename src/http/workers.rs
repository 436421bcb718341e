//! The workers on other machines.

use axum::Json;
use axum::extract::State;
use caesar_legion::Legion;
use caesar_legion::bus::RemoteWorkerInfo;

/// The workers that have joined over NATS
#[utoipa::path(get, path = "/v1/workers/remote", responses((status = 200, body = Vec<RemoteWorkerInfo>)))]
pub(super) async fn remote(State(legion): State<Legion>) -> Json<Vec<RemoteWorkerInfo>> {
    Json(legion.remote_workers())
}
