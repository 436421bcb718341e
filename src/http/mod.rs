//! The HTTP API.

pub(crate) mod actors;
mod approvals;
mod auth;
pub(crate) mod authoring;
pub(crate) mod automations;
mod body;
mod buttons;
pub(crate) mod chat;
mod dashboard;
mod devices;
mod error;
mod goals;
mod health;
mod mcp;
mod memory;
mod model_api;
mod openapi;
mod plugin;
mod server;
mod state;
mod stream;
pub(crate) mod triggers;
mod workers;

use std::net::TcpListener;
use std::sync::{Arc, LazyLock};

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::{Next, from_extractor_with_state, from_fn};
use axum::response::Response;
use axum::{Extension, Router};
use caesar_net::trace;
use caesar_supervisors::Child;
use prometheus::{IntCounterVec, register_int_counter_vec};
use tracing::Instrument;
use tracing::field::Empty;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::error::ApiError;
use self::model_api::{ollama, openai};
pub(crate) use self::server::listen;
use self::state::AppState;
use crate::handles::Handles;

static REQUEST_COUNTER: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_http_requests_total", "Requests answered.", &["route", "status"])
        .expect("a unique name")
});

pub(crate) fn child(handles: Arc<Handles>, listener: TcpListener) -> Child {
    server::child(router(AppState { handles }), listener)
}

fn router(state: AppState) -> Router {
    let owner_only = Router::from(owner_routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(wrong_method)
        .layer(from_extractor_with_state::<auth::Owner, _>(state.clone()));
    Router::from(self_authenticating_routes())
        .layer(Extension(openapi::DescribeRoutes(|| {
            owner_routes().merge(self_authenticating_routes()).into_openapi()
        })))
        .method_not_allowed_fallback(wrong_method)
        .merge(dashboard::router(&state))
        .merge(owner_only)
        .layer(from_fn(count_and_trace))
        .with_state(state)
}

fn owner_routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(devices::list))
        .routes(routes!(devices::call_service))
        .routes(routes!(devices::get_one))
        .routes(routes!(actors::list))
        .routes(routes!(actors::restart))
        .routes(routes!(actors::kill))
        .routes(routes!(actors::freeze))
        .routes(routes!(actors::reload))
        .routes(routes!(workers::remote))
        .routes(routes!(memory::facts, memory::set_fact))
        .routes(routes!(memory::delete_fact))
        .routes(routes!(memory::sweep))
        .routes(routes!(approvals::list))
        .routes(routes!(mcp::serve))
        .routes(routes!(goals::run))
        .routes(routes!(triggers::fire))
        .routes(routes!(automations::list))
        .routes(routes!(automations::show))
        .routes(routes!(automations::switch_on))
        .routes(routes!(automations::switch_off))
        .routes(routes!(automations::run))
        .routes(routes!(automations::runs))
        .routes(routes!(automations::cancel))
        .routes(routes!(automations::all_runs))
        .routes(routes!(authoring::why))
        .routes(routes!(authoring::backtest))
        .routes(routes!(authoring::adopt))
        .routes(routes!(authoring::release))
}

/// These check credentials of their own, or need none.
fn self_authenticating_routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(health::healthz))
        .routes(routes!(health::metrics))
        .routes(routes!(openapi::serve))
        .routes(routes!(chat::chat))
        .routes(routes!(openai::complete))
        .routes(routes!(openai::models))
        .routes(routes!(ollama::chat))
        .routes(routes!(ollama::tags))
        .routes(routes!(ollama::show))
        .routes(routes!(ollama::version))
        .routes(routes!(triggers::webhook))
        .routes(routes!(approvals::approve))
        .routes(routes!(approvals::deny))
        .routes(routes!(buttons::press))
        .routes(routes!(plugin::settings))
        .routes(routes!(plugin::write_audit_row))
        .routes(routes!(plugin::ask_model))
        .routes(routes!(plugin::call_tool))
        .routes(routes!(goals::snapshot))
        .routes(routes!(goals::write_slot))
        .routes(routes!(goals::deposit_signal))
}

async fn wrong_method() -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
}

/// Counts a request, and gives it a span. Reads outside `/v1` get no span, since most of them are polling.
async fn count_and_trace(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let (route, method) = (route.as_ref().map_or("other", MatchedPath::as_str), request.method());
    let span = if method.is_safe() && !route.starts_with("/v1") {
        tracing::Span::none()
    } else {
        tracing::info_span!(
            target: trace::EXPORT_SPAN_TARGET,
            "request",
            otel.name = format!("{method} {route}"),
            otel.kind = "server",
            otel.status_code = Empty,
            http.request.method = method.as_str(),
            http.route = route,
            http.response.status_code = Empty,
        )
    };
    let span = trace::with_remote_parent(
        span,
        request.headers().get(trace::TRACEPARENT_HEADER).and_then(|value| value.to_str().ok()),
    );
    let response = next.run(request).instrument(span.clone()).await;
    span.record("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        trace::mark_failed(&span);
    }
    REQUEST_COUNTER.with_label_values(&[route, response.status().as_str()]).inc();
    response
}
