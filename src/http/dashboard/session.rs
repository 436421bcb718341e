//! The signed cookie. Its expiry is inside the signature, so the browser has no say in it.

use std::collections::HashMap;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use caesar_config::{Secret, settings};
use caesar_store::{Memo, Store, StoreError};
use chrono::Utc;
use data_encoding::BASE64URL_NOPAD;
use ring::hmac::{self, HMAC_SHA256, Key};
use tokio::sync::OnceCell;
use uuid::Uuid;

const KEYS: &str = "dashboard";
/// Sessions that were logged out of, until they would have expired.
const ENDED: &str = "dashboard.ended";

pub(super) struct Sessions {
    pub(super) settings: settings::Dashboard,
    store: Store,
    key: OnceCell<Key>,
}

#[derive(Clone)]
pub(super) struct Session {
    id: String,
    /// Milliseconds since 1970.
    expires_at: i64,
    /// Goes into each page, and must come back with each change.
    pub(super) csrf: Secret,
}

impl Sessions {
    pub(super) fn new(settings: settings::Dashboard, store: Store) -> Self {
        Self { settings, store, key: OnceCell::new() }
    }

    /// Gives a `Set-Cookie` header.
    pub(super) async fn begin(&self, is_https: bool) -> Result<String, StoreError> {
        let age = self.settings.cookie_max_age;
        let claims = format!("{}.{}", Uuid::new_v4().simple(), (Utc::now() + age).timestamp_millis());
        let (signature, secure) =
            (self.sign("cookie", &claims).await?, if is_https { "; Secure" } else { "" });
        Ok(self.cookie(&format!("{claims}.{}", signature.expose()), age.as_secs().max(1)) + secure)
    }

    /// Also gives a `Set-Cookie` header.
    pub(super) async fn end(&self, session: &Session) -> Result<String, StoreError> {
        let now = Utc::now().timestamp_millis();
        let expired = self.ended().await?.into_iter().filter(|&(_, expires_at)| expires_at < now);
        let forget: Vec<_> = expired.map(|(id, _)| Memo::remove(ENDED, id)).collect();
        self.store.write((forget, Memo::set(ENDED, &session.id, session.expires_at))).await?;
        Ok(self.cookie("", 0))
    }

    pub(super) async fn find(&self, headers: &HeaderMap) -> Result<Option<Session>, StoreError> {
        // Other programs on this host may have set cookies that are not ASCII.
        let lines: Vec<_> =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
        let mut pairs =
            lines.iter().flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let value = pairs.find(|(name, _)| *name == self.settings.cookie_name).map_or("", |(_, value)| value);
        let Some((claims, signature)) = value.rsplit_once('.') else { return Ok(None) };
        let is_genuine = self.sign("cookie", claims).await?.matches(signature.as_bytes());
        let Some((id, expiry)) = claims.split_once('.').filter(|_| is_genuine) else { return Ok(None) };
        let (expires_at, csrf) = (expiry.parse().unwrap_or(0), self.sign("csrf", id).await?);
        let session = Session { id: id.to_owned(), expires_at, csrf };
        Ok(self.is_live(&session).await?.then_some(session))
    }

    pub(super) async fn is_live(&self, session: &Session) -> Result<bool, StoreError> {
        Ok(session.expires_at > Utc::now().timestamp_millis()
            && !self.ended().await?.contains_key(&session.id))
    }

    async fn ended(&self) -> Result<HashMap<String, i64>, StoreError> {
        self.store.reader().memos(ENDED).await
    }

    fn cookie(&self, value: &str, seconds: u64) -> String {
        format!(
            "{}={value}; Path=/dashboard; Max-Age={seconds}; HttpOnly; SameSite=Lax",
            self.settings.cookie_name
        )
    }

    async fn sign(&self, purpose: &str, text: &str) -> Result<Secret, StoreError> {
        let tag = hmac::sign(
            self.key.get_or_try_init(|| self.make_key()).await?,
            format!("{purpose} {text}").as_bytes(),
        );
        Ok(BASE64URL_NOPAD.encode(tag.as_ref()).as_str().into())
    }

    /// The token is part of it, so that a new token ends every session. So is a random secret, so that a
    /// stolen cookie is no help in guessing the token.
    async fn make_key(&self) -> Result<Key, StoreError> {
        let stored = self.store.reader().memos::<String>(KEYS).await?.remove("signing_key");
        let given = self.settings.signing_key.as_ref().map(|key| key.expose().to_owned());
        let secret = given.or(stored).unwrap_or_else(|| {
            let secret = Secret::random().expose().to_owned();
            // Not waited for: the owner must be able to log in while the disk is full.
            self.store.note(Memo::set(KEYS, "signing_key", &secret));
            secret
        });
        let both =
            hmac::sign(&Key::new(HMAC_SHA256, secret.as_bytes()), self.settings.token.expose().as_bytes());
        Ok(Key::new(HMAC_SHA256, both.as_ref()))
    }
}
