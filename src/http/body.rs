//! Request bodies, within a size and a deadline.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::ApiError;

const MAX_JSON_BYTES: usize = 1 << 20;
/// A client that is cut off while sending sees a reset and not the answer, so this much is heard out.
const MAX_DISCARDED_BYTES: usize = 16 << 20;
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn read(body: Body, limit: usize) -> Result<Vec<u8>, ApiError> {
    let (mut chunks, mut kept, mut received) = (body.into_data_stream(), Vec::new(), 0);
    let reading = async {
        while let Some(chunk) = chunks.next().await.filter(|_| received <= MAX_DISCARDED_BYTES) {
            let chunk = chunk.map_err(|_| ApiError::new(StatusCode::BAD_REQUEST, "the body broke off"))?;
            received += chunk.len();
            if received <= limit {
                kept.extend_from_slice(&chunk);
            }
        }
        Ok(())
    };
    timeout(DEADLINE, reading)
        .await
        .unwrap_or(Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly")))?;
    if received > limit {
        return Err(ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than {limit} bytes"),
        ));
    }
    Ok(kept)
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

    /// For where no body is as good as an empty object.
    pub(super) async fn read_if_any(body: Body) -> Result<Self, ApiError> {
        let bytes = read(body, MAX_JSON_BYTES).await?;
        Self::parse(if bytes.is_empty() { b"{}" } else { &bytes })
    }

    fn parse(bytes: &[u8]) -> Result<Self, ApiError> {
        let parsed = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        let invalid = |error: serde_json::Error| {
            format!("the body is not valid: {}", caesar_net::excerpt(&error.to_string()))
        };
        parsed.map(Self).map_err(|error| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, invalid(error)))
    }
}
