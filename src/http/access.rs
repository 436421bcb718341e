//! Who may ask.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use caesar_config::Secret;
use caesar_config::settings::NamedCaller;
use caesar_gate::Caller;

use super::{ApiError, Shared};
use crate::praetor::Praetor;

/// A header with one of these in its name is never passed to a plugin.
const CREDENTIAL_WORDS: [&str; 9] =
    ["authorization", "cookie", "token", "secret", "password", "api-key", "apikey", "jwt", "signature"];

pub(super) async fn owner_only(
    State(praetor): Shared,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    require_owner(&praetor, request.headers())?;
    Ok(next.run(request).await)
}

pub(super) fn require_owner(praetor: &Praetor, headers: &HeaderMap) -> Result<(), ApiError> {
    match identify(praetor, headers)? {
        None => Ok(()),
        Some(_) => Err(ApiError::new(StatusCode::FORBIDDEN, "this token is for chat only")),
    }
}

/// Whoever may chat: the owner, or a named caller.
pub(super) struct Member(Caller);

impl Member {
    pub(super) fn by(self, source: &str) -> Caller {
        Caller { source: source.to_owned(), ..self.0 }
    }
}

impl FromRequestParts<Arc<Praetor>> for Member {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, praetor: &Arc<Praetor>) -> Result<Self, ApiError> {
        let mut caller = Caller::default();
        if let Some(named) = identify(praetor, &parts.headers)? {
            (caller.name, caller.role) = (named.name.clone(), named.role.clone());
        }
        let is_credential = |name: &str| CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
        let plain = parts.headers.iter().filter(|(name, _)| !is_credential(name.as_str()));
        caller.headers = plain
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
            .collect();
        Ok(Self(caller))
    }
}

/// `None` is the owner.
fn identify<'a>(praetor: &'a Praetor, headers: &HeaderMap) -> Result<Option<&'a NamedCaller>, ApiError> {
    let (server, offered) = (&praetor.settings.server, bearer(headers));
    if let Some(named) =
        server.callers.iter().find(|named| offered.is_some_and(|offered| named.token.matches(offered)))
    {
        return Ok(Some(named));
    }
    match &server.token {
        Some(token) => require_bearer(headers, token, "CAESAR_SERVER__TOKEN")?,
        None if offered.is_some_and(|token| praetor.legion.plugin_with_token(token).is_some()) => {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "a plugin's token is good for CAESAR_PLUGIN_URL only",
            ));
        }
        None => require_local(headers)?,
    }
    Ok(None)
}

pub(super) fn require_bearer(headers: &HeaderMap, token: &Secret, setting: &str) -> Result<(), ApiError> {
    match bearer(headers) {
        Some(offered) if token.matches(offered) => Ok(()),
        _ => Err(ApiError::new(
            StatusCode::UNAUTHORIZED,
            format!("send {setting} as `Authorization: Bearer <token>`"),
        )),
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (given, rest) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
    given.eq_ignore_ascii_case(b"bearer ").then(|| rest.trim_ascii())
}

/// With no token, any web page that the owner opens could otherwise post here, or rebind its name to here.
pub(super) fn require_local(headers: &HeaderMap) -> Result<(), ApiError> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    let is_own_page =
        |origin: &str| origin.strip_prefix("http://").is_some_and(|origin| Some(origin) == host);
    if host.is_none_or(is_loopback)
        && headers.get(ORIGIN).is_none_or(|origin| origin.to_str().is_ok_and(is_own_page))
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
