//! The entries of `triggers.yaml`, and what was asked for later.

use std::collections::HashMap;

use axum::http::StatusCode;
use caesar_config::triggers::Trigger;
use caesar_store::{AuditRow, Store};
use caesar_triggers::{Automations, Triggers};
use caesar_types::TriggerId;
use chrono::Utc;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(triggers): State<Triggers>,
    State(automations): State<Automations>,
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let (trigger_file, reader) = (triggers.in_force(), store.reader());
    let (last_final_rows, queued_counts) = (reader.last_final_rows().await?, reader.queued_counts().await?);
    let running_counts: HashMap<_, _> = automations
        .list()
        .await?
        .into_iter()
        .map(|automation| (automation.id, automation.active_run_count))
        .collect();
    let (listed, page_links) = page_query.pager_for("page").paginate(&trigger_file.triggers);
    let (one_time, one_time_links) = page_query.pager_for("later").paginate(reader.one_time_runs().await?);
    let content = html! {
        section #list .card {
            @if listed.is_empty() {
                (empty_state("No triggers", html! {
                    "A prompt on a schedule or a webhook goes in " code { "triggers.yaml" } ". For more, write an "
                    a href="automations" { "automation" } "."
                }))
            }
            @for trigger in listed {
                @let counts = [(running_counts.get(&trigger.id).copied(), "running"), (queued_counts.get(&*trigger.id).map(|&count| count as usize), "queued")];
                (trigger_row(trigger, counts, last_final_rows.get(&*trigger.id)))
            }
            (page_links)
        }
        @if !one_time.is_empty() {
            section #later .card {
                h2 { "Timers, and what was asked for later" }
                @for run in one_time {
                    @let summary = names.replace_entity_ids(&run.job.summary());
                    div.item id=(element_id(&run.trigger_id)) {
                        p.grow { (summary) }
                        @if caesar_brain::is_paused_timer(&run) { (badge(StatusColour::Plain, "paused")) }
                        @else { (time(run.due_at)) }
                        (ActionButton::new("triggers/cancel", "Cancel", &run.trigger_id, &summary))
                    }
                }
                (one_time_links)
            }
        }
    };
    Ok(Page::auto_refreshing("Triggers", content))
}

fn trigger_row(trigger: &Trigger, counts: [(Option<usize>, &str); 2], last_run: Option<&AuditRow>) -> Markup {
    let fire = ActionButton::new("triggers", "Fire now", &trigger.id, &trigger.id);
    html! {
        div.item id=(element_id(&trigger.id)) {
            div.grow {
                p {
                    a.title href=(page_url("automation", &[("id", &trigger.id)])) { (trigger.id) } " " (badge(StatusColour::Plain, trigger.source.kind()))
                    @if !trigger.enabled { " " (badge(StatusColour::Plain, "off")) }
                    @for (count, label) in counts {
                        @if let Some(count @ 1..) = count { " " (badge(StatusColour::Warn, format!("{count} {label}"))) }
                    }
                }
                p.mono.dim { (trigger.describe_source()) }
            }
            (next_and_last_run(trigger.next_after(Utc::now()), last_run))
            (fire.with_inputs(html! {
                input.mono name="event" placeholder="{} as its event" aria-label={ "An event for " (trigger.id) ", as JSON" }
                    autocapitalize="none" spellcheck="false";
            }))
        }
    }
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct FireForm {
    id: TriggerId,
    /// A JSON object, or nothing.
    #[serde(default)]
    event: String,
}

pub(in crate::http::dashboard) async fn fire(
    State(triggers): State<Triggers>,
    Form(FireForm { id, event }): Form<FireForm>,
) -> Result<ActionFeedback, ApiError> {
    let event: Map<String, Value> = serde_json::from_str(if event.trim().is_empty() { "{}" } else { &event })
        .map_err(|error| {
            ApiError::invalid(format!(
                "the event must be a JSON object, such as {{\"door\": \"front\"}}: {error}"
            ))
        })?;
    triggers.fire(&id, event.into()).await?;
    Ok(ActionFeedback::good(format!("Queued a run of {id}.")))
}

pub(in crate::http::dashboard) async fn cancel_one_time_run(
    State(store): State<Store>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionFeedback, ApiError> {
    let run = store.reader().one_time_runs().await?.into_iter().find(|run| *run.trigger_id == *id);
    match store.write(run.map(|run| run.cancel())).await? {
        Some(true) => Ok(ActionFeedback::good("Cancelled.")),
        _ => Err(ApiError::new(StatusCode::CONFLICT, "that has already run, or been cancelled")),
    }
}
