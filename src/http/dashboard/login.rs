//! Logging in and out.

use std::net::SocketAddr;
use std::time::Instant;

use axum::Extension;
use axum::body::Body;
use axum::extract::{ConnectInfo, Query};
use axum::http::header::{ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::html;

use super::form_submission::ActionFeedback;
use super::session::LoginSession;
use super::state::DashboardState;
use super::{assets, layout, middleware};
use crate::http::body;
use crate::http::error::ApiError;

const MAX_FORM_BYTES: usize = 4096;

#[derive(serde::Deserialize)]
pub(super) struct NextPage {
    /// The page that was asked for before the login, relative to `/dashboard/`.
    #[serde(default)]
    next: String,
}

impl NextPage {
    /// Only one of the dashboard's own pages, so that a link to the login cannot lead elsewhere.
    fn url(&self) -> String {
        let page = self.next.split('?').next().unwrap_or_default();
        let is_own_page = page.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        if is_own_page && self.next.bytes().all(|byte| byte.is_ascii_graphic()) {
            format!("./{}", self.next)
        } else {
            "./".into()
        }
    }
}

pub(super) async fn page() -> Html<String> {
    login_form(None)
}

pub(super) async fn log_in(
    Extension(DashboardState { sessions, login_throttle, .. }): Extension<DashboardState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(next_page): Query<NextPage>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let body = body::read(body, MAX_FORM_BYTES).await?;
    let refuse = |status: StatusCode, why| Ok((status, login_form(Some(why))).into_response());
    if middleware::is_cross_origin(&headers) {
        return refuse(StatusCode::FORBIDDEN, "Log in from this page.");
    }
    let offered_token =
        url::form_urlencoded::parse(&body).find(|(name, _)| name == "token").unwrap_or_default().1;
    match login_throttle.check_unless_throttled(peer.ip(), Instant::now(), || {
        sessions.settings.token.matches(offered_token.trim().as_bytes())
    }) {
        None => refuse(StatusCode::TOO_MANY_REQUESTS, "Too many tries. Wait a minute."),
        Some(false) => {
            tracing::warn!(source_ip = %peer.ip(), "a dashboard login failed");
            refuse(StatusCode::UNAUTHORIZED, "That is not the token.")
        }
        Some(true) => {
            let is_https = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
            Ok(([(SET_COOKIE, sessions.create(is_https).await?)], Redirect::to(&next_page.url()))
                .into_response())
        }
    }
}

pub(super) async fn log_out(
    Extension(dashboard): Extension<DashboardState>,
    Extension(session): Extension<LoginSession>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(([(SET_COOKIE, dashboard.sessions.revoke(&session).await?)], ActionFeedback::good("Logged out.")))
}

fn login_form(problem: Option<&str>) -> Html<String> {
    let body = html! {
        body.login {
            main {
                form.card method="post" {
                    img src=(assets::url("icon.svg")) alt="" width="56" height="56";
                    h1 { "CAESAR" }
                    label for="token" { "Dashboard token" }
                    input #token name="token" type="password" autocomplete="current-password" required autofocus;
                    @if let Some(problem) = problem { p.bad role="alert" { (problem) } }
                    button.primary { "Log in" }
                    p.dim { "It is " code { "CAESAR_DASHBOARD__TOKEN" } " in " code { ".env" } "." }
                }
            }
        }
    };
    layout::document("Log in", body)
}
