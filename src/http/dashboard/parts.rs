//! Pieces that several pages use.

use caesar_store::Row;
use caesar_types::{Event, Outcome};
use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::row_summary::row_summary;

/// More than anyone reads in a list. The decision's own page has the rest.
const MAX_DETAIL_CHARS: usize = 3000;

/// For a list with nothing in it: what to do next.
pub(super) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

/// A word in the colour of what it means.
pub(super) fn badge(word: &str) -> Markup {
    html! { span.badge.(color_class(word)) { (word) } }
}

pub(super) fn color_class(word: &str) -> &'static str {
    match word.rsplit('.').next().unwrap_or_default() {
        "running" | "completed" | "complete" | "approved" | "succeeded" | "allowed" | "on" | "called" => {
            "good"
        }
        "starting" | "waiting" | "restarting" | "restarted" | "requested" | "needs approval" | "expired"
        | "missed" | "suppressed" | "outcome_unknown" | "unavailable" | "retry" | "delegate" => "warn",
        "parked" | "quarantined" | "denied" | "failed" | "fail" | "error" | "timeout" | "interrupted"
        | "rejected" | "unauthorized" => "bad",
        _ => "plain",
    }
}

/// The browser puts it in the reader's own zone.
pub(super) fn time(at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339_opts(SecondsFormat::Secs, true)) { (at.format("%F %T UTC")) } }
}

/// A time as the store writes it.
pub(super) fn stamp(text: &str) -> Markup {
    NaiveDateTime::parse_from_str(text, "%F %T%.f").map_or_else(|_| html! { (text) }, |at| time(at.and_utc()))
}

pub(super) fn link(page: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "/dashboard/{page}?{}",
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    )
}

pub(super) fn decision_link(decision_id: &str) -> String {
    link("decision", &[("id", decision_id)])
}

pub(super) fn decision_link_of(event: &Event) -> String {
    decision_link(&event.decision_id().map(ToString::to_string).unwrap_or_default())
}

/// A button that posts the `id` of its subject. Its own id lets it keep the focus across a refresh.
pub(super) fn action(route: &str, subject: &str, label: &str, class: &str) -> Markup {
    html! {
        button id={ (label.replace(' ', "-")) "-" (data_encoding::HEXLOWER.encode(subject.as_bytes())) } class=(class)
            type="button" hx-post={ "/dashboard/" (route) } hx-vals=(json!({"id": subject}))
            aria-label={ (label) " " (subject) } { (label) }
    }
}

/// The form that an [`action`] posts, or a page's query.
#[derive(serde::Deserialize)]
pub(super) struct Subject {
    pub(super) id: String,
}

pub(super) fn pretty(value: &Value) -> Markup {
    html! { pre { (format!("{value:#}")) } }
}

pub(super) fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span.dim { (label) } strong { (value) } span.dim { (note) } } }
}

/// A row of the log, which opens to show its payload.
pub(super) fn log_row(row: &Row) -> Markup {
    let (event, payload) = (row.event(), row.json());
    html! {
        details.row id={ "row-" (row.id.0) } {
            summary { (stamp(&row.ts)) span { (event_badge(row, &event)) } span.gist { (row_summary(&event)) } }
            @if event.decision_id().is_some() {
                p { a href=(decision_link_of(&event)) { "The whole decision" } }
            }
            pre { (format!("{:.MAX_DETAIL_CHARS$}", format!("{payload:#}"))) }
        }
    }
}

pub(super) fn event_badge(row: &Row, event: &Event) -> Markup {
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
