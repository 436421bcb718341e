//! One decision, from what was asked to what was answered.

use axum::http::StatusCode;
use caesar_brain::Step;
use caesar_store::Row;
use chrono::NaiveDateTime;
use serde::Deserialize;
use serde_json::Value;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(praetor): Shared,
    Query(Subject { id }): Query<Subject>,
) -> Result<Page, ApiError> {
    let reader = praetor.store.reader();
    let rows = reader.decision(&id).await?;
    let first =
        rows.first().ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "The log has no such decision."))?;
    let last = rows
        .iter()
        .map(Row::json)
        .rfind(|payload| payload["decision_id"] == id && payload.get("iterations").is_some())
        .unwrap_or_default();
    let (prompt, steps) =
        (caesar_brain::prompt_of(reader, &last).await?, Vec::<Step>::deserialize(&last["steps"]));
    let steps = steps.unwrap_or_default();

    let began = last["started_at"].as_str().unwrap_or(&first.ts);
    let since = |ts: &str| {
        let parse = |ts| NaiveDateTime::parse_from_str(ts, "%F %T%.f").unwrap_or_default();
        (parse(ts) - parse(began)).num_milliseconds().max(0).unsigned_abs()
    };
    let mut moments: Vec<_> = steps.iter().map(|step| (&*step.at, model_call(step))).collect();
    moments.extend(rows.iter().map(|row| (&*row.ts, event(row))));
    moments.sort_by_key(|&(ts, _)| ts);

    let tokens = |key: &str| count(last[key].as_u64().unwrap_or(0));
    let body = html! {
        p.dim { span.mono { (id) } " · " (stamp(began)) }
        div.tiles {
            (tile("Took", &duration(moments.last().map_or(0, |&(ts, _)| since(ts))), "to its last row"))
            (tile("Model calls", &steps.len().to_string(), last["model"].as_str().unwrap_or_default()))
            (tile("Tokens in", &tokens("input_tokens"), ""))
            (tile("Tokens out", &tokens("output_tokens"), ""))
        }
        section.card {
            ol.timeline {
                @if let Some(asked) = last["messages"].as_array().and_then(|all| all.last()?["content"].as_str()) {
                    li {
                        span.offset { "0 ms" }
                        div {
                            p {
                                (badge("asked"))
                                @if let Some(agent) = last["agent"].as_str() { span.dim { " of " (agent) } }
                            }
                            p.text { (asked) }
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
    let payload = row.json();
    let texts = [&payload["decision"]["reason"], &payload["reason"], &payload["error"], &payload["reply"]];
    html! {
        p {
            (event_badge(row, &payload))
            @if let Some(ms) = payload["ms"].as_u64() { span.dim { " " (duration(ms)) } }
        }
        @if let Some(tool) = payload["tool"].as_str() { p.call { (caesar_gate::summary(tool, &payload["input"])) } }
        @for text in texts.into_iter().filter_map(Value::as_str) { p.text { (text) } }
        @if let Some(result) = payload.get("result") { p.mono.dim { (caesar_net::excerpt(&result.to_string())) } }
        details { summary { "Row " (row.id.0) } (pretty(&payload)) }
    }
}
