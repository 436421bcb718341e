//! Markup components that several pages use.

use caesar_store::AuditRow;
use caesar_types::{Event, Outcome};
use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::row_summary::row_summary;

/// A row's payload is cut to this length in lists. The decision's page shows all of it.
const MAX_DETAIL_CHARS: usize = 3000;

/// For a list with nothing in it: what to do next.
pub(super) fn empty_state(title: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

/// A status word, coloured by [`color_class`].
pub(super) fn badge(word: &str) -> Markup {
    html! { span.badge.(color_class(word)) { (word) } }
}

pub(super) fn color_class(word: &str) -> &'static str {
    match word.rsplit('.').next().unwrap_or_default() {
        "running" | "armed" | "completed" | "complete" | "approved" | "succeeded" | "allowed" | "on"
        | "called" => "good",
        "starting" | "waiting" | "restarting" | "restarted" | "requested" | "needs approval" | "expired"
        | "missed" | "suppressed" | "outcome_unknown" | "unavailable" | "retry" | "delegate" => "warn",
        "parked" | "quarantined" | "denied" | "failed" | "fail" | "error" | "timeout" | "interrupted"
        | "rejected" | "unauthorized" => "bad",
        _ => "plain",
    }
}

/// A `<time>` element, which `app.js` converts to the browser's time zone.
pub(super) fn time(at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339_opts(SecondsFormat::Secs, true)) { (at.format("%F %T UTC")) } }
}

/// Like [`time`], for a timestamp in the database's text format.
pub(super) fn stored_time(text: &str) -> Markup {
    match NaiveDateTime::parse_from_str(text, "%F %T%.f") {
        Ok(at) => time(at.and_utc()),
        Err(_) => html! { (text) },
    }
}

pub(super) fn page_url(page: &str, query: &[(&str, &str)]) -> String {
    let non_empty = query.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "/dashboard/{page}?{}",
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(non_empty).finish()
    )
}

pub(super) fn decision_url(decision_id: &str) -> String {
    page_url("decision", &[("id", decision_id)])
}

pub(super) fn decision_url_of(event: &Event) -> String {
    decision_url(&event.decision_id().map(ToString::to_string).unwrap_or_default())
}

/// A button that posts `target_id` as `id`. Its stable HTML id keeps the focus on it across a refresh.
pub(super) fn action_button(route: &str, target_id: &str, label: &str, class: &str) -> Markup {
    let id = format!("{}-{}", label.replace(' ', "-"), data_encoding::HEXLOWER.encode(target_id.as_bytes()));
    html! {
        button id=(id) class=(class)
            type="button" hx-post={ "/dashboard/" (route) } hx-vals=(json!({"id": target_id}))
            aria-label={ (label) " " (target_id) } { (label) }
    }
}

/// The form that an [`action_button`] posts, or a page's query.
#[derive(serde::Deserialize)]
pub(super) struct IdParam {
    pub(super) id: String,
}

pub(super) fn pretty_json(value: &Value) -> Markup {
    html! { pre { (format!("{value:#}")) } }
}

/// A number with thousands separators.
pub(super) fn with_commas(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn stat_tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span.dim { (label) } strong { (value) } span.dim { (note) } } }
}

/// A row of the log, which opens to show its payload.
pub(super) fn log_row(row: &AuditRow) -> Markup {
    let (event, payload) = (row.event(), row.json());
    html! {
        details.row id={ "row-" (row.id.0) } {
            summary {
                (stored_time(&row.ts)) span { (event_badge(row, &event)) } span.gist { (row_summary(&event)) }
            }
            @if event.decision_id().is_some() {
                p { a href=(decision_url_of(&event)) { "The whole decision" } }
            }
            pre { (format!("{:.MAX_DETAIL_CHARS$}", format!("{payload:#}"))) }
        }
    }
}

pub(super) fn event_badge(row: &AuditRow, event: &Event) -> Markup {
    let color_class = match event.outcome() {
        Some(Outcome::Done | Outcome::Sent) => "good",
        Some(Outcome::AwaitsApproval | Outcome::NotConfirmed | Outcome::Unknown) => "warn",
        Some(Outcome::Denied | Outcome::Failed) => "bad",
        None if event.error().is_some()
            && !matches!(event, Event::ActorRestarted(_) | Event::RunMissed(_)) =>
        {
            "bad"
        }
        None => color_class(&row.event_type),
    };
    html! { span.badge.(color_class) { (row.event_type) } }
}
