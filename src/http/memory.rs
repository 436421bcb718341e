//! Lists, sets and deletes facts, and deletes old audit rows on request (a sweep).

use axum::Json;
use axum::extract::{Path, State};
use caesar_gate::ToolError;
use caesar_memory::{Fact, Memory};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::body::JsonBody;
use super::error::ApiError;

/// Every fact
#[utoipa::path(get, path = "/v1/facts", responses((status = 200, body = Vec<Fact>)))]
pub(super) async fn facts(State(memory): State<Memory>) -> Result<Json<Vec<Fact>>, ApiError> {
    Ok(Json(memory.facts().await?))
}

/// Add or correct a fact
#[utoipa::path(post, path = "/v1/facts", request_body = Fact, responses((status = 200, body = Fact)))]
pub(super) async fn set_fact(
    State(memory): State<Memory>,
    JsonBody(fact): JsonBody<Fact>,
) -> Result<Json<Fact>, ApiError> {
    Ok(Json(memory.set_fact(fact).await.map_err(ToolError::from)?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct DeletedFact {
    deleted: String,
}

/// Erase a fact
#[utoipa::path(delete, path = "/v1/facts/{*key}", responses((status = 200, body = DeletedFact)))]
pub(super) async fn delete_fact(
    State(memory): State<Memory>,
    Path(key): Path<String>,
) -> Result<Json<DeletedFact>, ApiError> {
    memory.delete_fact(&key).await.map_err(ToolError::from)?;
    Ok(Json(DeletedFact { deleted: key }))
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Sweep)]
pub(super) struct SweepRequest {
    // Audit rows older than this many days are deleted.
    #[schema(value_type = u32, minimum = 1)]
    days: std::num::NonZeroU32,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Swept)]
pub(super) struct SweepResult {
    // How many audit rows were deleted.
    deleted: u64,
}

/// Remove old rows now
#[utoipa::path(
    post,
    path = "/v1/memory/sweep",
    request_body = SweepRequest,
    responses((status = 200, body = SweepResult)),
)]
pub(super) async fn sweep(
    State(memory): State<Memory>,
    JsonBody(sweep): JsonBody<SweepRequest>,
) -> Result<Json<SweepResult>, ApiError> {
    Ok(Json(SweepResult { deleted: memory.sweep(sweep.days.get()).await? }))
}
