//! `/v1/chat`.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use caesar_brain::{Answer, Brain, Chat, Progress};
use caesar_types::Source;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::auth::Authenticated;
use super::error::ApiError;
use super::{body, stream};

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ChatRequest {
    #[serde(flatten)]
    pub(crate) chat: Chat,
    /// Answer with server-sent events.
    pub(crate) stream: Option<bool>,
}

/// One server-sent event of a streamed turn.
#[derive(Serialize, Deserialize)]
#[serde(tag = "event", content = "data", rename_all = "snake_case")]
pub(crate) enum ChatEvent {
    Text { text: String },
    ToolCall { summary: String, tool: String, input: Value },
    ToolResult { tool: String, is_error: bool, result: String },
    Done(Answer),
    Error { status: u16, detail: String },
}

/// Take one turn
#[utoipa::path(post, path = "/v1/chat", request_body = ChatRequest, responses((status = 200, body = Answer)))]
pub(super) async fn chat(
    State(brain): State<Brain>,
    Authenticated(caller): Authenticated,
    body: Body,
) -> Result<Response, ApiError> {
    let (chat_slot, ChatRequest { chat, stream }) =
        body::admit_and_read_turn(&brain, caller, Source::Chat, body).await?;
    if stream == Some(true) {
        stream::turn_response(brain.stream(chat_slot, chat), stream::SSE_CONTENT_TYPE, render_event).await
    } else {
        Ok(Json(brain.chat(chat_slot, chat).await?).into_response())
    }
}

pub(super) fn render_event(progress: Progress) -> String {
    stream::server_sent_event(match progress {
        Progress::Text(text) => ChatEvent::Text { text },
        Progress::ToolCallStarted { tool, input } => {
            ChatEvent::ToolCall { summary: caesar_gate::one_line_summary(&tool, &input), tool, input }
        }
        Progress::ToolCallFinished { tool, is_error, result } => {
            ChatEvent::ToolResult { tool, is_error, result }
        }
        Progress::Ended(Ok(answer)) => ChatEvent::Done(answer),
        Progress::Ended(Err(error)) => {
            let error = ApiError::from(error);
            ChatEvent::Error { status: error.status.as_u16(), detail: error.to_string() }
        }
    })
}
