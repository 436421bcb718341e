//! Rows of the audit log in plain words: what happened, who asked, and why.

use caesar_net::excerpt;
use caesar_store::{AuditRow, Query, Reader, StoreError};
use caesar_types::event::{Attribution, CallEnded};
use caesar_types::{EntityOutcome, EntityReport, Event, EventType, Outcome, Source};
use maud::{Markup, html};

use super::components::{event_decision_url, time_from_database_text};
use super::display_names::DisplayNames;
use super::status_colour::StatusColour;

const MAX_NAMED_ENTITIES: usize = 3;

pub(super) const ACTIVITY_TYPES: [EventType; 15] = [
    EventType::ServiceCalled,
    EventType::ServiceDenied,
    EventType::ToolDenied,
    EventType::ToolOutcomeUnknown,
    EventType::ApprovalRequested,
    EventType::ChatCompleted,
    EventType::ChatFailed,
    EventType::RunFailed,
    EventType::RunTimedOut,
    EventType::RunInterrupted,
    EventType::RunMissed,
    EventType::MessageSent,
    EventType::MessageFailed,
    EventType::MessageAnswered,
    EventType::GoalEnded,
];

/// One entry for each row, in the same order.
pub(super) async fn activity_entries(
    reader: &Reader,
    names: &DisplayNames,
    rows: &[AuditRow],
) -> Result<Markup, StoreError> {
    let mut activity_entries = Vec::new();
    for row in rows {
        let event = row.event();
        let mut sentence =
            describe_event(names, &event).unwrap_or_else(|| format!("A row of type {}", row.event_type));
        if let Some(attribution) =
            event.attribution().filter(|_| event.transcript().is_none() && event.run_ended().is_none())
        {
            sentence += &describe_cause(reader, names, attribution).await?;
        }
        activity_entries.push(html! {
            a.entry id={ "row-" (row.id.0) } href=(event_decision_url(&event)) {
                span.dot.(StatusColour::from(&event)) {} span.grow { (sentence) } (time_from_database_text(&row.ts))
            }
        });
    }
    Ok(html! { @for entry in activity_entries { (entry) } })
}

fn describe_event(names: &DisplayNames, event: &Event) -> Option<String> {
    let action = || event.call().map(|call| names.call_describer.describe_call(&call.tool, &call.input));
    let error = || names.replace_entity_ids(&excerpt(event.error().unwrap_or_default()));
    Some(match event {
        Event::ServiceCalled(ended) if ended.outcome() == Outcome::Failed => {
            format!("{} failed ({})", action()?, error())
        }
        Event::ServiceCalled(ended) => {
            describe_service_outcome(names, ended).or_else(|| Some(format!("{} was sent", action()?)))?
        }
        Event::ServiceDenied(denied) => {
            let service = &denied.service;
            let resolved_input = serde_json::json!({
                "domain": service.domain, "service": service.service, "entity_id": service.target["entity_id"], "data": service.data,
            });
            format!("{} was refused", names.call_describer.describe_call(&denied.call.tool, &resolved_input))
        }
        Event::ToolDenied(_) => format!("{} was refused", action()?),
        Event::ToolOutcomeUnknown(_) => format!("{} may or may not have been done", action()?),
        Event::ApprovalRequested(_) => format!("{} was held for approval", action()?),
        Event::ChatCompleted(chat) | Event::ChatFailed(chat) => {
            let said = format!(
                "{} said “{}”",
                describe_requester(&chat.attribution),
                excerpt(chat.transcript.last_user_message().unwrap_or_default())
            );
            match &chat.reply {
                Some(reply) => format!("{said}, and was told “{}”", excerpt(reply)),
                None => format!("{said}, and got no answer ({})", error()),
            }
        }
        Event::MessageSent(message) => format!("A message reached {}", message.to),
        Event::MessageFailed(message) => format!("A message did not reach {} ({})", message.to, error()),
        Event::MessageAnswered(answer) => {
            format!("{} answered “{}” to a message", answer.answered_by, answer.answer)
        }
        Event::GoalEnded(goal) => {
            format!("The goal “{}” ended ({})", excerpt(&goal.started.goal), excerpt(&goal.reason))
        }
        _ => match &event.run_ended()?.trigger_id {
            id if id.is_one_time() => {
                format!("Something that was asked for earlier did not finish ({})", error())
            }
            id => format!("{} did not finish ({})", names.automation_name(id), error()),
        },
    })
}

