//! A dry run and a backtest. Neither does anything to the house.

use std::ops::Range;

use caesar_authoring::{Authoring, StepVerdict};
use caesar_automation::Trace;
use caesar_types::TriggerId;
use chrono::{DateTime, TimeDelta, Utc};
use serde::Deserialize;

use super::components::{automation_url, description_lines};
use super::trace::trace_details;
use crate::http::dashboard::pages::prelude::*;

const DAY_CHOICES: [(u16, &str); 3] = [(1, "A day"), (7, "A week"), (30, "30 days")];

pub(in crate::http::dashboard) async fn dry_run(
    State(authoring): State<Authoring>,
    State(names): State<DisplayNames>,
    Query(IdParam { id }): Query<IdParam>,
) -> Result<Page, ApiError> {
    let id = TriggerId::from(id);
    let report = authoring.dry_run(&authoring.definition_from_yaml_or_id(&id, None).await?).await?;
    let verdict_colour = |verdict| match verdict {
        StepVerdict::Allowed => StatusColour::Good,
        StepVerdict::NeedsApproval => StatusColour::Warn,
        StepVerdict::Denied | StepVerdict::WouldFail => StatusColour::Bad,
    };
    let body = html! {
        p { a href=(automation_url(&id)) { (names.automation_name(&id)) } ", as if set off by " (names.replace_entity_ids(&report.simulated_firing)) ". Nothing was done." }
        @if let Some(reason) = &report.not_run_because { p.banner.warn { "It would not run now, because " (names.replace_entity_ids(reason)) "." } }
        section.card {
            @for step in &report.steps {
                div.item {
                    div.grow {
                        p { (names.replace_entity_ids(&step.traced.detail)) }
                        @if let Some(reason) = &step.reason { p.dim { (as_sentence(reason)) } }
                    }
                    @if let Some(verdict) = step.verdict { (badge(verdict_colour(verdict), verdict.name())) }
                }
            }
            @if let Some(error) = &report.error { p.bad { "It did not reach its end: " (error) } }
        }
    };
    Ok(Page::static_content("Dry run", body))
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct BacktestQuery {
    id: TriggerId,
    days: Option<u16>,
}

pub(in crate::http::dashboard) async fn backtest(
    State(authoring): State<Authoring>,
    State(names): State<DisplayNames>,
    Query(BacktestQuery { id, days }): Query<BacktestQuery>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let (days, now) = (days.unwrap_or(7), Utc::now());
    let range = now - TimeDelta::days(days.into())..now;
    let report =
        authoring.backtest(&authoring.definition_from_yaml_or_id(&id, None).await?, range.clone()).await?;
    let (lines, (runs, page_links)) =
        (description_lines(&names, &id), page_query.pager_for("page").paginate(report.runs.iter().rev()));
    let body = html! {
        p { a href=(automation_url(&id)) { (names.automation_name(&id)) } ", replayed on Home Assistant's history. Nothing was done." }
        div.filters {
            @for (choice, label) in DAY_CHOICES {
                a.button aria-current=[(choice == days).then_some("true")] href=(page_url("backtest", &[("id", &id), ("days", &choice.to_string())])) { (label) }
            }
        }
        @for note in &report.notes { p.banner.warn { "Not replayed: " (note) "." } }
        div.tiles {
            (stat_tile("Runs", &format_thousands(report.run_count as u64), "that it would have made"))
            (stat_tile("Held back", &format_thousands(report.not_run_count as u64), "by a condition or its mode"))
            (stat_tile("Changes", &format_thousands(report.change_count as u64), "that were replayed"))
        }
        section.card {
            h2 { "When it would have run" @if report.runs.len() < report.run_count { span.dim { "the last " (report.runs.len()) } } }
            (timeline(&report.runs, &range))
            // No run of a backtest is in the log, so each is drawn as a shadow's is, with no link.
            @for run in runs { (trace_details(&names, &lines, &Trace { is_shadow: true, ..run.clone() }, false)) }
            (page_links)
        }
    };
    Ok(Page::static_content("Backtest", body))
}

fn timeline(runs: &[Trace], range: &Range<DateTime<Utc>>) -> Markup {
    let x = |at: DateTime<Utc>| {
        996.0 * (at - range.start).as_seconds_f64() / (range.end - range.start).as_seconds_f64()
    };
    html! {
        svg.marks viewBox="0 0 1000 10" preserveAspectRatio="none" role="img" aria-label={ (runs.len()) " runs on a timeline" } {
            @for run in runs { rect x=(format!("{:.1}", x(run.at))) width="4" height="10" {} }
        }
        p.axis.dim { (time(range.start)) (time(range.start + (range.end - range.start) / 2)) span { "now" } }
    }
}
