//! One decision, from what was asked to what was answered.

use axum::http::StatusCode;
use caesar_brain::stored_system_prompt;
use caesar_store::{AuditRow, Store};
use caesar_types::event::{Step, Transcript};
use caesar_types::{DecisionId, Event};
use chrono::NaiveDateTime;

use super::prelude::*;
use crate::row_summary::{call_summary, result_summary};

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    Query(IdParam { id }): Query<IdParam>,
) -> Result<Page, ApiError> {
    let reader = store.reader();
    let decision_id = DecisionId::from(&*id);
    let rows = reader.decision(&decision_id).await?;
    let first_row =
        rows.first().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The log has no such decision."))?;
    let final_event = rows
        .iter()
        .map(AuditRow::event)
        .rfind(|event| event.decision_id() == Some(&decision_id) && event.transcript().is_some());
    let transcript: Transcript =
        final_event.as_ref().and_then(Event::transcript).cloned().unwrap_or_default();
    let prompt = match &transcript.setup {
        Some(setup) => stored_system_prompt(reader, setup).await?,
        None => None,
    };
    let steps = transcript.steps.as_deref().unwrap_or_default();
    let started_at = match &final_event {
        Some(Event::ChatCompleted(chat) | Event::ChatFailed(chat)) => {
            chat.started_at.as_ref().unwrap_or(&first_row.ts)
        }
        _ => &first_row.ts,
    };
    let elapsed_ms = |ts: &str| {
        let parse = |ts| NaiveDateTime::parse_from_str(ts, "%F %T%.f").unwrap_or_default();
        (parse(ts) - parse(started_at)).num_milliseconds().max(0).unsigned_abs()
    };
    let mut timeline: Vec<_> = steps.iter().map(|step| (&*step.at, model_call_entry(step))).collect();
    timeline.extend(rows.iter().map(|row| (&*row.ts, row_entry(row))));
    timeline.sort_by_key(|&(ts, _)| ts);
    let total_ms = timeline.last().map_or(0, |&(ts, _)| elapsed_ms(ts));

    let body = html! {
        p.dim { span.mono { (id) } " · " (stored_time(started_at)) }
        div.tiles {
            (stat_tile("Took", &format_duration(total_ms), "to its last row"))
            (stat_tile("Model calls", &steps.len().to_string(), &transcript.model))
            (stat_tile("Tokens in", &with_commas(transcript.input_tokens), ""))
            (stat_tile("Tokens out", &with_commas(transcript.output_tokens), ""))
        }
        section.card {
            ol.timeline {
                @if let Some(asked) = transcript.messages.last() {
                    li {
                        span.offset { "0 ms" }
                        div {
                            p {
                                (badge("asked"))
                                @if let Some(agent) = &transcript.agent { span.dim { " of " (agent) } }
                            }
                            p.text { (asked.content) }
                            @if let Some(prompt) = prompt {
                                details { summary { "System prompt" } pre { (prompt) } }
                            }
                        }
                    }
                }
                @for (ts, entry) in timeline {
                    li { span.offset { (format_duration(elapsed_ms(ts))) } div { (entry) } }
                }
            }
        }
        p.dim { "To try it on another policy or model: " code { "caesar replay " (id) } }
    };
    Ok(Page::new("Decision", body))
}

fn format_duration(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
}

fn model_call_entry(Step { model, ms, usage, text, calls, .. }: &Step) -> Markup {
    html! {
        p {
            span.badge.accent { (model) }
            span.dim {
                " " (format_duration(*ms)) " · "
                (with_commas(usage.input_tokens)) " in, " (with_commas(usage.output_tokens)) " out"
            }
        }
        @if !text.is_empty() { p.text { (text) } }
        @for call in calls { p.call { (caesar_gate::summary(&call.name, &call.input)) } }
    }
}

fn row_entry(row: &AuditRow) -> Markup {
    let event = row.event();
    let ended = match &event {
        Event::ToolCalled(ended) | Event::ServiceCalled(ended) => Some(ended),
        Event::ToolOutcomeUnknown(unknown) => Some(&unknown.ended),
        _ => None,
    };
    let why_allowed = ended.and_then(|ended| ended.service.as_ref()).map(|service| &*service.verdict.reason);
    let reply_before_error = event.error().and(event.reply());
    html! {
        p {
            (event_badge(row, &event))
            @if let Some(ms) = ended.and_then(|ended| ended.ms) { span.dim { " " (format_duration(ms)) } }
        }
        @if let Some(call) = call_summary(&event) { p.call { (call) } }
        @for text in [why_allowed, result_summary(&event), reply_before_error].into_iter().flatten() {
            p.text { (text) }
        }
        @if let Some(output) = ended.and_then(|ended| ended.result.as_ref()) {
            p.mono.dim { (caesar_net::excerpt(&output.to_string())) }
        }
        details { summary { "Row " (row.id.0) } (pretty_json(&row.json())) }
    }
}
