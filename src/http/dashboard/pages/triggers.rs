//! The automations and the triggers, with the last and the next run of each.

use caesar_automation::AutomationSummary;
use caesar_config::triggers::Trigger;
use caesar_store::{AuditRow, Store};
use caesar_triggers::{Automations, Triggers};
use chrono::{DateTime, Utc};
use serde_json::json;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(triggers): State<Triggers>,
    State(automations): State<Automations>,
    State(store): State<Store>,
) -> Result<Page, ApiError> {
    let (trigger_file, reader) = (triggers.in_force(), store.reader());
    let (last_runs, one_time) = (reader.last_runs().await?, reader.one_time_runs().await?);
    let mut automations = automations.list().await?;
    automations
        .retain(|automation| trigger_file.triggers.iter().all(|trigger| *trigger.id != *automation.id));
    let live = html! {
        @for rejection in &trigger_file.rejected { p.banner.bad { (rejection.error) } }
        section.card {
            @if trigger_file.triggers.is_empty() && automations.is_empty() {
                (empty_state("No triggers", html! {
                    "Add an automation to " code { "automations.yaml" } ". It is in force a second after \
                     you save."
                }))
            }
            @for automation in &automations { (automation_row(automation, last_runs.get(&*automation.id))) }
            @for trigger in &trigger_file.triggers { (trigger_row(trigger, last_runs.get(&*trigger.id))) }
        }
        @if !one_time.is_empty() {
            section.card {
                h2 { "Asked for later" }
                @for run in one_time {
                    div.item { p.grow { (run.job.summary()) } (time(run.due_at)) }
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
            (next_and_last(trigger.next_after(Utc::now()), last_run))
            (action_button("triggers", &trigger.id, "Fire now", ""))
        }
    }
}

fn automation_row(automation: &AutomationSummary, last_run: Option<&AuditRow>) -> Markup {
    html! {
        div.item {
            div.grow {
                p {
                    strong { (automation.alias.as_deref().unwrap_or(&automation.id)) }
                    " " (badge(automation.state.name()))
                    @if automation.runs > 0 { span.dim { " " (automation.runs) " in progress" } }
                }
                p.mono.dim { (automation.error.as_deref().unwrap_or(&automation.id)) }
            }
            (next_and_last(automation.next_fire_at, last_run))
            (action_button("automations", &automation.id, "Run now", ""))
        }
    }
}

fn next_and_last(next: Option<DateTime<Utc>>, last_run: Option<&AuditRow>) -> Markup {
    html! {
        div.runs {
            @if let Some(next) = next { p { span.dim { "Next " } (time(next)) } }
            @match last_run {
                Some(row) => p {
                    span.dim { "Last " }
                    a href=(decision_url_of(&row.event())) { (stored_time(&row.ts)) }
                    " " (badge(row.event_type.trim_start_matches("trigger.")))
                },
                None => p.dim { "Has not run yet" },
            }
        }
    }
}

pub(in crate::http::dashboard) async fn run_automation(
    State(automations): State<Automations>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    automations.run(id.as_str().into()).await?;
    Ok(ActionNotice(format!("Queued a run of {id}.")))
}

pub(in crate::http::dashboard) async fn fire(
    State(triggers): State<Triggers>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    triggers.fire(&id.as_str().into(), json!({})).await?;
    Ok(ActionNotice(format!("Queued a run of {id}.")))
}
