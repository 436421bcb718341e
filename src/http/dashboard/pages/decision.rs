//! One decision, from what was asked to what was answered.

use axum::http::StatusCode;
use caesar_brain::stored_system_prompt;
use caesar_store::{AuditRow, Store};
use caesar_types::event::{ModelCall, Transcript};
use caesar_types::{AuditId, DecisionId, Event};
use chrono::NaiveDateTime;

use super::prelude::*;
use crate::http::dashboard::activity::describe_entity_outcome;
use crate::row_summary::{call_summary, result_summary};

#[derive(serde::Deserialize)]
pub(in crate::http::dashboard) struct DecisionQuery {
    #[serde(default)]
    id: String,
    /// In place of `id`: any row of the decision.
    #[serde(rename = "row")]
    audit_id: Option<AuditId>,
}

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    State(names): State<DisplayNames>,
    Query(DecisionQuery { id, audit_id }): Query<DecisionQuery>,
) -> Result<Page, ApiError> {
    let (reader, mut decision_id) = (store.reader(), DecisionId::from(&*id));
    if let Some(audit_id) = audit_id {
        let after = Some(AuditId(audit_id.0.saturating_sub(1)));
        let found = reader.rows(&caesar_store::Query { after, limit: 1, ..Default::default() }).await?.pop();
        let event = found.filter(|found| found.id == audit_id).map(|found| found.event());
        decision_id = event.as_ref().and_then(Event::decision_id).cloned().unwrap_or(decision_id);
    }
    let id = decision_id.to_string();
    let rows = reader.decision_rows(&decision_id).await?;
    let first_row =
        rows.first().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The log has no such decision."))?;
    // A goal has a transcript for each attempt, and an automation one for each step that asks a model.
    let transcript_events: Vec<_> =
        rows.iter().map(AuditRow::event).filter(|event| event.transcript().is_some()).collect();
    let transcripts = || transcript_events.iter().filter_map(Event::transcript);
    let format_token_total = |count: fn(&Transcript) -> u64| format_thousands(transcripts().map(count).sum());
    let transcript = transcripts().next().cloned().unwrap_or_default();
    let prompt = match &transcript.setup {
        Some(setup) => stored_system_prompt(reader, setup).await?,
        None => None,
    };
    let model_calls: Vec<_> =
        transcripts().flat_map(|transcript| transcript.model_calls.iter().flatten()).collect();
    let started_at = match transcript_events.first() {
        Some(Event::ChatCompleted(chat) | Event::ChatFailed(chat)) => {
            chat.started_at.as_ref().unwrap_or(&first_row.ts)
        }
        _ => &first_row.ts,
    };
    let elapsed_ms = |ts: &str| {
        let parse = |ts| NaiveDateTime::parse_from_str(ts, "%F %T%.f").unwrap_or_default();
        (parse(ts) - parse(started_at)).num_milliseconds().max(0).unsigned_abs()
    };
    let mut timeline: Vec<_> = model_calls
        .iter()
        .map(|model_call| (&*model_call.requested_at, model_call_entry(&names, model_call)))
        .collect();
    timeline.extend(rows.iter().map(|row| (&*row.ts, row_entry(&names, row))));
    timeline.sort_by_key(|&(ts, _)| ts);
    let total_ms = timeline.last().map_or(0, |&(ts, _)| elapsed_ms(ts));

    let body = html! {
        p.dim { span.mono { (id) } " · " (time_from_database_text(started_at)) }
        div.tiles {
            (stat_tile("Took", &format_duration(total_ms), "to its last row"))
            (stat_tile("Model calls", &model_calls.len().to_string(), &transcript.model))
            (stat_tile("Tokens in", &format_token_total(|transcript| transcript.input_tokens), ""))
            (stat_tile("Tokens out", &format_token_total(|transcript| transcript.output_tokens), ""))
        }
        section.card {
            ol.timeline {
                @if let Some(user_message) = transcript.messages.last() {
                    li {
                        span.offset { "0 ms" }
                        div {
                            p {
                                (badge(StatusColour::Plain, "asked"))
                                @if let Some(agent) = &transcript.agent { span.dim { " of " (agent) } }
                            }
                            p.text { (user_message.content) }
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
    Ok(Page::static_content("Decision", body))
}

fn format_duration(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
}

fn model_call_entry(
    names: &DisplayNames,
    ModelCall { model, duration_ms: ms, usage, text, tool_calls: calls, .. }: &ModelCall,
) -> Markup {
    html! {
        p {
            span.badge.accent { (model) }
            span.dim {
                " " (format_duration(*ms)) " · "
                (format_thousands(usage.input_tokens)) " in, " (format_thousands(usage.output_tokens)) " out"
            }
        }
        @if !text.is_empty() { p.text { (text) } }
        @for call in calls { p.call { (names.replace_entity_ids(&caesar_gate::one_line_summary(&call.name, &call.input))) } }
    }
}

fn row_entry(names: &DisplayNames, row: &AuditRow) -> Markup {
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
            (badge(&event, &row.event_type))
            @if let Some(ms) = ended.and_then(|ended| ended.duration_ms) { span.dim { " " (format_duration(ms)) } }
        }
        @if let Some(call) = call_summary(&event) { p.call { (names.replace_entity_ids(&call)) } }
        @for text in [why_allowed, result_summary(&event), reply_before_error].into_iter().flatten() {
            p.text { (text) }
        }
        @if let Some(report) = ended.and_then(|ended| ended.service_report()) {
            @for entity in &report.entities { p { (describe_entity_outcome(names, entity)) "." } }
        } @else if let Some(output) = ended.and_then(|ended| ended.result.as_ref()) {
            p.mono.dim { (caesar_net::excerpt(&output.to_string())) }
        }
        details { summary { "Row " (row.id.0) } pre { (format!("{:#}", row.json())) } }
    }
}
