//! A conversation, new or continued.

use std::time::Duration;

use axum::http::StatusCode;
use caesar_brain::{Brain, Chat};
use caesar_gate::Caller;
use caesar_memory::Memory;
use caesar_types::{Message, Role, Source};
use serde::Deserialize;

use super::prelude::*;
use crate::http::dashboard::markdown::markdown;
use crate::http::dashboard::state::DashboardState;
use crate::http::dashboard::unstored_chat_turns::UnstoredTurn;

const CONVERSATION_ID_PREFIX: &str = "web-";
const REFRESH_WHILE_ANSWERING: Duration = Duration::from_millis(200);
/// A conversation this long may have earlier turns that are not loaded.
const LONG_CONVERSATION_TURNS: usize = 30;

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct SessionQuery {
    /// The conversation's id. If it is empty, a new one; if it is absent, the dashboard's latest.
    session: Option<String>,
}

pub(in crate::http::dashboard) async fn page(
    State(memory): State<Memory>,
    State(brain): State<Brain>,
    State(names): State<DisplayNames>,
    Extension(dashboard): Extension<DashboardState>,
    Query(SessionQuery { session }): Query<SessionQuery>,
) -> Result<Page, ApiError> {
    let new_conversation_id =
        || format!("{CONVERSATION_ID_PREFIX}{:.12}", uuid::Uuid::new_v4().simple().to_string());
    let conversation_id = match session.or_else(|| dashboard.unstored_chat_turns.latest_conversation_id()) {
        Some(id) if id.is_empty() => new_conversation_id(),
        Some(id) => id,
        None => {
            memory.latest_conversation_id(CONVERSATION_ID_PREFIX).await?.unwrap_or_else(new_conversation_id)
        }
    };
    let unstored = dashboard.unstored_chat_turns.get(&conversation_id);
    let (stored, is_answering) = match &unstored {
        Some(UnstoredTurn::Running { stored_turns, .. }) => (stored_turns.clone(), true),
        _ => (memory.conversation_turns(&conversation_id).await?.into(), false),
    };
    let content = html! {
        section.card.chat {
            h2 { span.mono { (conversation_id) } a href="chat?session=" { "New conversation" } }
            div #scroller tabindex="0" role="log" aria-label="The conversation" aria-busy=(is_answering) {
                div #messages {
                    @if stored.is_empty() && unstored.is_none() {
                        (empty_state("Ask, or tell it what to do", html! { "Try “turn on the kitchen lights” or “is the garage open?”" }))
                    }
                    @if stored.len() >= LONG_CONVERSATION_TURNS {
                        p {
                            a href=(page_url("activity", &[("word", &conversation_id)])) {
                                "Every turn, in the activity"
                            }
                        }
                    }
                    @for (audit_id, messages) in stored.iter() {
                        div.turn id={ "turn-" (audit_id.0) } {
                            (turn(&names, messages))
                            a.why href=(page_url("decision", &[("row", &audit_id.0.to_string())])) { "why" }
                        }
                    }
                    @match &unstored {
                        Some(UnstoredTurn::Running { messages, .. }) => div.turn { (turn(&names, messages)) },
                        Some(UnstoredTurn::Failed { user_text, error }) => div.turn { p.said.person { (user_text) } p.said.bad { (as_sentence(error)) } },
                        None => {}
                    }
                }
            }
            (message_form(&brain, &conversation_id))
        }
    };
    let page = Page::auto_refreshing("Chat", content)
        .refreshed_from(page_url("chat", &[("session", &conversation_id)]));
    Ok(if is_answering { page.refreshed_every(REFRESH_WHILE_ANSWERING) } else { page })
}

fn turn(names: &DisplayNames, messages: &[Message]) -> Markup {
    html! {
        @for message in messages {
            @match message.role {
                _ if message.content.is_empty() => {}
                Role::User => p.said.person { (message.content) },
                _ => div.said { (markdown(&message.content)) },
            }
            @for call in &message.tool_uses { p.call { (names.replace_entity_ids(&caesar_gate::one_line_summary(&call.name, &call.input))) } }
            @for result in message.tool_results.iter().filter(|result| result.is_error) {
                p.call.bad { (as_sentence(&names.replace_entity_ids(result.content.trim_start_matches("error: ")))) }
            }
        }
    }
}

fn message_form(brain: &Brain, conversation_id: &str) -> Markup {
    html! {
        form #say method="post" action="chat" {
            input type="hidden" name="session" value=(conversation_id);
            @if let agents @ [_, _, ..] = &brain.agents().agents[..] {
                select name="agent" aria-label="Agent" data-kept {
                    option value="" { "Any agent" }
                    @for agent in agents { option { (agent.name) } }
                }
            }
            input name="text" aria-label="Your message" placeholder="Say something" autocomplete="off" required autofocus;
            button.primary { "Send" }
        }
    }
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct ChatForm {
    /// The conversation's id.
    session: String,
    text: String,
    #[serde(default)]
    agent: String,
}

pub(in crate::http::dashboard) async fn send(
    State(brain): State<Brain>,
    State(memory): State<Memory>,
    Extension(dashboard): Extension<DashboardState>,
    Extension(owner): Extension<Caller>,
    Form(ChatForm { session, text, agent }): Form<ChatForm>,
) -> Result<ActionFeedback, ApiError> {
    let (stored_turns, messages) =
        (memory.conversation_turns(&session).await?, vec![Message::new(Role::User, &text)]);
    let chat = Chat { messages, session_id: Some(session.clone()), agent: Some(agent), ..Chat::default() };
    if dashboard.unstored_chat_turns.try_start(
        session,
        stored_turns,
        text,
        brain.stream(brain.admit(owner, Source::Dashboard)?, chat),
    ) {
        Ok(ActionFeedback::good(""))
    } else {
        Err(ApiError::new(StatusCode::CONFLICT, "wait for the reply, then send that again"))
    }
}
