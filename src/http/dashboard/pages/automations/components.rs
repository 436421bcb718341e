//! Markup that several of the automations' pages use.

use caesar_automation::{AutomationSummary, DescriptionLine, RunSummary};
use caesar_types::TriggerId;

use crate::http::dashboard::pages::prelude::*;

/// The stylesheet indents no further.
const MAX_DEPTH: usize = 4;

pub(super) fn title(automation: &AutomationSummary) -> &str {
    automation.alias.as_deref().unwrap_or(&automation.id)
}

pub(super) fn automation_url(id: &TriggerId) -> String {
    page_url("automation", &[("id", id)])
}

/// The automation in plain words. Empty if no version of it is valid.
pub(super) fn description_lines(names: &DisplayNames, id: &TriggerId) -> Vec<DescriptionLine> {
    let definition = names.call_describer.automations.entry(id).and_then(|entry| entry.definition.ok());
    definition
        .and_then(|definition| definition.description_lines(&|entity_id| names.friendly_name(entity_id)))
        .unwrap_or_default()
}

pub(super) fn depth_class(line: &DescriptionLine) -> String {
    format!("depth-{}", line.depth.min(MAX_DEPTH))
}

pub(super) fn state_badges(automation: &AutomationSummary) -> Markup {
    html! {
        (badge(automation.state, automation.state.name()))
        @if automation.active_run_count > 0 { " " (badge(StatusColour::Plain, format!("{} in progress", automation.active_run_count))) }
        @if let Some(shadow) = automation.shadow.as_ref().filter(|shadow| !shadow.is_adopted) {
            @let agreement = &shadow.agreement;
            " " (badge(if agreement.matching_run_count < agreement.run_count { StatusColour::Warn } else { StatusColour::Plain },
                format!("{} of {} the same", agreement.matching_run_count, agreement.run_count)))
        }
    }
}

/// The runs that are under way, each with what it waits for.
pub(super) fn runs_card(names: &DisplayNames, runs: Vec<RunSummary>, page_query: &PageQuery) -> Markup {
    let (runs, page_links) = page_query.pager_for("runs").with_size(10).paginate(runs);
    html! {
        @if !runs.is_empty() {
            section #runs .card {
                h2 { "In progress" }
                @for run in &runs {
                    @let name = names.automation_name(&run.automation);
                    div.item id=(element_id(run.id.as_str())) {
                        div.grow {
                            p { a href=(decision_url(run.id.as_str())) { (name) } span.dim { " since " (time(run.started_at)) } }
                            @for step in &run.steps {
                                p.dim {
                                    @if let Some(alias) = &step.alias { (alias) ": " }
                                    "Waits for " (names.replace_entity_ids(&step.waits_for))
                                    @if let Some(until) = step.until { ", which ends " (countdown(until)) }
                                }
                            }
                        }
                        (ActionButton::new("automations/cancel", "Cancel", run.id.as_str(), &format!("the run of {name}")))
                    }
                }
                (page_links)
            }
        }
    }
}
