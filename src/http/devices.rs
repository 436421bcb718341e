//! Reads states and calls services directly, with no model. Calls still pass the gate.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use caesar_gate::{Gate, Origin, Output, ToolError};
use caesar_home::{EntityState, Home};
use caesar_types::{AuditId, CALL_SERVICE, DecisionId, ServiceReport, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;
use utoipa::ToSchema;

use super::auth::Owner;
use super::body::JsonBody;
use super::error::ApiError;

/// Every entity
#[utoipa::path(get, path = "/v1/devices", responses((status = 200, body = Vec<EntityState>)))]
pub(super) async fn list(State(home): State<Option<Home>>) -> Result<Json<Vec<Arc<EntityState>>>, ApiError> {
    Ok(Json(home.ok_or_else(ToolError::no_home_assistant)?.states().await?))
}

/// One entity
#[utoipa::path(get, path = "/v1/devices/{entity_id}", responses((status = 200, body = EntityState)))]
pub(super) async fn get_one(
    State(home): State<Option<Home>>,
    Path(entity_id): Path<String>,
) -> Result<Json<Arc<EntityState>>, ApiError> {
    Ok(Json(home.ok_or_else(ToolError::no_home_assistant)?.state(&entity_id.to_lowercase()).await?))
}

/// The fields of a request that its answer repeats. It may also have `entity_id` and `data`, as `call_service` does.
#[derive(Default, Serialize, Deserialize, ToSchema)]
struct ServiceRequest {
    domain: String,
    service: String,
    /// As in Home Assistant.
    #[serde(default)]
    target: Value,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ServiceAnswer {
    #[serde(flatten)]
    #[schema(value_type = ServiceReport)]
    report: Output,
    #[serde(flatten)]
    request: ServiceRequest,
    decision_id: DecisionId,
    audit_log_id: Option<AuditId>,
}

/// Call a service through the gate
///
/// Status 202 means that it waits for approval, and 403 that the policy denies it.
#[utoipa::path(
    post,
    path = "/v1/devices/services",
    request_body = ServiceRequest,
    responses((status = 200, body = ServiceAnswer)),
)]
pub(super) async fn call_service(
    State(gate): State<Gate>,
    Owner(owner): Owner,
    JsonBody(call): JsonBody<Value>,
) -> Result<Json<ServiceAnswer>, ApiError> {
    let (origin, request) =
        (Origin::attended(owner, Source::Api), ServiceRequest::deserialize(&call).unwrap_or_default());
    let decision_id = origin.decision_id.clone();
    let span = tracing::info_span!("service", %decision_id);
    let call_result = gate.call(&Arc::new(origin), CALL_SERVICE, call).instrument(span).await?;
    Ok(Json(ServiceAnswer {
        report: call_result.output,
        request,
        decision_id,
        audit_log_id: call_result.audit_log_id,
    }))
}
