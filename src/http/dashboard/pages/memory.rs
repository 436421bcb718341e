//! Facts, conversations and episodes.

use caesar_gate::ToolError;
use caesar_memory::{Fact, Memory};
use serde::Deserialize;

use super::prelude::*;

const LATEST: u32 = 30;

pub(in crate::http::dashboard) async fn page(State(memory): State<Memory>) -> Result<Page, ApiError> {
    let (facts, threads, episodes) =
        (memory.facts().await?, memory.conversations(LATEST).await?, memory.episodes(LATEST).await?);
    let live = html! {
        section.card {
            h2 { "Facts" }
            @if facts.is_empty() {
                (empty("Nothing is known yet", html! {
                    "Say “remember that the dog is called Rex”, or add a fact here."
                }))
            }
            @for Fact { key, value, .. } in &facts {
                form.item.fact hx-post="/dashboard/facts" {
                    input type="hidden" name="key" value=(key);
                    span.mono { (key) }
                    input.grow name="value" value=(value) aria-label={ "The value of " (key) } required;
                    button { "Save" }
                    (action("facts/delete", key, "Delete", "quiet"))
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
                @if threads.is_empty() { (empty("None yet", html! { a href="/dashboard/chat" { "Begin one" } "." })) }
                @for thread in &threads {
                    a.news href=(link("chat", &[("session", &thread.id)])) {
                        span {
                            span.mono { (thread.id) }
                            span.dim { " · " (thread.turns) @if thread.turns == 1 { " turn" } @else { " turns" } }
                        }
                        (stamp(&thread.last_at))
                        span.gist { (caesar_net::excerpt(&thread.last_said)) }
                    }
                }
            }
            section.card {
                h2 { "Episodes" }
                @if episodes.is_empty() {
                    (empty("None yet", html! {
                        "With " code { "CAESAR_MEMORY__EPISODES__ENABLED=true" } ", each chat gets a short summary."
                    }))
                }
                @for episode in &episodes {
                    a.news href=(decision_link(episode.decision_id.as_deref().unwrap_or_default())) {
                        (stamp(&episode.at)) span.text { (episode.text) }
                    }
                }
            }
        }
    };
    Ok(Page::new("Memory", html! {}).live(None, live))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct Edit {
    key: String,
    value: String,
}

pub(in crate::http::dashboard) async fn set_fact(
    State(memory): State<Memory>,
    Form(Edit { key, value }): Form<Edit>,
) -> Result<Notice, ApiError> {
    let fact = memory.set_fact(Fact { key, value, confidence: None }).await.map_err(ToolError::from)?;
    Ok(Notice(format!("Saved {}.", fact.key)))
}

pub(in crate::http::dashboard) async fn delete_fact(
    State(memory): State<Memory>,
    Form(Subject { id }): Form<Subject>,
) -> Result<Notice, ApiError> {
    memory.delete_fact(&id).await.map_err(ToolError::from)?;
    Ok(Notice(format!("Deleted {id}.")))
}
