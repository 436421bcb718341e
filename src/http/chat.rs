//! `/v1/chat`.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use caesar_brain::{Chat, Progress};
use serde::Deserialize;
use serde_json::json;

use super::access::Member;
use super::body::JsonBody;
use super::{ApiError, Shared, stream};

#[derive(Deserialize)]
pub(super) struct Body {
    #[serde(flatten)]
    chat: Chat,
    stream: Option<bool>,
}

pub(super) async fn chat(
    State(praetor): Shared,
    member: Member,
    JsonBody(mut body): JsonBody<Body>,
) -> Result<Response, ApiError> {
    body.chat.caller = member.by("chat");
    match body.stream {
        Some(true) => stream::respond(praetor.brain.stream(body.chat), stream::EVENTS, event).await,
        _ => Ok(Json(praetor.brain.chat(body.chat).await?).into_response()),
    }
}

pub(super) fn event(progress: Progress) -> String {
    let (name, data) = match progress {
        Progress::Text(text) => ("text", json!({"text": text})),
        Progress::Calling { tool, input } => (
            "tool_call",
            json!({"summary": caesar_gate::summary(&tool, &input), "tool": tool, "input": input}),
        ),
        Progress::Called { tool, is_error, result } => {
            ("tool_result", json!({"tool": tool, "is_error": is_error, "result": result}))
        }
        Progress::Ended(Ok(answer)) => ("done", json!(answer)),
        Progress::Ended(Err(error)) => {
            let error = ApiError::from(error);
            ("error", json!({"status": error.status.as_u16(), "detail": error.to_string()}))
        }
    };
    format!("event: {name}\ndata: {data}\n\n")
}
