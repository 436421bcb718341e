//! What every request passes: the session, the CSRF check, and the headers that keep a page to itself.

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

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Also puts a [`Page`], or the error that came in its place, into the frame that all pages share.
pub(super) async fn signed_in(
    State(settings): State<Arc<Settings>>,
    State(gate): State<Gate>,
    Extension(dashboard): Extension<Dashboard>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (headers, is_read) = (request.headers(), request.method().is_safe());
    let Some(session) = dashboard.sessions.find(headers).await? else {
        return Ok(match is_read && !headers.contains_key("hx-request") {
            true => Redirect::to("/dashboard/login").into_response(),
            false => (StatusCode::UNAUTHORIZED, [("hx-redirect", "/dashboard/login")]).into_response(),
        });
    };
    let has_proof = headers.get(CSRF_HEADER).is_some_and(|offered| session.csrf.matches(offered.as_bytes()));
    if !is_read && (!has_proof || is_from_elsewhere(headers)) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "this page is out of date; reload it"));
    }
    let uri = request.uri().clone();
    request.extensions_mut().insert(session.clone());
    // Whoever has the dashboard's token is the owner.
    request.extensions_mut().insert(Caller::authenticate_locally(&settings.server)?);
    let mut response = next.run(request).await;
    let error = response.extensions_mut().remove::<ApiError>().filter(|_| is_read);
    let error =
        error.map(|error| Page::new("Sorry", parts::empty("That cannot be shown", html! { (error) })));
    Ok(match response.extensions_mut().remove().or(error) {
        Some(page) => (response.status(), layout::frame(&gate, settings.is_demo, &session, &uri, page).await)
            .into_response(),
        None => response,
    })
}

/// As the browser itself reports it. Another port of this host is elsewhere too.
pub(super) fn is_from_elsewhere(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    }
}

pub(super) async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
