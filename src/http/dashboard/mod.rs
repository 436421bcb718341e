//! The dashboard: pages made on the server, and HTMX to keep them fresh.
//!
//! Markup is built by `maud`, which escapes every value, so that text from anyone stays text.

mod assets;
mod guard;
mod layout;
mod login;
mod pages;
mod parts;
mod session;
mod state;
mod throttle;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use tokio::sync::Semaphore;

use self::pages::*;
use self::session::Sessions;
use self::state::Dashboard;
use super::error::ApiError;
use super::state::AppState;

const MAX_FORM_BYTES: usize = 256 << 10;
const MAX_LOG_READERS: usize = 64;

pub(super) fn router(state: &AppState) -> Router<AppState> {
    let Some(settings) = &state.0.settings.dashboard else {
        let off = async || {
            ApiError::new(StatusCode::NOT_FOUND, "the dashboard is off; set CAESAR_DASHBOARD__TOKEN")
        };
        return Router::new()
            .route("/dashboard", any(off))
            .route("/dashboard/", any(off))
            .route("/dashboard/{*page}", any(off));
    };
    let sessions = Arc::new(Sessions::new(settings.clone(), state.0.store.clone()));
    let log_reader_slots = Arc::new(Semaphore::new(MAX_LOG_READERS));
    let dashboard = Dashboard { sessions, throttle: Arc::default(), log_reader_slots };
    Router::new()
        .route("/dashboard", get(overview::page))
        .route("/dashboard/", get(overview::page))
        .route("/dashboard/actors/restart", post(overview::restart))
        .route("/dashboard/chat", get(chat::page).post(chat::send))
        .route("/dashboard/approvals", get(approvals::page))
        .route("/dashboard/approvals/approve", post(approvals::approve))
        .route("/dashboard/approvals/deny", post(approvals::deny))
        .route("/dashboard/audit", get(audit::page))
        .route("/dashboard/audit/stream", get(audit::stream))
        .route("/dashboard/decision", get(decision::page))
        .route("/dashboard/triggers", get(triggers::page).post(triggers::fire))
        .route("/dashboard/automations", post(triggers::run_automation))
        .route("/dashboard/goals", get(goals::page))
        .route("/dashboard/devices", get(devices::page).post(devices::switch))
        .route("/dashboard/workers", get(workers::page))
        .route("/dashboard/agents", get(agents::page))
        .route("/dashboard/memory", get(memory::page))
        .route("/dashboard/facts", post(memory::set_fact))
        .route("/dashboard/facts/delete", post(memory::delete_fact))
        .route("/dashboard/tokens", get(tokens::page))
        .route("/dashboard/settings", get(settings::page).post(settings::set_prompt))
        .route("/dashboard/settings/clear", post(settings::clear_prompt))
        .route("/dashboard/reload", post(settings::reload))
        .route("/dashboard/logout", post(login::log_out))
        .route(
            "/dashboard/{*page}",
            any(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such page")),
        )
        .layer(from_fn_with_state(state.clone(), guard::require_session))
        .route("/", get(async || axum::response::Redirect::to("/dashboard")))
        .route("/dashboard/login", get(login::page).post(login::log_in))
        .route("/dashboard/assets/{name}", get(assets::serve))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(map_response(guard::add_security_headers))
        .layer(Extension(dashboard))
}
