//! A firing, drawn as the automation's steps with the path that it took.

use caesar_automation::{DescriptionLine, Trace, TracedStep};

use super::components::depth_class;
use crate::http::dashboard::pages::prelude::*;

pub(super) fn trace_details(
    names: &DisplayNames,
    lines: &[DescriptionLine],
    trace: &Trace,
    is_open: bool,
) -> Markup {
    html! {
        details.row open[is_open] id=(element_id((trace.at, &trace.trigger, &trace.run))) {
            summary {
                (time(trace.at))
                span { (badge(trace.outcome, trace.outcome.describe())) @if trace.is_shadow { " " (badge(StatusColour::Plain, "no calls made")) } }
                span.one-line { (names.replace_entity_ids(&trace.trigger)) }
            }
            @if let Some(reason) = &trace.reason { p.(StatusColour::from(trace.outcome)) { (as_sentence(&names.replace_entity_ids(reason))) } }
            @if let Some(run) = &trace.run {
                (path_taken(names, lines, &trace.steps))
                @if trace.omitted_step_count > 0 { p.dim { "It took " (trace.omitted_step_count) " more steps." } }
                @if !trace.is_shadow { p { a href=(decision_url(run.as_str())) { "What came of its calls" } } }
            }
        }
    }
}

fn path_taken(names: &DisplayNames, lines: &[DescriptionLine], taken: &[TracedStep]) -> Markup {
    let describes_step =
        |line: &DescriptionLine, step: &TracedStep| line.step_path.as_ref() == Some(&step.path);
    // A run from before a restart is known only by its calls, and one from before an edit may have other steps.
    if !taken.iter().all(|step| lines.iter().any(|line| describes_step(line, step))) {
        return html! { ol.steps { @for step in taken { li.taken { (names.replace_entity_ids(&step.detail)) } } } };
    }
    // A heading such as "Otherwise:" is on the path if a line under it is.
    let is_taken = |position: usize| {
        let nested_lines = lines[position + 1..].iter().take_while(|line| line.depth > lines[position].depth);
        [&lines[position]]
            .into_iter()
            .chain(nested_lines)
            .any(|line| taken.iter().any(|step| describes_step(line, step)))
    };
    let first_step = lines.iter().position(|line| line.step_path.is_some()).unwrap_or_default();
    html! {
        ol.steps {
            @for (position, line) in lines.iter().enumerate().skip(first_step) {
                li.(depth_class(line)).(if is_taken(position) { "taken" } else { "passed" }) {
                    (line.text)
                    @if !is_taken(position) { span.hidden { " (not reached)" } }
                    @for step in taken.iter().filter(|step| describes_step(line, step)) { p.dim { (names.replace_entity_ids(&step.detail)) } }
                }
            }
        }
    }
}
