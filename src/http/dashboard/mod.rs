//! The dashboard: pages made on the server, and one script that keeps them fresh and sends their forms.
//!
//! Markup is built by `maud`, which escapes every value, so that text from anyone stays text.

mod activity;
mod assets;
mod audit_filter;
mod components;
mod display_names;
mod form_submission;
mod last_error_panel;
mod layout;
mod login;
mod login_throttle;
mod markdown;
mod middleware;
mod pages;
mod paging;
mod session;
mod state;
mod status_colour;
mod unstored_chat_turns;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Redirect;
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use tokio::sync::Semaphore;

use self::layout::Page;
use self::session::LoginSessions;
use self::state::DashboardState;
use super::error::ApiError;
use super::state::AppState;

const MAX_AUDIT_STREAMS: usize = 64;

pub(super) fn router(state: &AppState) -> Router<AppState> {
    let Some(settings) = &state.handles.settings.dashboard else {
        let off = async || {
            ApiError::new(StatusCode::NOT_FOUND, "the dashboard is off; set CAESAR_DASHBOARD__TOKEN")
        };
        return Router::new()
            .route("/dashboard", any(off))
            .route("/dashboard/", any(off))
            .route("/dashboard/{*page}", any(off));
    };
    let sessions = Arc::new(LoginSessions::new(settings.clone(), state.handles.store.clone()));
    let audit_stream_slots = Arc::new(Semaphore::new(MAX_AUDIT_STREAMS));
    let dashboard = DashboardState {
        sessions,
        login_throttle: Arc::default(),
        audit_stream_slots,
        duplicate_form_guard: Arc::default(),
        unstored_chat_turns: Arc::default(),
    };
    use pages::*;
    Router::new()
        .route("/dashboard/", get(overview::page))
        .route("/dashboard/status", get(async || Page::static_content("Status", maud::html! {})))
        .route("/dashboard/actors/restart", post(overview::restart))
        .route("/dashboard/chat", get(chat::page).post(chat::send))
        .route("/dashboard/approvals", get(approvals::page))
        .route("/dashboard/approvals/approve", post(approvals::approve))
        .route("/dashboard/approvals/deny", post(approvals::deny))
        .route("/dashboard/activity", get(activity::page))
        .route("/dashboard/audit", get(audit::page))
        .route("/dashboard/audit/stream", get(audit::stream))
        .route("/dashboard/decision", get(decision::page))
        .route("/dashboard/triggers", get(triggers::page).post(triggers::fire))
        .route("/dashboard/triggers/cancel", post(triggers::cancel_one_time_run))
        .route(
            "/dashboard/automations",
            get(automations::list::page).post(automations::actions::apply_operation),
        )
        .route("/dashboard/automations/cancel", post(automations::actions::cancel_run))
        .route("/dashboard/automation", get(automations::detail::page).post(automations::actions::save))
        .route("/dashboard/dry-run", get(automations::dry_run_and_backtest::dry_run))
        .route("/dashboard/backtest", get(automations::dry_run_and_backtest::backtest))
        .route("/dashboard/goals", get(goals::page))
        .route("/dashboard/devices", get(devices::page).post(devices::apply_operation))
        .route("/dashboard/channels", get(channels::page))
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
        .layer(from_fn_with_state(state.clone(), middleware::require_session_and_render_page))
        .route("/", get(async || Redirect::to("dashboard/")))
        .route("/dashboard", get(async || Redirect::to("dashboard/")))
        .route("/dashboard/login", get(login::page).post(login::log_in))
        .route("/dashboard/assets/{name}", get(assets::serve))
        .layer(map_response(middleware::add_security_headers))
        .layer(Extension(dashboard))
}
