//! A conversation, new or continued.

use axum::response::Response;
use caesar_brain::{Brain, Chat};
use caesar_gate::Caller;
use caesar_memory::Memory;
use caesar_types::{Message, Role, Source};
use serde::Deserialize;

use super::prelude::*;
use crate::http::{chat, stream};

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct SessionQuery {
    session: Option<String>,
}

pub(in crate::http::dashboard) async fn page(
    State(memory): State<Memory>,
    State(brain): State<Brain>,
    Query(SessionQuery { session }): Query<SessionQuery>,
) -> Result<Page, ApiError> {
    let session = session.unwrap_or_else(|| format!("web-{:.12}", uuid::Uuid::new_v4().simple().to_string()));
    let history = memory.transcript(&session).await?;
    let body = html! {
        section.card.chat {
            h2 { span.mono { (session) } a href="/dashboard/chat" { "New conversation" } }
            div #messages role="log" {
                @if history.is_empty() {
                    (empty_state("Ask, or tell it what to do", html! {
                        "Try “turn on the kitchen lights” or “is the garage open?”"
                    }))
                }
                @for message in &history {
                    @if !message.content.is_empty() {
                        p.said.person[message.role == Role::User] { (message.content) }
                    }
                    @for call in &message.tool_uses {
                        p.call { (caesar_gate::summary(&call.name, &call.input)) }
                    }
                }
            }
            form #say {
                input type="hidden" name="session" value=(session);
                @if let agents @ [_, _, ..] = &brain.agents().agents[..] {
                    select name="agent" aria-label="Agent" {
                        option value="" { "Any agent" }
                        @for agent in agents { option { (agent.name) } }
                    }
                }
                input name="text" aria-label="Your message" placeholder="Say something"
                    autocomplete="off" required autofocus;
                button.primary { "Send" }
            }
        }
    };
    Ok(Page::new("Chat", body))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct ChatForm {
    session: String,
    text: String,
    #[serde(default)]
    agent: String,
}

pub(in crate::http::dashboard) async fn send(
    State(brain): State<Brain>,
    Extension(owner): Extension<Caller>,
    Form(form): Form<ChatForm>,
) -> Result<Response, ApiError> {
    let messages = vec![Message::new(Role::User, form.text)];
    let turn = brain.stream(
        brain.admit(owner, Source::Dashboard)?,
        Chat { messages, session_id: Some(form.session), agent: Some(form.agent), ..Chat::default() },
    );
    stream::respond(turn, stream::SSE_CONTENT_TYPE, chat::render_event).await
}
