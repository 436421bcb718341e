//! A turn as a response that streams, in whichever format the client speaks.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use axum::response::{IntoResponse, Response};
use caesar_brain::Progress;
use futures_util::{Stream, StreamExt, stream};

use super::error::ApiError;

pub(super) const EVENTS: &str = "text/event-stream";

/// The headers wait for the first piece, so that a turn which fails at once still gets its own status.
pub(super) async fn respond(
    turn: impl Stream<Item = Progress> + Send + 'static,
    content_type: &'static str,
    mut render: impl FnMut(Progress) -> String + Send + 'static,
) -> Result<Response, ApiError> {
    let mut turn = Box::pin(turn);
    let first = match turn.next().await {
        Some(Progress::Ended(Err(error))) => return Err(error.into()),
        first => first,
    };
    let pieces = stream::iter(first).chain(turn).map(move |progress| Ok::<_, Infallible>(render(progress)));
    // Or nginx would hold the pieces back until it had them all.
    let unbuffered = (HeaderName::from_static("x-accel-buffering"), "no");
    let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), unbuffered];
    Ok((headers, Body::from_stream(pieces)).into_response())
}
