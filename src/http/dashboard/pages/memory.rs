//! Facts, conversations and episodes.

use caesar_gate::ToolError;
use caesar_memory::{Fact, Memory};
use serde::Deserialize;

use super::prelude::*;

const MAX_SHOWN: u32 = 30;

pub(in crate::http::dashboard) async fn page(State(memory): State<Memory>) -> Result<Page, ApiError> {
    let (facts, conversations, episodes) =
        (memory.facts().await?, memory.conversations(MAX_SHOWN).await?, memory.episodes(MAX_SHOWN).await?);
    let live = html! {
        section.card {
            h2 { "Facts" }
            @if facts.is_empty() {
                (empty_state("Nothing is known yet", html! {
                    "Say “remember that the dog is called Rex”, or add a fact here."
                }))
            }
            @for Fact { key, value, .. } in &facts {
                form.item.fact hx-post="/dashboard/facts" {
                    input type="hidden" name="key" value=(key);
                    span.mono { (key) }
                    input.grow name="value" value=(value) aria-label={ "The value of " (key) } required;
                    button { "Save" }
                    (action_button("facts/delete", key, "Delete", "quiet"))
                }
            }
            form.item.fact hx-post="/dashboard/facts" {
                input name="key" placeholder="dog.name" aria-label="A new fact's key" required;
                input.grow name="value" placeholder="Rex" aria-label="Its value" required;
                button.primary { "Add" }
            }
        }
        div.columns {
            section.card {
                h2 { "Conversations" }
                @if conversations.is_empty() {
                    (empty_state("None yet", html! { a href="/dashboard/chat" { "Begin one" } "." }))
                }
                @for conversation in &conversations {
                    a.news href=(page_url("chat", &[("session", &conversation.id)])) {
                        span {
                            span.mono { (conversation.id) }
                            span.dim {
                                " · " (conversation.turns)
                                @if conversation.turns == 1 { " turn" } @else { " turns" }
                            }
                        }
                        (stored_time(&conversation.last_at))
                        span.gist { (caesar_net::excerpt(&conversation.last_user_text)) }
                    }
                }
            }
            section.card {
                h2 { "Episodes" }
                @if episodes.is_empty() {
                    (empty_state("None yet", html! {
                        "With " code { "CAESAR_MEMORY__EPISODES__ENABLED=true" }
                        ", each chat gets a short summary."
                    }))
                }
                @for episode in &episodes {
                    a.news href=(decision_url(episode.decision_id.as_deref().unwrap_or_default())) {
                        (stored_time(&episode.at)) span.text { (episode.text) }
                    }
                }
            }
        }
    };
    Ok(Page::new("Memory", html! {}).with_live_content(None, live))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct FactForm {
    key: String,
    value: String,
}

pub(in crate::http::dashboard) async fn set_fact(
    State(memory): State<Memory>,
    Form(FactForm { key, value }): Form<FactForm>,
) -> Result<ActionNotice, ApiError> {
    let fact = memory.set_fact(Fact { key, value, confidence: None }).await.map_err(ToolError::from)?;
    Ok(ActionNotice(format!("Saved {}.", fact.key)))
}

pub(in crate::http::dashboard) async fn delete_fact(
    State(memory): State<Memory>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    memory.delete_fact(&id).await.map_err(ToolError::from)?;
    Ok(ActionNotice(format!("Deleted {id}.")))
}
