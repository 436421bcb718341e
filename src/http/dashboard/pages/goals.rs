//! The latest episodes.

use axum::http::StatusCode;
use caesar_goals::{AttemptRecord, Episode, Goals};
use caesar_types::event::GoalOutcome;
use serde_json::json;

use super::prelude::*;

const MAX_SHOWN: usize = 30;

pub(in crate::http::dashboard) async fn page(State(goals): State<Goals>) -> Result<Page, ApiError> {
    let episode_store = goals.episodes.clone();
    let episodes =
        tokio::task::spawn_blocking(move || episode_store.read_all().take(MAX_SHOWN).collect::<Vec<_>>())
            .await;
    let episodes =
        episodes.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let live = html! {
        @for error in episodes.iter().filter_map(|episode| episode.as_ref().err()) {
            p.banner.warn { "Skipped " (error) }
        }
        section.card {
            @if episodes.is_empty() {
                (empty_state("No goals yet", html! {
                    "A goal is done only when the house shows it. Try "
                    code { "caesar run --goal \"light the hall\" --expect light.hall=on" }
                }))
            }
            @for episode in episodes.iter().flatten() { (episode_row(episode)) }
        }
    };
    Ok(Page::new("Goals", html! {}).with_live_content(3, live))
}

fn episode_row(Episode { plugin, outcome, attempts, fitness, details, .. }: &Episode) -> Markup {
    let outcome = match outcome {
        _ if details.unfinished => "unfinished",
        GoalOutcome::Complete => "complete",
        GoalOutcome::Fail => "fail",
    };
    html! {
        details.row {
            summary {
                (time(details.started_at)) span { (badge(outcome)) " " (badge(plugin)) }
                span.gist { (details.goal) }
            }
            p.text { (details.reason) }
            p.dim {
                (with_commas(details.cost.tokens)) " tokens · "
                (format!("{:.1} s", details.cost.ms as f64 / 1e3))
                @for (name, value) in fitness { " · " (name) " " (format!("{value:.2}")) }
            }
            ol { @for attempt in attempts { li { (attempt_line(attempt)) } } }
        }
    }
}

fn attempt_line(AttemptRecord { decision_id, model, assessment, .. }: &AttemptRecord) -> Markup {
    html! {
        p {
            a href=(decision_url(decision_id)) { @if model.is_empty() { "No answer" } (model) } " "
            @if let Some(assessment) = assessment {
                (badge(json!(assessment.next_action).as_str().unwrap_or_default()))
                " " (assessment.feedback.as_deref().unwrap_or_default())
            }
        }
    }
}
