//! One HTTP request to the service behind a worker or a channel.

use std::time::Duration;

use caesar_config::{Endpoint, Secret};
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_net::{describe_error, excerpt, read_body};
use reqwest::{RequestBuilder, Response, StatusCode};

const MAX_RESPONSE_BYTES: usize = 8 << 20;

pub struct HttpService<'a> {
    pub name: &'static str,
    pub url: &'a Endpoint,
    pub timeout: Duration,
    /// Redacted from the server's error responses.
    pub secrets: Vec<&'a Secret>,
    /// Advice for the user, given the HTTP error status, or `None` if the connection failed.
    pub hint: fn(Option<StatusCode>) -> &'static str,
}

impl HttpService<'_> {
    pub async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, ToolError> {
        self.read_response(self.send_without_status_check(request).await?).await
    }

    /// Returns the response whatever its status, with its body unread.
    pub async fn send_without_status_check(&self, request: RequestBuilder) -> Result<Response, ToolError> {
        let Self { name, url, .. } = self;
        request.timeout(self.timeout).send().await.map_err(|error| {
            if error.is_connect() {
                let hint = (self.hint)(None);
                ToolErrorKind::Offline
                    .because(format!("cannot reach {name} at {url}: {}; {hint}", describe_error(&error)))
            } else {
                ToolErrorKind::OutcomeUnknown
                    .because(format!("{name} did not answer: {}", describe_error(&error)))
            }
        })
    }

    pub async fn read_response(&self, response: Response) -> Result<Vec<u8>, ToolError> {
        let (name, status) = (self.name, response.status());
        let body = read_body(response, MAX_RESPONSE_BYTES).await;
        if status.is_success() {
            return body.map_err(|error| {
                ToolErrorKind::OutcomeUnknown.because(format!("{name}'s answer cannot be read: {error}"))
            });
        }
        let detail = String::from_utf8_lossy(&body.unwrap_or_default()).into_owned();
        let detail = excerpt(&self.secrets.iter().fold(detail, |detail, secret| secret.scrub(&detail)));
        // 429 and 503 mean that the server did nothing, so the request may be retried.
        let kind =
            if matches!(status.as_u16(), 429 | 503) { ToolErrorKind::Offline } else { ToolErrorKind::Failed };
        Err(kind
            .because(format!("{name} answered {status}; {}. It said: {detail}", (self.hint)(Some(status)))))
    }
}
