//! One HTTP request to one provider.

use caesar_config::settings::{Llm, Provider, ProviderSettings};
use caesar_net::{describe_error, excerpt};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::timeout;

use crate::completion_builder::CompletionBuilder;
use crate::provider_attempt::RequestAttempt;
use crate::request_workaround::Workaround;
use crate::stream_events::EventSplitter;
use crate::wire_format::WireFormat;
use crate::{Completion, LlmError, thinking_tags};

const MAX_RESPONSE_BYTES: usize = 16 << 20;
/// Each update of the sink scans the whole text. Past this size, updates get rarer to keep the cost linear.
const MAX_UNTHROTTLED_TEXT_BYTES: usize = 16 << 10;

/// The HTTP client for one provider. It makes single requests, with no retry or fallback.
#[derive(Clone, Copy)]
pub(crate) struct ProviderClient<'a> {
    pub(crate) settings: &'a Llm,
    pub(crate) provider: Provider,
}

impl ProviderClient<'_> {
    /// `streamed_text` is the text that the sink has been given. What the answer shows about the model's
    /// habits is added to the attempt's workarounds.
    pub(crate) async fn complete(
        self,
        attempt: &mut RequestAttempt<'_>,
        streamed_text: &mut String,
    ) -> Result<Completion, LlmError> {
        let (request, wire_format) = (attempt.request, attempt.wire_format());
        let mut send_to_sink = |text: &str| {
            let more = text.strip_prefix(streamed_text.as_str()).filter(|more| !more.is_empty());
            if let (Some(sink), Some(more)) = (request.sink, more) {
                sink(more);
                streamed_text.push_str(more);
            }
        };
        let response =
            self.send(self.request(Method::POST, wire_format.path()).json(&attempt.body())).await?;
        let is_json = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let mut partial = CompletionBuilder::default();
        if is_json {
            let body = self.body(response).await?;
            for event in serde_json::Deserializer::from_slice(&body).into_iter() {
                self.apply_event(wire_format, &event.map_err(|_| self.not_json(&body))?, &mut partial)?;
            }
        } else {
            let awaits_closing_tag = attempt.has_workaround(Workaround::MissingOpeningThinkTag);
            self.read_events(wire_format, response, &mut partial, |text| {
                let may_be_thinking =
                    || awaits_closing_tag && thinking_tags::after_unmatched_closing_tag(text).is_none();
                if request.sink.is_some() && !may_be_thinking() {
                    send_to_sink(&thinking_tags::streamable_text(text));
                }
            })
            .await?;
        }
        if thinking_tags::after_unmatched_closing_tag(&partial.text).is_some() {
            attempt.workarounds.insert(Workaround::MissingOpeningThinkTag);
        }
        if partial.ran_out_while_thinking() && attempt.thinking_tokens() == 0 {
            attempt.workarounds.insert(Workaround::ExtraThinkingTokens);
        }
        let mut completion = partial
            .finish(attempt.model.to_owned(), request.tools)
            .map_err(|cause| self.invalid_response(&cause))?;
        if let Some(reasoning) = &mut completion.message.reasoning {
            reasoning.model = attempt.qualified_model();
        }
        send_to_sink(&completion.message.content);
        // What was streamed turned out to be reasoning whose opening tag the server had left out.
        if let Some(sink) = request.sink
            && !completion.message.content.starts_with(streamed_text.as_str())
        {
            sink(&format!("\n\n{}", completion.message.content));
        }
        Ok(completion)
    }

    pub(crate) fn request(self, method: Method, path: &str) -> RequestBuilder {
        let request = caesar_net::client().request(method, self.provider_settings().base_url.join(path));
        match (self.provider, self.provider_settings().api_key.as_ref().map(|key| key.expose())) {
            (Provider::Anthropic, key) => {
                request.header("anthropic-version", "2023-06-01").header("x-api-key", key.unwrap_or_default())
            }
            (_, Some(key)) => request.bearer_auth(key),
            (_, None) => request,
        }
    }

    pub(crate) async fn fetch_json(self, request: RequestBuilder) -> Result<Value, LlmError> {
        self.parse(&self.body(self.send(request).await?).await?)
    }

    async fn send(self, request: RequestBuilder) -> Result<Response, LlmError> {
        let response = self.with_silence_timeout(request.send()).await?.map_err(|error| {
            if error.is_connect() {
                LlmError::Unreachable {
                    provider: self.provider,
                    url: self.provider_settings().base_url.to_string(),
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
        let retry_after = caesar_net::retry_after(&response);
        let body = self.body(response).await.unwrap_or_default();
        let detail = serde_json::from_slice(&body).ok().as_ref().and_then(error_message);
        let detail =
            self.scrubbed_excerpt(&detail.unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned()));
        Err(LlmError::HttpStatus { provider: self.provider, status, detail, retry_after })
    }

    /// `on_text` gets the text so far, each time that it has grown.
    async fn read_events(
        self,
        wire_format: &dyn WireFormat,
        mut response: Response,
        partial: &mut CompletionBuilder,
        mut on_text: impl FnMut(&str),
    ) -> Result<(), LlmError> {
        let (mut splitter, mut received_bytes, mut next_update_length) = (EventSplitter::default(), 0, 1);
        loop {
            let chunk = self.next_chunk(&mut response, received_bytes).await?;
            let bytes = chunk.as_ref().map_or(&b"\n"[..], AsRef::as_ref);
            received_bytes += bytes.len();
            splitter.feed(bytes, |event| self.apply_event(wire_format, &self.parse(event)?, partial))?;
            let length = partial.text.len();
            if length >= next_update_length {
                on_text(&partial.text);
                next_update_length =
                    if length < MAX_UNTHROTTLED_TEXT_BYTES { length + 1 } else { length + length / 8 };
            }
            if chunk.is_none() {
                return Ok(());
            }
        }
    }

    fn apply_event(
        self,
        wire_format: &dyn WireFormat,
        event: &Value,
        partial: &mut CompletionBuilder,
    ) -> Result<(), LlmError> {
        wire_format.apply_event(event, partial);
        if let Some(message) = error_message(event) {
            return Err(self.invalid_response(&message));
        }
        partial.check_call_count().map_err(|cause| self.invalid_response(&cause))
    }

    async fn body(self, mut response: Response) -> Result<Vec<u8>, LlmError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response, body.len()).await? {
            body.extend_from_slice(chunk.as_ref());
        }
        Ok(body)
    }

    /// `received_bytes` is the number of bytes before it.
    async fn next_chunk(
        self,
        response: &mut Response,
        received_bytes: usize,
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, LlmError> {
        if received_bytes > MAX_RESPONSE_BYTES {
            return Err(self.invalid_response("the answer is too long"));
        }
        // Yield, so that the overall timeout can fire even if chunks are always ready.
        tokio::task::consume_budget().await;
        self.with_silence_timeout(response.chunk())
            .await?
            .map_err(|error| self.invalid_response(&describe_error(&error)))
    }

    async fn with_silence_timeout<T>(self, next: impl Future<Output = T>) -> Result<T, LlmError> {
        let limit = self.settings.silence_timeout;
        timeout(limit, next).await.map_err(|_| LlmError::TimedOut { provider: self.provider, limit })
    }

    fn parse(self, json: &[u8]) -> Result<Value, LlmError> {
        serde_json::from_slice(json).map_err(|_| self.not_json(json))
    }

    fn not_json(self, bytes: &[u8]) -> LlmError {
        self.invalid_response(&format!("this is not JSON: {}", String::from_utf8_lossy(bytes)))
    }

    fn invalid_response(self, cause: &str) -> LlmError {
        LlmError::InvalidResponse { provider: self.provider, cause: self.scrubbed_excerpt(cause) }
    }

    fn scrubbed_excerpt(self, text: &str) -> String {
        match &self.provider_settings().api_key {
            Some(key) => excerpt(&key.scrub(text)),
            None => excerpt(text),
        }
    }

    fn provider_settings(&self) -> &ProviderSettings {
        self.settings.provider_settings(self.provider)
    }
}

fn error_message(body: &Value) -> Option<String> {
    // Gemini puts its error in a list.
    let error = body.get(0).unwrap_or(body).get("error").filter(|error| !error.is_null())?;
    // OpenRouter's own message says only that the provider behind it failed.
    let message = [&error["metadata"]["raw"], &error["message"], error].into_iter().find_map(Value::as_str);
    Some(message.map_or_else(|| error.to_string(), str::to_owned))
}
