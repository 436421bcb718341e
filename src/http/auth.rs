//! Authentication: the extractors that identify a request's caller.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use caesar_config::{Secret, Settings};
use caesar_gate::Caller;
use caesar_legion::Legion;
use caesar_legion::plugin::RunningPlugin;

use super::error::ApiError;

/// A header with one of these in its name is never passed to a plugin.
const CREDENTIAL_WORDS: [&str; 9] =
    ["authorization", "cookie", "token", "secret", "password", "api-key", "apikey", "jwt", "signature"];

/// Accepts the owner or any named caller. The chat routes use it.
pub(super) struct Authenticated(pub(super) Caller);

impl<S: Sync> FromRequestParts<S> for Authenticated
where
    Arc<Settings>: FromRef<S>,
    Legion: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let (settings, token) = (Arc::<Settings>::from_ref(state), bearer_token(headers));
        let mut caller = Caller::authenticate(&settings.server, token)?;
        if caller.is_owner() && settings.server.token.is_none() {
            if token.is_some_and(|token| Legion::from_ref(state).plugin_with_token(token).is_some()) {
                return Err(ApiError::new(
                    StatusCode::FORBIDDEN,
                    "a plugin's token is good for CAESAR_PLUGIN_URL only",
                ));
            }
            require_local_host_and_origin(headers)?;
        }
        for (name, value) in &*headers {
            if !CREDENTIAL_WORDS.iter().any(|word| name.as_str().contains(word)) {
                caller.headers.insert(name.to_string(), String::from_utf8_lossy(value.as_bytes()).into());
            }
        }
        Ok(Self(caller))
    }
}

/// Accepts only the owner.
pub(super) struct Owner(pub(super) Caller);

impl<S: Sync> FromRequestParts<S> for Owner
where
    Authenticated: FromRequestParts<S, Rejection = ApiError>,
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let Authenticated(caller) = Authenticated::from_request_parts(parts, state).await?;
        if !caller.is_owner() {
            return Err(ApiError::new(StatusCode::FORBIDDEN, "this token is for chat only"));
        }
        Ok(Self(caller))
    }
}

/// A running plugin, known by its own token and within its rate limit.
pub(super) struct AuthenticatedPlugin(pub(super) Arc<RunningPlugin>);

impl<S: Sync> FromRequestParts<S> for AuthenticatedPlugin
where
    Legion: FromRef<S>,
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let Some(plugin) =
            bearer_token(&parts.headers).and_then(|token| Legion::from_ref(state).plugin_with_token(token))
        else {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "send CAESAR_PLUGIN_TOKEN as `Authorization: Bearer <token>`",
            ));
        };
        if !plugin.check_rate_limit() {
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "this plugin has used its requests for this minute",
            ));
        }
        Ok(Self(plugin))
    }
}

pub(super) fn require_bearer(
    headers: &HeaderMap,
    token: &Secret,
    setting_name: &str,
) -> Result<(), ApiError> {
    match bearer_token(headers) {
        Some(offered) if token.matches(offered) => Ok(()),
        _ => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            format!("send {setting_name} as `Authorization: Bearer <token>`"),
        )),
    }
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, rest) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
    if scheme.eq_ignore_ascii_case(b"bearer ") { Some(rest.trim_ascii()) } else { None }
}

/// Guards a server that has no token against cross-site requests and DNS rebinding.
pub(super) fn require_local_host_and_origin(headers: &HeaderMap) -> Result<(), ApiError> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    let is_same_origin =
        |origin: &str| origin.strip_prefix("http://").is_some_and(|origin| Some(origin) == host);
    if host.is_none_or(is_loopback)
        && headers.get(ORIGIN).is_none_or(|origin| origin.to_str().is_ok_and(is_same_origin))
    {
        return Ok(());
    }
    Err(ApiError::new(
        StatusCode::FORBIDDEN,
        "this Host or Origin is not local; set CAESAR_SERVER__TOKEN to serve others",
    ))
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
