//! The HTTP client and TLS set-up that every subsystem shares.

mod tls;
pub mod trace;

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::{Client, ClientBuilder, Response, redirect};
pub use tls::CertificateCheck;

/// Shorter than the usual request deadlines, so that an unreachable host gives a connect error and not a
/// request timeout.
const CONNECT_DEADLINE: Duration = Duration::from_secs(7);

/// The process's client. It follows no redirects, so a credential goes only where it was sent.
/// Each request brings its own deadline.
pub fn client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| build(builder(CertificateCheck::Verify)));
    &CLIENT
}

pub fn builder(certificate_check: CertificateCheck) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls::config(certificate_check))
        .user_agent(concat!("caesar/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_DEADLINE)
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(16)
}

pub fn build(builder: ClientBuilder) -> Client {
    builder.build().expect("only a foreign TLS configuration makes a client fail to build")
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
    #[error("{}", describe_error(.0))]
    Transport(#[from] reqwest::Error),
}

/// Reads a whole body, unless it is longer than `limit`.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, BodyError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(BodyError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The `Retry-After` header, which holds seconds or a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let header = response.headers().get(reqwest::header::RETRY_AFTER)?.to_str().ok()?;
    match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (DateTime::parse_from_rfc2822(header).ok()?.to_utc() - Utc::now()).to_std().ok(),
    }
}

/// The root cause of a failed request. It leaves out the URL, which may hold a password.
pub fn describe_error(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it timed out".to_owned();
    }
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match root.map(ToString::to_string) {
        Some(cause) if cause.contains("InvalidContentType") => {
            "it does not speak TLS, so try http://".to_owned()
        }
        cause => cause.unwrap_or_else(|| "the request failed".to_owned()),
    }
}

/// The start of a server's text on one line, short enough for an error message.
pub fn excerpt(text: &str) -> String {
    let mut line = text.split_whitespace().take(100).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(300) {
        line.replace_range(end.., "…");
    }
    line
}
