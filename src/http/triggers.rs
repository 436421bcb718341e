//! Webhooks, which use their trigger's own secret, and the route that fires a trigger on request.

use std::net::SocketAddr;

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use caesar_triggers::{MAX_WEBHOOK_BYTES, Triggers, WebhookRequest};
use caesar_types::{RunId, TriggerId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::body::{self, JsonBody};
use super::error::ApiError;

/// GitHub's, Gitea's and Grafana's, then the usual generic ones.
const SIGNATURE_HEADERS: [&str; 5] = [
    "x-hub-signature-256",
    "x-gitea-signature",
    "x-grafana-alerting-signature",
    "x-signature-256",
    "x-signature",
];

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Queued)]
pub(crate) struct QueuedRun {
    pub(super) trigger_id: TriggerId,
    pub(crate) decision_id: RunId,
}

pub(super) type Accepted = (StatusCode, Json<QueuedRun>);

/// A webhook
///
/// A repeat with the same `Idempotency-Key` header gets the first run's id, and runs nothing.
#[utoipa::path(
    post,
    path = "/v1/hook/{trigger_id}",
    security(("hook" = []), ("signature" = [])),
    request_body = Object,
    responses((status = 202, body = QueuedRun)),
)]
pub(super) async fn webhook(
    State(triggers): State<Triggers>,
    Path(trigger_id): Path<String>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Result<Accepted, ApiError> {
    let header = |name: &str| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
    let webhook_request = WebhookRequest {
        trigger_id: trigger_id.clone(),
        source_ip: peer.ip(),
        query: query.unwrap_or_default(),
        authorization: header("authorization"),
        signature: SIGNATURE_HEADERS.into_iter().find_map(header),
        idempotency_key: headers
            .get("idempotency-key")
            .filter(|key| !key.is_empty())
            .map(|key| key.as_bytes().into()),
        is_form: header("content-type")
            .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded")),
        body: body::read(body, MAX_WEBHOOK_BYTES).await?,
    };
    let decision_id = triggers.receive_webhook(webhook_request).await?;
    Ok((StatusCode::ACCEPTED, Json(QueuedRun { trigger_id: trigger_id.into(), decision_id })))
}

/// Queue a run; the body is its event
#[utoipa::path(
    post,
    path = "/v1/triggers/{trigger_id}/fire",
    request_body = Object,
    responses((status = 202, body = QueuedRun)),
)]
pub(super) async fn fire(
    State(triggers): State<Triggers>,
    Path(trigger_id): Path<TriggerId>,
    body: Body,
) -> Result<Accepted, ApiError> {
    let JsonBody::<Map<String, Value>>(event) = JsonBody::read_or_empty(body).await?;
    let decision_id = triggers.fire(&trigger_id, event.into()).await?;
    Ok((StatusCode::ACCEPTED, Json(QueuedRun { trigger_id, decision_id })))
}