/// "Kitchen Lights turned on". `None` if the call had no effect that could be seen.
fn describe_service_outcome(names: &DisplayNames, ended: &CallEnded) -> Option<String> {
    let mut entities = ended.service_report()?.entities;
    entities.retain(|entity| entity.outcome != EntityOutcome::Sent);
    entities.sort_by_key(|entity| !Outcome::from(entity.outcome).is_failure());
    let mut effects: Vec<_> = entities
        .iter()
        .take(MAX_NAMED_ENTITIES)
        .map(|entity| describe_entity_outcome(names, entity))
        .collect();
    if entities.len() > MAX_NAMED_ENTITIES {
        effects.push(format!("{} more", entities.len() - MAX_NAMED_ENTITIES));
    }
    if effects.is_empty() { None } else { Some(effects.join(" and ")) }
}

pub(super) fn describe_entity_outcome(
    names: &DisplayNames,
    EntityReport { entity_id, outcome, state, old_values, .. }: &EntityReport,
) -> String {
    let (name, shown_state) = (names.entity_name(entity_id), names.state_label(entity_id, state));
    match outcome {
        _ if matches!(entity_id.domain(), "scene" | "script" | "button")
            && !Outcome::from(*outcome).is_failure() =>
        {
            format!("{name} was run")
        }
        EntityOutcome::Changed if old_values.get("state").is_some_and(|old| old == state) => {
            format!("{name} was adjusted")
        }
        EntityOutcome::Changed | EntityOutcome::InProgress => names.describe_change(entity_id, state),
        EntityOutcome::AlreadyAsRequested => format!("{name} was already {shown_state}"),
        EntityOutcome::Started | EntityOutcome::Sent => format!("{name} was sent the command"),
        EntityOutcome::Unavailable => format!("{name} was unavailable"),
        EntityOutcome::Unsupported => format!("{name} cannot do that"),
        EntityOutcome::NotConfirmed => format!("{name} did not confirm, and is {shown_state}"),
    }
}

/// Who or what caused the row: ", by the automation Hall motion, because Hall Motion detected movement".
async fn describe_cause(
    reader: &Reader,
    names: &DisplayNames,
    attribution: &Attribution,
) -> Result<String, StoreError> {
    let Some(id) = attribution.decision_id.run().map(|run| run.trigger_id()) else {
        return Ok(format!(", asked by {}", describe_requester(attribution)));
    };
    if id.is_one_time() {
        return Ok(format!(
            ", as {} had asked earlier",
            attribution.caller.as_deref().unwrap_or("a trigger")
        ));
    }
    let query = Query {
        decision_id: Some(attribution.decision_id.clone()),
        ..Query::of_types(&[EventType::RunStarted], 1)
    };
    let cause_clause = match reader.rows(&query).await?.first().map(AuditRow::event) {
        Some(Event::RunStarted(run)) => {
            let first_string_field = |keys: &[&str]| keys.iter().find_map(|key| run.event.get(key)?.as_str());
            match first_string_field(&["entity_id"]).zip(first_string_field(&["to_state", "to"])) {
                Some((entity_id, state)) => format!(", because {}", names.describe_change(entity_id, state)),
                None => format!(", set off by {}", caesar_automation::describe_firing(&run.event)),
            }
        }
        _ => String::new(),
    };
    Ok(format!(", by the automation {}{cause_clause}", names.automation_name(&id)))
}

fn describe_requester(Attribution { caller, source, .. }: &Attribution) -> String {
    let via = match source {
        Some(Source::Notice) => return "CAESAR".into(),
        Some(Source::Plugin) => return "a plugin".into(),
        Some(Source::Mcp) => return "an MCP client".into(),
        Some(Source::Dashboard) => " on the dashboard",
        Some(Source::Telegram) => " on Telegram",
        Some(Source::App) => " in the app",
        Some(Source::Api) => " through the API",
        _ => "",
    };
    format!("{}{via}", caller.as_deref().unwrap_or("someone"))
}
