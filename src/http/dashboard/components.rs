//! Markup components that several pages use.

use caesar_store::AuditRow;
use caesar_types::Event;
use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};
use maud::{Markup, html};

use super::display_names::DisplayNames;
use super::status_colour::badge;
use crate::row_summary::row_summary;

/// A row's payload is cut to this length in lists. The decision's page shows all of it.
const MAX_DETAIL_CHARS: usize = 3000;

/// For a list with nothing in it: what to do next.
pub(super) fn empty_state(title: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

/// A `<time>` element, which `app.js` converts to the browser's time zone.
pub(super) fn time(at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339_opts(SecondsFormat::Secs, true)) { (at.format("%F %T UTC")) } }
}

/// Like [`time`], but `app.js` shows how long is left.
pub(super) fn countdown(until: DateTime<Utc>) -> Markup {
    html! { time.countdown datetime=(until.to_rfc3339_opts(SecondsFormat::Secs, true)) { (until.format("at %F %T UTC")) } }
}

/// Like [`time`], for a timestamp in the database's text format.
pub(super) fn time_from_database_text(text: &str) -> Markup {
    match NaiveDateTime::parse_from_str(text, "%F %T%.f") {
        Ok(at) => time(at.and_utc()),
        Err(_) => html! { (text) },
    }
}

/// Relative to `/dashboard/`, where every page is.
pub(super) fn page_url(page: &str, query: &[(&str, &str)]) -> String {
    let non_empty = query.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "{page}?{}",
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(non_empty).finish()
    )
}

pub(super) fn decision_url(decision_id: &str) -> String {
    page_url("decision", &[("id", decision_id)])
}

pub(super) fn event_decision_url(event: &Event) -> String {
    decision_url(&event.decision_id().map(ToString::to_string).unwrap_or_default())
}

/// An error, with a capital and a full stop.
pub(super) fn as_sentence(text: &str) -> String {
    let text = text.trim_end_matches('.');
    // An id, such as `lock.unlock`, keeps its case.
    if text.split(' ').next().is_some_and(|word| word.contains(['.', '_'])) {
        return format!("{text}.");
    }
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

/// A number with thousands separators.
pub(super) fn format_thousands(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub(super) fn stat_tile(label: &str, value: &str, note: &str) -> Markup {
    html! { div.tile { span.dim { (label) } strong { (value) } span.dim { (note) } } }
}

pub(super) fn search_form(page: &str, text: &str, placeholder: &str) -> Markup {
    html! {
        form.filters action=(page) role="search" {
            input.grow name="q" type="search" value=(text) placeholder=(placeholder) aria-label="Search";
            button { "Search" }
        }
    }
}

/// The query that a [`search_form`] sends.
#[derive(serde::Deserialize)]
pub(super) struct SearchQuery {
    #[serde(default)]
    pub(super) q: String,
}

/// When an automation or a trigger will next run, and how its last run ended.
pub(super) fn next_and_last_run(next: Option<DateTime<Utc>>, last_run: Option<&AuditRow>) -> Markup {
    html! {
        div.runs {
            @if let Some(next) = next { p { span.dim { "Next " } (time(next)) } }
            @match last_run.map(|row| (row, row.event())) {
                Some((row, event)) => p {
                    span.dim { "Last " } a href=(event_decision_url(&event)) { (time_from_database_text(&row.ts)) } " "
                    @match &event {
                        Event::RunCompleted(run) if !run.report.warnings.is_empty() => (badge(&event, "had warnings")),
                        _ => (badge(&event, row.event_type.trim_start_matches("trigger."))),
                    }
                },
                None => p.dim { "No run has ended yet" },
            }
        }
    }
}

/// A row of the log, which opens to show its payload.
pub(super) fn audit_row_details(names: &DisplayNames, row: &AuditRow) -> Markup {
    let (event, payload) = (row.event(), row.json());
    html! {
        details.row id={ "row-" (row.id.0) } {
            summary {
                (time_from_database_text(&row.ts)) span { (badge(&event, &row.event_type)) }
                span.one-line { (names.replace_entity_ids(&row_summary(&event))) }
            }
            @if event.decision_id().is_some() { p { a href=(event_decision_url(&event)) { "The whole decision" } } }
            pre { (format!("{:.MAX_DETAIL_CHARS$}", format!("{payload:#}"))) }
        }
    }
}
