//! The latest episodes.

use axum::http::StatusCode;
use caesar_goals::{AttemptRecord, Episode, Goals};
use caesar_types::event::GoalOutcome;
use serde_json::json;

use super::prelude::*;

const LATEST: usize = 30;

pub(in crate::http::dashboard) async fn page(State(goals): State<Goals>) -> Result<Page, ApiError> {
    let folder = goals.episodes.clone();
    let episodes = tokio::task::spawn_blocking(move || folder.read().take(LATEST).collect::<Vec<_>>()).await;
    let episodes =
        episodes.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let live = html! {
        @for damage in episodes.iter().filter_map(|episode| episode.as_ref().err()) {
            p.banner.warn { "Skipped " (damage) }
        }
        section.card {
            @if episodes.is_empty() {
                (empty("No goals yet", html! {
                    "A goal is done only when the house shows it. Try "
                    code { "caesar run --goal \"light the hall\" --expect light.hall=on" }
                }))
            }
            @for episode in episodes.iter().flatten() { (item(episode)) }
        }
    };
    Ok(Page::new("Goals", html! {}).live(3, live))
}

fn item(Episode { plugin, outcome, attempts, fitness, about, .. }: &Episode) -> Markup {
    let outcome = match outcome {
        _ if about.unfinished => "unfinished",
        GoalOutcome::Complete => "complete",
        GoalOutcome::Fail => "fail",
    };
    html! {
        details.row {
            summary {
                (time(about.started_at)) span { (badge(outcome)) " " (badge(plugin)) } span.gist { (about.goal) }
            }
            p.text { (about.reason) }
            p.dim {
                (count(about.cost.tokens)) " tokens · " (format!("{:.1} s", about.cost.ms as f64 / 1e3))
                @for (name, value) in fitness { " · " (name) " " (format!("{value:.2}")) }
            }
            ol { @for attempt in attempts { li { (attempt_line(attempt)) } } }
        }
    }
}

fn attempt_line(AttemptRecord { decision_id, model, verdict, .. }: &AttemptRecord) -> Markup {
    html! {
        p {
            a href=(decision_link(decision_id)) { @if model.is_empty() { "No answer" } (model) } " "
            @if let Some(verdict) = verdict {
                (badge(json!(verdict.next_action).as_str().unwrap_or_default()))
                " " (verdict.feedback.as_deref().unwrap_or_default())
            }
        }
    }
}
