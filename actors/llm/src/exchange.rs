//! One HTTP request to one provider.

use std::time::Duration;

use caesar_config::settings::{Connection, Llm, Provider};
use caesar_net::{excerpt, explain, read_body};
use chrono::{DateTime, Utc};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::draft::Draft;
use crate::events::Events;
use crate::{Completion, LlmError, Request, dialect, prose};

const MAX_ANSWER_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) settings: &'a Llm,
    pub(crate) provider: Provider,
}

impl Exchange<'_> {
    /// `shown` is the text that the sink has been given.
    pub(crate) async fn complete(
        self,
        model: &str,
        request: &Request<'_>,
        shown: &mut String,
    ) -> Result<Completion, LlmError> {
        let mut show = |text: &str| {
            let more = text.strip_prefix(shown.as_str()).filter(|more| !more.is_empty());
            if let (Some(sink), Some(more)) = (request.sink, more) {
                sink(more);
                shown.push_str(more);
            }
        };
        let response = self.send(dialect::of(self.provider).complete(self.settings, model, request)).await?;
        let is_json = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let mut draft = Draft::default();
        if request.sink.is_none() || is_json {
            self.absorb(&self.body(response).await?, &mut draft)?;
        } else {
            self.follow(response, &mut draft, |draft| show(&prose::settled(&draft.text))).await?;
        }
        let completion =
            draft.finish(model.to_owned(), request.tools).map_err(|cause| self.garbled(&cause))?;
        show(&completion.message.content);
        Ok(completion)
    }

    /// The server's models, in its own order.
    pub(crate) async fn models(self) -> Result<Vec<Value>, LlmError> {
        let response = self.send(dialect::of(self.provider).list_models(self.connection())).await?;
        let mut list = self.parse(&self.body(response).await?)?;
        let key = if self.provider == Provider::Ollama { "models" } else { "data" };
        Ok(list.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    async fn send(self, request: RequestBuilder) -> Result<Response, LlmError> {
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => LlmError::Unreachable {
                provider: self.provider,
                url: self.connection().base_url.to_string(),
                cause: explain(&error),
            },
            // It was there, and this very request may be what broke it.
            false => self.garbled(&explain(&error)),
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        let body = self.body(response).await.unwrap_or_default();
        let detail = serde_json::from_slice(&body).ok().as_ref().and_then(complaint);
        let detail = self.quote(&detail.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned()));
        Err(LlmError::Refused { provider: self.provider, status, detail, retry_after })
    }

    async fn follow(
        self,
        mut response: Response,
        draft: &mut Draft,
        mut progress: impl FnMut(&Draft),
    ) -> Result<(), LlmError> {
        let (mut events, mut received) = (Events::default(), 0);
        loop {
            let chunk = response.chunk().await.map_err(|error| self.garbled(&explain(&error)))?;
            let bytes = chunk.as_deref().unwrap_or(b"\n");
            received += bytes.len();
            if received > MAX_ANSWER_BYTES {
                return Err(self.garbled("the stream is too long"));
            }
            events.feed(bytes, |event| self.absorb(event, draft))?;
            progress(draft);
            if chunk.is_none() {
                return Ok(());
            }
        }
    }

    fn absorb(self, event: &[u8], draft: &mut Draft) -> Result<(), LlmError> {
        let event = self.parse(event)?;
        dialect::of(self.provider).absorb(&event, draft);
        complaint(&event).map_or(Ok(()), |complaint| Err(self.garbled(&complaint)))
    }

    async fn body(self, response: Response) -> Result<Vec<u8>, LlmError> {
        read_body(response, MAX_ANSWER_BYTES).await.map_err(|error| self.garbled(&error.to_string()))
    }

    fn parse(self, json: &[u8]) -> Result<Value, LlmError> {
        serde_json::from_slice(json)
            .map_err(|_| self.garbled(&format!("this is not JSON: {}", String::from_utf8_lossy(json))))
    }

    fn garbled(self, cause: &str) -> LlmError {
        LlmError::Garbled { provider: self.provider, cause: self.quote(cause) }
    }

    fn quote(self, text: &str) -> String {
        self.connection().api_key.as_ref().map_or_else(|| excerpt(text), |key| excerpt(&key.scrub(text)))
    }

    fn connection(&self) -> &Connection {
        self.settings.connection(self.provider)
    }
}

fn complaint(body: &Value) -> Option<String> {
    let error = body.get("error").filter(|error| !error.is_null())?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned))
}

/// Seconds, or an HTTP date.
fn retry_after(header: &str) -> Option<Duration> {
    match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (DateTime::parse_from_rfc2822(header).ok()?.to_utc() - Utc::now()).to_std().ok(),
    }
}
