//! One HTTP request to one provider.

use std::time::Duration;

use caesar_config::settings::{Connection, Llm, Provider};
use caesar_net::{describe_error, excerpt, read_body};
use chrono::{DateTime, Utc};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;

use crate::events::EventSplitter;
use crate::partial::PartialCompletion;
use crate::{Completion, LlmError, Request, dialect, model_text};

const MAX_RESPONSE_BYTES: usize = 16 << 20;
/// Each update of the sink scans the whole text. Past this size, updates get rarer to keep the cost linear.
const STREAM_EVERY_CHUNK_BYTES: usize = 16 << 10;

/// The HTTP client for one provider. It makes single requests, with no retry or fallback.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) settings: &'a Llm,
    pub(crate) provider: Provider,
}

impl Exchange<'_> {
    /// `streamed_text` is the text that the sink has been given.
    pub(crate) async fn complete(
        self,
        model: &str,
        request: &Request<'_>,
        streamed_text: &mut String,
    ) -> Result<Completion, LlmError> {
        let mut send_to_sink = |text: &str| {
            let more = text.strip_prefix(streamed_text.as_str()).filter(|more| !more.is_empty());
            if let (Some(sink), Some(more)) = (request.sink, more) {
                sink(more);
                streamed_text.push_str(more);
            }
        };
        let response =
            self.send(dialect::of(self.provider).completion_request(self.settings, model, request)).await?;
        let is_json = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let mut partial = PartialCompletion::default();
        if request.sink.is_none() || is_json {
            self.apply_event(&self.body(response).await?, &mut partial)?;
        } else {
            self.read_events(response, &mut partial, |partial| {
                send_to_sink(&model_text::streamable_text(&partial.text))
            })
            .await?;
        }
        let completion =
            partial.finish(model.to_owned(), request.tools).map_err(|cause| self.invalid_response(&cause))?;
        send_to_sink(&completion.message.content);
        // What was streamed turned out to be reasoning whose opening tag the server had left out.
        if let Some(sink) = request.sink
            && !completion.message.content.starts_with(streamed_text.as_str())
        {
            sink(&format!("\n\n{}", completion.message.content));
        }
        Ok(completion)
    }

    /// The server's models, in its own order.
    pub(crate) async fn list_models(self) -> Result<Vec<Value>, LlmError> {
        let response = self.send(dialect::of(self.provider).list_models_request(self.connection())).await?;
        let mut list = self.parse(&self.body(response).await?)?;
        let key = if self.provider == Provider::Ollama { "models" } else { "data" };
        Ok(list.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    async fn send(self, request: RequestBuilder) -> Result<Response, LlmError> {
        let response = request.send().await.map_err(|error| {
            if error.is_connect() {
                LlmError::Unreachable {
                    provider: self.provider,
                    url: self.connection().base_url.to_string(),
                    cause: describe_error(&error),
                }
            } else {
                // The server was reachable, and this request may have caused the failure.
                self.invalid_response(&describe_error(&error))
            }
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
        let body = self.body(response).await.unwrap_or_default();
        let detail = serde_json::from_slice(&body).ok().as_ref().and_then(error_message);
        let detail =
            self.scrubbed_excerpt(&detail.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned()));
        Err(LlmError::Refused { provider: self.provider, status, detail, retry_after })
    }

    async fn read_events(
        self,
        mut response: Response,
        partial: &mut PartialCompletion,
        mut on_progress: impl FnMut(&PartialCompletion),
    ) -> Result<(), LlmError> {
        let (mut events, mut received, mut next_update_length) = (EventSplitter::default(), 0, 1);
        loop {
            // A server that is never slow would otherwise keep the timeout from being checked.
            tokio::task::yield_now().await;
            let chunk =
                response.chunk().await.map_err(|error| self.invalid_response(&describe_error(&error)))?;
            let bytes = chunk.as_deref().unwrap_or(b"\n");
            received += bytes.len();
            if received > MAX_RESPONSE_BYTES {
                return Err(self.invalid_response("the stream is too long"));
            }
            events.feed(bytes, |event| self.apply_event(event, partial))?;
            let length = partial.text.len();
            if length >= next_update_length {
                on_progress(partial);
                next_update_length =
                    if length < STREAM_EVERY_CHUNK_BYTES { length + 1 } else { length + length / 8 };
            }
            if chunk.is_none() {
                return Ok(());
            }
        }
    }

    fn apply_event(self, event: &[u8], partial: &mut PartialCompletion) -> Result<(), LlmError> {
        let event = self.parse(event)?;
        dialect::of(self.provider).apply_event(&event, partial);
        if let Some(message) = error_message(&event) {
            return Err(self.invalid_response(&message));
        }
        partial.check_call_count().map_err(|cause| self.invalid_response(&cause))
    }

    async fn body(self, response: Response) -> Result<Vec<u8>, LlmError> {
        read_body(response, MAX_RESPONSE_BYTES)
            .await
            .map_err(|error| self.invalid_response(&error.to_string()))
    }

    fn parse(self, json: &[u8]) -> Result<Value, LlmError> {
        serde_json::from_slice(json).map_err(|_| {
            self.invalid_response(&format!("this is not JSON: {}", String::from_utf8_lossy(json)))
        })
    }

    fn invalid_response(self, cause: &str) -> LlmError {
        LlmError::InvalidResponse { provider: self.provider, cause: self.scrubbed_excerpt(cause) }
    }

    fn scrubbed_excerpt(self, text: &str) -> String {
        match &self.connection().api_key {
            Some(key) => excerpt(&key.scrub(text)),
            None => excerpt(text),
        }
    }

    fn connection(&self) -> &Connection {
        self.settings.connection(self.provider)
    }
}

fn error_message(body: &Value) -> Option<String> {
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
