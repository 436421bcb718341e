//! Facts, conversations and episodes.

use axum::http::StatusCode;
use caesar_gate::ToolError;
use caesar_memory::{ChatSummary, ConversationSummary, Fact, Memory};
use serde::Deserialize;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(memory): State<Memory>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let ((facts, fact_links), in_prompt) = (
        page_query.pager_for("facts").paginate(memory.facts().await?),
        memory.facts_that_fit_the_prompt().await?,
    );
    let pager = page_query.pager_for("conversations");
    let conversations =
        pager.paginate_fetched(memory.conversations(pager.offset(), pager.fetch_limit()).await?);
    let pager = page_query.pager_for("episodes");
    let episodes = pager.paginate_fetched(memory.episodes(pager.offset(), pager.fetch_limit()).await?);
    let content = html! {
        section #facts .card {
            h2 { "Facts" }
            form #new-fact .item.fact method="post" action="facts" {
                input type="hidden" name="was" value="";
                input name="key" placeholder="dog.name" aria-label="A new fact's key" autocapitalize="none" required;
                input.grow name="value" placeholder="Rex" aria-label="Its value" required;
                button.primary { "Add" }
            }
            @if facts.is_empty() {
                (empty_state("Nothing is known yet", html! { "Say “remember that the dog is called Rex”, or add a fact here." }))
            }
            @for fact in &facts { (fact_row(fact, in_prompt.contains(fact))) }
            (fact_links)
        }
        div.columns { (conversations_card(conversations)) (episodes_card(episodes)) }
    };
    Ok(Page::auto_refreshing("Memory", content))
}

fn fact_row(Fact { key, value, .. }: &Fact, is_in_prompt: bool) -> Markup {
    html! {
        div.item.fact id=(element_id(key)) {
            span {
                span.mono { (key) }
                @if !is_in_prompt { " " (badge(StatusColour::Warn, "no room in the prompt")) }
            }
            (ActionButton::new("facts", "Save", key, key).with_inputs(html! {
                input type="hidden" name="was" value=(value);
                input.grow name="value" value=(value) aria-label={ "The value of " (key) } required;
            }))
            (ActionButton::new("facts/delete", "Delete", key, key).quiet())
        }
    }
}

fn conversations_card((conversations, page_links): (Vec<ConversationSummary>, Markup)) -> Markup {
    html! {
        section #conversations .card {
            h2 { "Conversations" }
            @if conversations.is_empty() { (empty_state("None yet", html! { a href="chat" { "Begin one" } "." })) }
            @for ConversationSummary { id, turn_count: turns, last_turn_at: last_at, last_user_text } in &conversations {
                a.entry id=(element_id(("conversation", id))) href=(page_url("chat", &[("session", id)])) {
                    span.grow {
                        span.one-line { (caesar_net::excerpt(last_user_text)) }
                        span.mono.dim { (id) " · " (turns) @if *turns == 1 { " turn" } @else { " turns" } }
                    }
                    (time_from_database_text(last_at))
                }
            }
            (page_links)
        }
    }
}

fn episodes_card((episodes, page_links): (Vec<ChatSummary>, Markup)) -> Markup {
    html! {
        section #episodes .card {
            h2 { "Episodes" }
            @if episodes.is_empty() {
                (empty_state("None yet", html! { "With " code { "CAESAR_MEMORY__EPISODES__ENABLED=true" } ", each chat gets a short summary." }))
            }
            @for episode in &episodes {
                a.entry href=(decision_url(episode.decision_id.as_deref().unwrap_or_default())) {
                    span.grow { (episode.text) } (time_from_database_text(&episode.at))
                }
            }
            (page_links)
        }
    }
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct FactForm {
    #[serde(alias = "id")]
    key: String,
    value: String,
    /// The value that the form was drawn with, which is empty for a new fact.
    #[serde(rename = "was")]
    previous_value: Option<String>,
}

pub(in crate::http::dashboard) async fn set_fact(
    State(memory): State<Memory>,
    Form(FactForm { key, value, previous_value }): Form<FactForm>,
) -> Result<ActionFeedback, ApiError> {
    let (facts, key) = (memory.facts().await?, key.trim().to_owned());
    let same_key = facts.iter().find(|fact| fact.key == key);
    let conflict = match (
        same_key.or_else(|| facts.iter().find(|fact| fact.key.to_lowercase() == key.to_lowercase())),
        previous_value.as_deref(),
    ) {
        (Some(existing_fact), Some("")) => Some(format!(
            "there is a fact {} already, which is “{}”; edit that one",
            existing_fact.key, existing_fact.value
        )),
        (Some(existing_fact), Some(previous_value))
            if existing_fact.value.replace(['\r', '\n'], "") != previous_value.replace(['\r', '\n'], "") =>
        {
            Some(format!(
                "{} has been changed to “{}” meanwhile; save again to replace that",
                existing_fact.key, existing_fact.value
            ))
        }
        _ => None,
    };
    if let Some(conflict) = conflict {
        return Err(ApiError::new(StatusCode::CONFLICT, conflict));
    }
    let fact = memory.set_fact(Fact { key, value, confidence: None }).await.map_err(ToolError::from)?;
    Ok(ActionFeedback::good(format!("Saved {}.", fact.key)))
}

pub(in crate::http::dashboard) async fn delete_fact(
    State(memory): State<Memory>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    memory.delete_fact(&id).await.map_err(ToolError::from)?;
    Ok(ActionFeedback::good(format!("Deleted {id}.")))
}
