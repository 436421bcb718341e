//! The dashboard's middleware: the session check, the CSRF check, and the security headers.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use caesar_config::Settings;
use caesar_gate::{Caller, Gate};
use maud::html;

use super::layout::{self, Page};
use super::parts;
use super::session::CSRF_HEADER;
use super::state::Dashboard;
use crate::http::error::ApiError;

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Checks the session and the CSRF token. Then wraps the handler's [`Page`], or its error, in the layout.
pub(super) async fn require_session(
    State(settings): State<Arc<Settings>>,
    State(gate): State<Gate>,
    Extension(dashboard): Extension<Dashboard>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (headers, is_read) = (request.headers(), request.method().is_safe());
    let Some(session) = dashboard.sessions.find(headers).await? else {
        if is_read && !headers.contains_key("hx-request") {
            return Ok(Redirect::to("/dashboard/login").into_response());
        }
        return Ok((StatusCode::UNAUTHORIZED, [("hx-redirect", "/dashboard/login")]).into_response());
    };
    let has_csrf_token =
        headers.get(CSRF_HEADER).is_some_and(|offered| session.csrf_token.matches(offered.as_bytes()));
    if !is_read && (!has_csrf_token || is_cross_origin(headers)) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "this page is out of date; reload it"));
    }
    let uri = request.uri().clone();
    request.extensions_mut().insert(session.clone());
    // Whoever has the dashboard's token is the owner.
    request.extensions_mut().insert(Caller::authenticate_locally(&settings.server)?);
    let mut response = next.run(request).await;
    let error_page = match response.extensions_mut().remove::<ApiError>() {
        Some(error) if is_read => {
            Some(Page::new("Sorry", parts::empty_state("That cannot be shown", html! { (error) })))
        }
        _ => None,
    };
    Ok(match response.extensions_mut().remove().or(error_page) {
        Some(page) => {
            (response.status(), layout::render_page(&gate, settings.is_demo, &session, &uri, page).await)
                .into_response()
        }
        None => response,
    })
}

/// Judged by the headers that the browser sets. Another port of this host is another origin.
pub(super) fn is_cross_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, CSP),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
