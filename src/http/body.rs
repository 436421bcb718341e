//! Request bodies, with a size limit and a timeout.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use caesar_brain::{Brain, ChatSlot};
use caesar_gate::Caller;
use caesar_types::Source;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::error::ApiError;

pub(super) const MAX_JSON_BYTES: usize = 1 << 20;
/// Up to this much of a refused body is read and dropped. Closing early would reset the connection, and the
/// client would not see the error.
const MAX_DISCARDED_BYTES: usize = 16 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn read(body: Body, limit: usize) -> Result<Vec<u8>, ApiError> {
    read_with_quota(body, limit, |_| Ok(())).await
}

/// Reads a chat turn's JSON. The turn is admitted first, and its bytes count against its caller's share as
/// they arrive, so a turn that is refused is never held in memory.
pub(super) async fn admit_and_read_turn<T: DeserializeOwned>(
    brain: &Brain,
    caller: Caller,
    source: Source,
    body: Body,
) -> Result<(ChatSlot, T), ApiError> {
    let mut chat_slot = match brain.admit(caller, source) {
        Ok(chat_slot) => chat_slot,
        Err(refusal) => {
            let _ = read(body, 0).await;
            return Err(refusal.into());
        }
    };
    let may_hold_images = matches!(source, Source::OpenAi | Source::Ollama);
    let limit = if may_hold_images { chat_slot.max_bytes() } else { MAX_JSON_BYTES };
    let bytes = read_with_quota(body, limit, |bytes| Ok(chat_slot.reserve(bytes)?)).await?;
    match JsonBody::parse(&bytes) {
        Ok(JsonBody(turn)) => Ok((chat_slot, turn)),
        // Only pictures may take a body past the usual limit.
        Err(_) if bytes.len() > MAX_JSON_BYTES => Err(too_large(MAX_JSON_BYTES)),
        Err(error) => Err(error),
    }
}

/// Calls `reserve` with the size of each chunk before keeping it. An error from it refuses the body.
async fn read_with_quota(
    body: Body,
    limit: usize,
    mut reserve: impl FnMut(usize) -> Result<(), ApiError>,
) -> Result<Vec<u8>, ApiError> {
    let (mut chunks, mut buffer, mut received) = (body.into_data_stream(), Ok(Vec::new()), 0);
    let read_chunks = async {
        while received <= MAX_DISCARDED_BYTES
            && let Some(chunk) = chunks.next().await
        {
            let chunk = chunk.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
            received += chunk.len();
            if received > limit {
                buffer = Err(too_large(limit));
            } else if let Ok(bytes) = &mut buffer {
                match reserve(chunk.len()) {
                    Ok(()) => bytes.extend_from_slice(&chunk),
                    Err(refusal) => buffer = Err(refusal),
                }
            }
        }
        buffer
    };
    timeout(READ_TIMEOUT, read_chunks)
        .await
        .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?
}

pub(super) fn too_large(limit: usize) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {limit} bytes"))
}

/// JSON under any content type, since `curl -d` sends the wrong one.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        Self::read(request).await
    }
}

impl<T: DeserializeOwned> JsonBody<T> {
    pub(super) async fn read(request: Request) -> Result<Self, ApiError> {
        Self::parse(&read(request.into_body(), MAX_JSON_BYTES).await?)
    }

    /// Treats an empty body as `{}`.
    pub(super) async fn read_or_empty(body: Body) -> Result<Self, ApiError> {
        let bytes = read(body, MAX_JSON_BYTES).await?;
        Self::parse(if bytes.is_empty() { b"{}" } else { &bytes })
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, ApiError> {
        let parsed = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        let invalid = |error: serde_json::Error| {
            format!("the body is not valid: {}", caesar_net::excerpt(&error.to_string()))
        };
        parsed.map(Self).map_err(|error| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, invalid(error)))
    }
}
