//! The HTTP API.

mod access;
mod actors;
mod approvals;
mod body;
mod chat;
mod context;
mod devices;
mod error;
mod health;
mod memory;
mod server;
mod triggers;

use std::sync::{Arc, LazyLock};

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Router, extract};
use prometheus::{IntCounterVec, register_int_counter_vec};

use self::error::ApiError;
pub(crate) use self::server::{listen, server};
use crate::praetor::Praetor;

type Shared = extract::State<Arc<Praetor>>;

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_http_requests_total", "Requests answered.", &["route", "status"])
        .expect("a unique name")
});

fn router(praetor: Arc<Praetor>) -> Router {
    let api = Router::new()
        .route("/v1/chat", post(chat::chat))
        .route("/v1/devices", get(devices::list))
        .route("/v1/devices/services", post(devices::call_service))
        .route("/v1/devices/{entity_id}", get(devices::one))
        .route("/v1/actors", get(actors::list))
        .route("/v1/actors/{name}/restart", post(actors::restart))
        .route("/v1/actors/{name}/kill", post(actors::kill))
        .route("/v1/facts", get(memory::facts).post(memory::set_fact))
        .route("/v1/facts/{*key}", delete(memory::delete_fact))
        .route("/v1/memory/sweep", post(memory::sweep))
        .route("/v1/approvals", get(approvals::list))
        .route("/v1/reload", post(actors::reload))
        .route("/v1/triggers/{trigger_id}/fire", post(triggers::fire))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(praetor.clone(), access::owner_only));
    // These have credentials of their own, or need none.
    Router::new()
        .route("/healthz", get(health::healthz))
        .route("/v1/hook/{trigger_id}", post(triggers::hook))
        .route("/v1/approvals/{id}/approve", post(approvals::approve))
        .route("/v1/approvals/{id}/deny", post(approvals::deny))
        .route("/plugin/settings", get(context::settings))
        .route("/plugin/audit", post(context::audit))
        .route("/plugin/llm", post(context::llm))
        .route("/plugin/tools/{name}", post(context::tool))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .route("/metrics", get(health::metrics))
        .method_not_allowed_fallback(wrong_method)
        .merge(api)
        .layer(from_fn(count))
        .with_state(praetor)
}

async fn wrong_method() -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

async fn count(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    REQUESTS
        .with_label_values(&[route.as_ref().map_or("other", MatchedPath::as_str), response.status().as_str()])
        .inc();
    response
}
