//! One HTTP request to the service behind a worker.

use std::time::Duration;

use caesar_config::{Endpoint, Secret};
use caesar_gate::{Failure, ToolError};
use caesar_net::{excerpt, explain, read_body};
use reqwest::{RequestBuilder, Response, StatusCode};

const MAX_ANSWER_BYTES: usize = 8 << 20;

pub(crate) struct Upstream<'a> {
    pub(crate) name: &'static str,
    pub(crate) url: &'a Endpoint,
    pub(crate) timeout: Duration,
    /// Blanked wherever the server repeats them.
    pub(crate) secrets: Vec<&'a Secret>,
    /// What to do about a refusal, or about no connection at all.
    pub(crate) cure: fn(Option<StatusCode>) -> &'static str,
}

impl Upstream<'_> {
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Vec<u8>, ToolError> {
        self.read(self.begin(request).await?).await
    }

    pub(crate) async fn begin(&self, request: RequestBuilder) -> Result<Response, ToolError> {
        let Self { name, url, .. } = self;
        request.timeout(self.timeout).send().await.map_err(|error| match error.is_connect() {
            true => Failure::Offline.because(format!(
                "cannot reach {name} at {url}: {}; {}",
                explain(&error),
                (self.cure)(None)
            )),
            false => Failure::Unknown.because(format!("{name} did not answer: {}", explain(&error))),
        })
    }

    pub(crate) async fn read(&self, response: Response) -> Result<Vec<u8>, ToolError> {
        let (name, status) = (self.name, response.status());
        let body = read_body(response, MAX_ANSWER_BYTES).await;
        if status.is_success() {
            return body.map_err(|error| {
                Failure::Unknown.because(format!("{name}'s answer cannot be read: {error}"))
            });
        }
        let said = String::from_utf8_lossy(&body.unwrap_or_default()).into_owned();
        let said = excerpt(&self.secrets.iter().fold(said, |said, secret| secret.scrub(&said)));
        // With these two, the server has said that it did nothing and may be asked again.
        let kind = if matches!(status.as_u16(), 429 | 503) { Failure::Offline } else { Failure::Failed };
        Err(kind.because(format!("{name} answered {status}; {}. It said: {said}", (self.cure)(Some(status)))))
    }
}
