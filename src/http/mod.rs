//! The HTTP API.

mod access;
mod actors;
mod approvals;
mod as_model;
mod body;
mod chat;
mod context;
mod dashboard;
mod devices;
mod error;
mod goals;
mod health;
mod mcp;
mod memory;
mod server;
mod stream;
mod triggers;

use std::sync::{Arc, LazyLock};

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};
use axum::{Router, extract};
use caesar_net::trace;
use prometheus::{IntCounterVec, register_int_counter_vec};
use tracing::Instrument;
use tracing::field::Empty;

use self::as_model::{ollama, openai};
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
        .route("/mcp", post(mcp::serve))
        .route("/v1/goals", post(goals::run))
        .route("/v1/reload", post(actors::reload))
        .route("/v1/triggers/{trigger_id}/fire", post(triggers::fire))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(praetor.clone(), access::owner_only));
    // These have credentials of their own, or need none.
    Router::new()
        .route("/healthz", get(health::healthz))
        .route("/v1/chat", post(chat::chat))
        .route("/v1/chat/completions", post(openai::complete))
        .route("/v1/models", get(openai::models))
        .route("/api/chat", post(ollama::chat))
        .route("/api/tags", get(ollama::tags))
        .route("/api/show", post(ollama::show))
        .route("/api/version", get(ollama::version))
        .route("/v1/hook/{trigger_id}", post(triggers::hook))
        .route("/v1/approvals/{id}/approve", post(approvals::approve))
        .route("/v1/approvals/{id}/deny", post(approvals::deny))
        .route("/plugin/settings", get(context::settings))
        .route("/plugin/audit", post(context::audit))
        .route("/plugin/goals/{goal_id}", get(goals::snapshot))
        .route("/plugin/goals/{goal_id}/blackboard/{slot}", post(goals::write_slot))
        .route("/plugin/goals/{goal_id}/signals", post(goals::deposit))
        .route("/plugin/llm", post(context::llm))
        .route("/plugin/tools/{name}", post(context::tool))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .route("/metrics", get(health::metrics))
        .method_not_allowed_fallback(wrong_method)
        .merge(dashboard::router(&praetor))
        .merge(api)
        .layer(from_fn(observe))
        .with_state(praetor)
}

async fn wrong_method() -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

/// Counts a request, and gives it a span unless it is a monitor's or a page's polling.
async fn observe(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let (route, method) = (route.as_ref().map_or("other", MatchedPath::as_str), request.method());
    let span = match method.is_safe() && !route.starts_with("/v1") {
        true => tracing::Span::none(),
        false => tracing::info_span!(
            target: trace::SPANS,
            "request",
            otel.name = format!("{method} {route}"),
            otel.kind = "server",
            otel.status_code = Empty,
            http.request.method = method.as_str(),
            http.route = route,
            http.response.status_code = Empty,
        ),
    };
    let span =
        trace::continued(span, request.headers().get(trace::HEADER).and_then(|value| value.to_str().ok()));
    let response = next.run(request).instrument(span.clone()).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        trace::mark_failed(&span);
    }
    REQUESTS.with_label_values(&[route, response.status().as_str()]).inc();
    response
}
