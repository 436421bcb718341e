//! Webhooks, which bring their own credentials, and firing by hand.

use std::net::SocketAddr;

use axum::Json;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, StatusCode};
use caesar_triggers::{Delivery, MAX_HOOK_BYTES};
use serde_json::{Map, Value, json};

use super::body::{self, JsonBody};
use super::{ApiError, Shared};

/// GitHub's and Gitea's, then the usual generic ones.
const SIGNATURE_HEADERS: [&str; 4] =
    ["x-hub-signature-256", "x-gitea-signature", "x-signature-256", "x-signature"];

type Accepted = (StatusCode, Json<Value>);

pub(super) async fn hook(
    State(praetor): Shared,
    Path(trigger_id): Path<String>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Result<Accepted, ApiError> {
    let header = |name: &str| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
    let delivery = Delivery {
        trigger_id: trigger_id.clone(),
        source_ip: peer.ip(),
        authorization: header("authorization"),
        signature: SIGNATURE_HEADERS.into_iter().find_map(header),
        idempotency_key: headers
            .get("idempotency-key")
            .filter(|key| !key.is_empty())
            .map(|key| key.as_bytes().into()),
        is_form: header("content-type")
            .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded")),
        body: body::read(body, MAX_HOOK_BYTES).await?,
    };
    Ok(accepted(&trigger_id, &praetor.triggers.deliver(delivery).await?))
}

/// The body is the event.
pub(super) async fn fire(
    State(praetor): Shared,
    Path(trigger_id): Path<String>,
    body: Body,
) -> Result<Accepted, ApiError> {
    let JsonBody::<Map<String, Value>>(event) = JsonBody::read_if_any(body).await?;
    Ok(accepted(&trigger_id, &praetor.triggers.fire(&trigger_id, event.into()).await?))
}

fn accepted(trigger_id: &str, decision_id: &str) -> Accepted {
    (StatusCode::ACCEPTED, Json(json!({"trigger_id": trigger_id, "decision_id": decision_id})))
}
