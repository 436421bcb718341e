//! Streams a turn's progress as an HTTP response. Each route supplies its own format.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use axum::response::{IntoResponse, Response};
use caesar_brain::Progress;
use futures_util::{Stream, StreamExt, stream};

use super::error::ApiError;

pub(super) const SSE_CONTENT_TYPE: &str = "text/event-stream";

/// The headers wait for the first chunk, so that a turn which fails at once still gets its own status.
pub(super) async fn turn_response(
    turn: impl Stream<Item = Progress> + Send + 'static,
    content_type: &'static str,
    mut render: impl FnMut(Progress) -> String + Send + 'static,
) -> Result<Response, ApiError> {
    let mut turn = Box::pin(turn);
    let first = match turn.next().await {
        Some(Progress::Ended(Err(error))) => return Err(error.into()),
        first => first,
    };
    let chunks = stream::iter(first).chain(turn).map(move |progress| Ok::<_, Infallible>(render(progress)));
    Ok(streaming_response(content_type, Body::from_stream(chunks)))
}

pub(super) fn streaming_response(content_type: &'static str, body: Body) -> Response {
    // Without this header, nginx buffers the whole response.
    let no_buffering = (HeaderName::from_static("x-accel-buffering"), "no");
    ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), no_buffering], body).into_response()
}

/// `event` must serialise to an object with `event` and `data`.
pub(super) fn server_sent_event(event: impl serde::Serialize) -> String {
    let event = caesar_types::to_json(event);
    format!("event: {}\ndata: {}\n\n", event["event"].as_str().unwrap_or_default(), event["data"])
}
