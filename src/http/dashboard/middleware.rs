//! The dashboard's middleware: the session check, the checks on an action, and the security headers.

use std::net::SocketAddr;

use axum::Extension;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use caesar_gate::Caller;

use super::components::page_url;
use super::layout::{Layout, Page};
use super::session::{CSRF_HEADER, LoginSession};
use super::state::DashboardState;
use crate::http::body;
use crate::http::error::ApiError;

pub(super) const MAX_FORM_BYTES: usize = 256 << 10;
/// The page's script sends it with a refresh, which must not be redirected to the login.
const REFRESH_HEADER: &str = "x-refresh";
/// Differs each time that a page is drawn.
const PAGE_VERSION_HEADER: &str = "x-page-version";

macro_rules! content_security_policy {
    ($frame_ancestors:literal) => {
        concat!(
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; ",
            "form-action 'self'; base-uri 'none'; frame-ancestors ",
            $frame_ancestors
        )
    };
}

/// Checks the session, and any action. Then wraps the handler's [`Page`], or its error, in the layout.
pub(super) async fn require_session_and_render_page(
    State(layout): State<Layout>,
    Extension(dashboard): Extension<DashboardState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (uri, is_read) = (request.uri().clone(), request.method().is_safe());
    let Some(session) = dashboard.sessions.find(peer.ip(), request.headers()).await? else {
        if is_read && !request.headers().contains_key(REFRESH_HEADER) {
            return Ok(Redirect::to(&login_url(&uri)).into_response());
        }
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, "you are logged out; reload the page"));
    };
    if !is_read {
        request = reject_forged_or_repeated(&dashboard, &session, request).await?;
    }
    request.extensions_mut().insert(session.clone());
    // Whoever has the dashboard's token is the owner.
    request.extensions_mut().insert(Caller::authenticate_locally(&layout.settings.server)?);
    let mut response = next.run(request).await;
    let page = match (response.extensions_mut().remove::<Page>(), response.extensions().get::<ApiError>()) {
        (Some(page), _) => page,
        (None, Some(error)) if is_read => Page::error_page(&error.to_string()),
        (None, None) if response.status().is_client_error() => {
            let why = "some of what was asked for is missing or malformed";
            if !is_read {
                return Err(ApiError::new(response.status(), why));
            }
            Page::error_page(why)
        }
        _ => return Ok(response),
    };
    Ok((response.status(), layout.render(&session, &uri, page).await).into_response())
}

/// Every link is relative, so that the dashboard works under any prefix that a proxy gives it.
fn login_url(uri: &Uri) -> String {
    let requested_page =
        uri.path_and_query().map_or("", |path| path.as_str()).trim_start_matches("/dashboard/");
    "../".repeat(uri.path().matches('/').count().saturating_sub(2))
        + page_url("login", &[("next", requested_page)]).trim_end_matches('?')
}

/// Refuses an action that another site sent, or that this version of the page has sent already.
async fn reject_forged_or_repeated(
    dashboard: &DashboardState,
    session: &LoginSession,
    request: Request,
) -> Result<Request, ApiError> {
    let (parts, body) = request.into_parts();
    let has_csrf_token =
        parts.headers.get(CSRF_HEADER).is_some_and(|offered| session.csrf_token.matches(offered.as_bytes()));
    if !has_csrf_token || is_cross_origin(&parts.headers) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "this page is out of date; reload it"));
    }
    let body = body::read(body, MAX_FORM_BYTES).await?;
    if let Some(version) = parts.headers.get(PAGE_VERSION_HEADER)
        && !dashboard.duplicate_form_guard.insert((version, &parts.uri, &body))
    {
        return Err(ApiError::new(
            StatusCode::TOO_MANY_REQUESTS,
            "that was sent already, and is not done twice",
        ));
    }
    Ok(Request::from_parts(parts, Body::from(body)))
}

/// Judged by the headers that the browser sets. Another port of this host is another origin.
pub(super) fn is_cross_origin(headers: &HeaderMap) -> bool {
    let header_text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    match (header_text("sec-fetch-site"), header_text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| {
            ![header_text("host"), header_text("x-forwarded-host")].contains(&Some(host))
        }),
        (None, None) => false,
    }
}

pub(super) async fn add_security_headers(
    Extension(dashboard): Extension<DashboardState>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut response: Response,
) -> Response {
    // Ingress is Home Assistant's proxy for add-ons. It shows the page in a frame of its own origin.
    let is_framed = dashboard.sessions.is_ingress(peer.ip());
    for (name, value) in [
        (
            CONTENT_SECURITY_POLICY,
            if is_framed { content_security_policy!("'self'") } else { content_security_policy!("'none'") },
        ),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
