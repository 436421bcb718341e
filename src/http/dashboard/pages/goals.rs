//! The latest episodes.

use caesar_goals::{AttemptRecord, Episode, Goals};
use caesar_types::event::GoalOutcome;
use serde_json::json;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(State(goals): State<Goals>, page_query: PageQuery) -> Page {
    let (episodes, page_links) = caesar_home::run_blocking(move || {
        page_query.pager_for("page").paginate(goals.episode_store.read_all())
    })
    .await;
    let content = html! {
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
            (page_links)
        }
    };
    Page::auto_refreshing("Goals", content)
}

fn episode_row(
    Episode { goal_id, environment_name, outcome, attempts, fitness, details, .. }: &Episode,
) -> Markup {
    let outcome = match outcome {
        _ if details.unfinished => badge(StatusColour::Warn, "unfinished"),
        GoalOutcome::Complete => badge(StatusColour::Good, "complete"),
        GoalOutcome::Fail => badge(StatusColour::Bad, "fail"),
    };
    html! {
        details.row id=(element_id(goal_id)) {
            summary {
                (time(details.started_at))
                span { (outcome) " " (badge(StatusColour::Plain, environment_name)) }
                span.one-line { (details.goal) }
            }
            p.text { (details.reason) }
            p.dim {
                (format_thousands(details.cost.tokens)) " tokens · "
                (format!("{:.1} s", details.cost.duration_ms as f64 / 1e3))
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
                (badge(StatusColour::Plain, json!(assessment.next_action).as_str().unwrap_or_default()))
                " " (assessment.feedback.as_deref().unwrap_or_default())
            }
        }
    }
}
