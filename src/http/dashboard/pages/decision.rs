//! One decision, from what was asked to what was answered.

use axum::http::StatusCode;
use caesar_brain::prompt_of;
use caesar_store::{Row, Store};
use caesar_types::event::{Step, Transcript};
use caesar_types::{DecisionId, Event};
use chrono::NaiveDateTime;

use super::prelude::*;
use crate::row_summary::{call_summary, result};

pub(in crate::http::dashboard) async fn page(
    State(store): State<Store>,
    Query(Subject { id }): Query<Subject>,
) -> Result<Page, ApiError> {
    let reader = store.reader();
    let decision_id = DecisionId::from(&*id);
    let rows = reader.decision(&decision_id).await?;
    let first =
        rows.first().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The log has no such decision."))?;
    let last = rows
        .iter()
        .map(Row::event)
        .rfind(|event| event.decision_id() == Some(&decision_id) && event.transcript().is_some());
    let transcript: Transcript = last.as_ref().and_then(Event::transcript).cloned().unwrap_or_default();
    let prompt = match &transcript.setup {
        Some(setup) => prompt_of(reader, setup).await?,
        None => None,
    };
    let steps = transcript.steps.as_deref().unwrap_or_default();
    let began = match &last {
        Some(Event::ChatCompleted(chat) | Event::ChatFailed(chat)) => {
            chat.started_at.as_ref().unwrap_or(&first.ts)
        }
        _ => &first.ts,
    };
    let since = |ts: &str| {
        let parse = |ts| NaiveDateTime::parse_from_str(ts, "%F %T%.f").unwrap_or_default();
        (parse(ts) - parse(began)).num_milliseconds().max(0).unsigned_abs()
    };
    let mut moments: Vec<_> = steps.iter().map(|step| (&*step.at, model_call(step))).collect();
    moments.extend(rows.iter().map(|row| (&*row.ts, event(row))));
    moments.sort_by_key(|&(ts, _)| ts);

    let body = html! {
        p.dim { span.mono { (id) } " · " (stamp(began)) }
        div.tiles {
            (tile("Took", &duration(moments.last().map_or(0, |&(ts, _)| since(ts))), "to its last row"))
            (tile("Model calls", &steps.len().to_string(), &transcript.model))
            (tile("Tokens in", &count(transcript.input_tokens), ""))
            (tile("Tokens out", &count(transcript.output_tokens), ""))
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
                            @if let Some(prompt) = prompt { details { summary { "System prompt" } pre { (prompt) } } }
                        }
                    }
                }
                @for (ts, moment) in moments { li { span.offset { (duration(since(ts))) } div { (moment) } } }
            }
        }
        p.dim { "To try it on another policy or model: " code { "caesar replay " (id) } }
    };
    Ok(Page::new("Decision", body))
}

fn duration(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
}

fn model_call(Step { model, ms, usage, text, calls, .. }: &Step) -> Markup {
    html! {
        p {
            span.badge.accent { (model) }
            span.dim {
                " " (duration(*ms)) " · " (count(usage.input_tokens)) " in, " (count(usage.output_tokens)) " out"
            }
        }
        @if !text.is_empty() { p.text { (text) } }
        @for call in calls { p.call { (caesar_gate::summary(&call.name, &call.input)) } }
    }
}

fn event(row: &Row) -> Markup {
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
            @if let Some(ms) = ended.and_then(|ended| ended.ms) { span.dim { " " (duration(ms)) } }
        }
        @if let Some(call) = call_summary(&event) { p.call { (call) } }
        @for text in [why_allowed, result(&event), reply_before_error].into_iter().flatten() { p.text { (text) } }
        @if let Some(output) = ended.and_then(|ended| ended.result.as_ref()) {
            p.mono.dim { (caesar_net::excerpt(&output.to_string())) }
        }
        details { summary { "Row " (row.id.0) } (pretty(&row.json())) }
    }
}
