//! The triggers, with the last and the next run of each.

use caesar_config::triggers::Trigger;
use caesar_store::{AuditRow, Store};
use caesar_triggers::Triggers;
use chrono::Utc;
use serde_json::json;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(triggers): State<Triggers>,
    State(store): State<Store>,
) -> Result<Page, ApiError> {
    let (trigger_file, reader) = (triggers.in_force(), store.reader());
    let (last_runs, one_time) = (reader.last_runs().await?, reader.one_time_runs().await?);
    let live = html! {
        @for rejection in &trigger_file.rejected { p.banner.bad { (rejection.error) } }
        section.card {
            @if trigger_file.triggers.is_empty() {
                (empty_state("No triggers", html! {
                    "Add one to " code { "triggers.yaml" } ". It is in force a second after you save."
                }))
            }
            @for trigger in &trigger_file.triggers { (trigger_row(trigger, last_runs.get(&*trigger.id))) }
        }
        @if !one_time.is_empty() {
            section.card {
                h2 { "Asked for later" }
                @for run in one_time {
                    div.item { p.grow { (run.job.prompt.unwrap_or_default()) } (time(run.due_at)) }
                }
            }
        }
    };
    Ok(Page::new("Triggers", html! {}).with_live_content(2, live))
}

fn trigger_row(trigger: &Trigger, last_run: Option<&AuditRow>) -> Markup {
    html! {
        div.item {
            div.grow {
                p {
                    strong { (trigger.id) } " " (badge(trigger.source.kind()))
                    @if !trigger.enabled { " " (badge("off")) }
                }
                p.mono.dim { (trigger.describe_source()) }
            }
            div.runs {
                @if let Some(next) = trigger.next_after(Utc::now()) {
                    p { span.dim { "Next " } (time(next)) }
                }
                @match last_run {
                    Some(row) => p {
                        span.dim { "Last " }
                        a href=(decision_url_of(&row.event())) {
                            (stored_time(&row.ts))
                        }
                        " " (badge(row.event_type.trim_start_matches("trigger.")))
                    },
                    None => p.dim { "Has not run yet" },
                }
            }
            (action_button("triggers", &trigger.id, "Fire now", ""))
        }
    }
}

pub(in crate::http::dashboard) async fn fire(
    State(triggers): State<Triggers>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    triggers.fire(&id.as_str().into(), json!({})).await?;
    Ok(ActionNotice(format!("Queued a run of {id}.")))
}
