//! The signed cookie. Its expiry is inside the signature, so the browser cannot extend it.

use std::collections::HashMap;
use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use caesar_config::{Secret, settings};
use caesar_store::{Memo, Store, StoreError};
use chrono::Utc;
use cookie::{Cookie, CookieJar, Key, SameSite};
use ring::hmac::{self, HMAC_SHA512};
use tokio::sync::OnceCell;
use uuid::Uuid;

pub(super) const CSRF_HEADER: &str = "x-csrf-token";
const INGRESS_SESSION_ID: &str = "ingress";
const SIGNING_KEY_TOPIC: &str = "dashboard";
/// The memo topic of logged-out sessions. Each is kept until its cookie expires.
const REVOKED_TOPIC: &str = "dashboard.ended";

pub(super) struct LoginSessions {
    pub(super) settings: settings::Dashboard,
    store: Store,
    signing_key: OnceCell<Key>,
    /// The session of every request that comes through Home Assistant's ingress. It needs no cookie.
    ingress_session: LoginSession,
}

#[derive(Clone)]
pub(super) struct LoginSession {
    id: String,
    /// Milliseconds since 1970.
    expires_at_ms: i64,
    /// Put into each page. Every request that changes something must send it back.
    pub(super) csrf_token: Secret,
}

impl LoginSession {
    pub(super) fn is_through_ingress(&self) -> bool {
        self.id == INGRESS_SESSION_ID
    }
    fn parse(cookie_value: &str) -> Option<Self> {
        let (id, rest) = cookie_value.split_once('.')?;
        let (expires_at_ms, csrf_token) = rest.split_once('.')?;
        Some(Self {
            id: id.into(),
            expires_at_ms: expires_at_ms.parse().ok()?,
            csrf_token: csrf_token.into(),
        })
    }
}

impl LoginSessions {
    pub(super) fn new(settings: settings::Dashboard, store: Store) -> Self {
        let ingress_session = LoginSession {
            id: INGRESS_SESSION_ID.into(),
            expires_at_ms: i64::MAX,
            csrf_token: Secret::random(),
        };
        Self { settings, store, signing_key: OnceCell::new(), ingress_session }
    }

    pub(super) fn is_ingress(&self, peer: IpAddr) -> bool {
        self.settings.ingress_address == Some(peer.to_canonical())
    }

    /// Starts a session, and gives its `Set-Cookie` header.
    pub(super) async fn create(&self, is_https: bool) -> Result<String, StoreError> {
        let max_age = self.settings.cookie_max_age;
        let (id, expires_at_ms, csrf_token) =
            (Uuid::new_v4().simple(), (Utc::now() + max_age).timestamp_millis(), Secret::random());
        let mut cookie = self.cookie(format!("{id}.{expires_at_ms}.{}", csrf_token.expose()));
        cookie.set_max_age(cookie::time::Duration::seconds(max_age.as_secs().max(1) as i64));
        cookie.set_secure(is_https);
        let mut jar = CookieJar::new();
        jar.signed_mut(self.signing_key().await?).add(cookie);
        Ok(jar.delta().map(Cookie::to_string).collect())
    }

    /// Revokes the session, and gives a `Set-Cookie` header that removes its cookie.
    pub(super) async fn revoke(&self, session: &LoginSession) -> Result<String, StoreError> {
        let now = Utc::now().timestamp_millis();
        let expired = self.revoked().await?.into_iter().filter(|&(_, expires_at_ms)| expires_at_ms < now);
        let removals: Vec<_> = expired.map(|(id, _)| Memo::remove(REVOKED_TOPIC, id)).collect();
        self.store.write((removals, Memo::set(REVOKED_TOPIC, &session.id, session.expires_at_ms))).await?;
        let mut cookie = self.cookie(String::new());
        cookie.make_removal();
        Ok(cookie.to_string())
    }

    pub(super) async fn find(
        &self,
        peer: IpAddr,
        headers: &HeaderMap,
    ) -> Result<Option<LoginSession>, StoreError> {
        if self.is_ingress(peer) {
            return Ok(Some(self.ingress_session.clone()));
        }
        let Some(offered) = cookie_named(&self.settings.cookie_name, headers) else { return Ok(None) };
        let key = self.signing_key().await?;
        let verified = CookieJar::new().signed(key).verify(offered);
        match verified.and_then(|cookie| LoginSession::parse(cookie.value())) {
            Some(session) if self.is_valid(&session).await? => Ok(Some(session)),
            _ => Ok(None),
        }
    }

    pub(super) async fn is_valid(&self, session: &LoginSession) -> Result<bool, StoreError> {
        Ok(session.expires_at_ms > Utc::now().timestamp_millis()
            && !self.revoked().await?.contains_key(&session.id))
    }

    /// Each revoked session's `expires_at_ms`, by its id.
    async fn revoked(&self) -> Result<HashMap<String, i64>, StoreError> {
        self.store.reader().memos(REVOKED_TOPIC).await
    }

    /// It has no path, so the browser takes the login page's folder, under whatever prefix that has.
    fn cookie(&self, value: String) -> Cookie<'static> {
        Cookie::build((self.settings.cookie_name.clone(), value))
            .http_only(true)
            .same_site(SameSite::Lax)
            .build()
    }

    async fn signing_key(&self) -> Result<&Key, StoreError> {
        self.signing_key.get_or_try_init(|| self.derive_signing_key()).await
    }

    /// The key depends on the token, so that a new token ends every session, and on a random secret, so that
    /// a stolen cookie is no help in guessing the token.
    async fn derive_signing_key(&self) -> Result<Key, StoreError> {
        let stored = self.store.reader().memos::<String>(SIGNING_KEY_TOPIC).await?.remove("signing_key");
        let configured = self.settings.signing_key.as_ref().map(|key| key.expose().to_owned());
        let secret = configured.or(stored).unwrap_or_else(|| {
            let secret = Secret::random().expose().to_owned();
            // Not waited for: the owner must be able to log in while the disk is full.
            self.store.record_later(Memo::set(SIGNING_KEY_TOPIC, "signing_key", &secret));
            secret
        });
        let derived = hmac::sign(
            &hmac::Key::new(HMAC_SHA512, secret.as_bytes()),
            self.settings.token.expose().as_bytes(),
        );
        Ok(Key::from(derived.as_ref()))
    }
}

fn cookie_named(name: &str, headers: &HeaderMap) -> Option<Cookie<'static>> {
    // Other programs on this host may have set cookies that are not ASCII.
    let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name).map(Cookie::into_owned)
}
