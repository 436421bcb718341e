//! One automation: what it does, why it last ran or did not, and its file.

use caesar_authoring::{Authoring, CurrentEntityState, WhyReport};
use caesar_automation::{AutomationState, AutomationSummary, ShadowSummary};
use caesar_types::TriggerId;

use super::actions::yaml_hash;
use super::components::{depth_class, description_lines, runs_card, state_badges, title};
use super::trace::trace_details;
use crate::http::dashboard::pages::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(authoring): State<Authoring>,
    State(names): State<DisplayNames>,
    Query(IdParam { id }): Query<IdParam>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let id = TriggerId::from(id);
    let WhyReport { automation, firings, entities, .. } = authoring.why(&id).await?;
    let (lines, runs) = (
        description_lines(&names, &id),
        authoring.automations.runs(Some(id.clone())).await.unwrap_or_default(),
    );
    let content = html! {
        section #about .card {
            p { (state_badges(&automation)) " " span.mono.dim { (id) } }
            @if let Some(error) = &automation.error { p.bad { (as_sentence(error)) } }
            ul.steps { @for line in &lines { li.(depth_class(line)) { (line.text) } } }
            @if let Some(next) = automation.next_fire_at { p.dim { "It next fires at " (time(next)) "." } }
            (controls(&automation, !lines.is_empty()))
        }
        @if let Some(shadow) = &automation.shadow { (shadow_card(&automation, shadow)) }
        (runs_card(&names, runs, &page_query))
        section #firings .card {
            h2 { "Last firings" }
            @if firings.is_empty() { p.dim { "No trigger has fired since CAESAR started, and no run is on record." } }
            @for (index_from_newest, trace) in firings.iter().rev().enumerate() { (trace_details(&names, &lines, trace, index_from_newest == 0)) }
        }
        @if !entities.is_empty() { (entities_card(&names, &entities)) }
        (editor(&authoring, &automation))
    };
    Ok(Page::auto_refreshing(title(&automation), content))
}

fn controls(automation: &AutomationSummary, has_valid_definition: bool) -> Markup {
    let operation_button = |label, operation| {
        ActionButton::new("automations", label, &automation.id, title(automation))
            .hidden_field("do", operation)
    };
    html! {
        div.buttons {
            @match automation.state {
                AutomationState::Off | AutomationState::Quarantined => (operation_button("Turn on", "on").primary()),
                _ => (operation_button("Turn off", "off")),
            }
            @if automation.state != AutomationState::Shadow { (operation_button("Run now", "run")) }
            @if has_valid_definition {
                a.button href=(page_url("dry-run", &[("id", &automation.id)])) { "Dry run" }
                a.button href=(page_url("backtest", &[("id", &automation.id)])) { "Backtest" }
            }
        }
    }
}

fn shadow_card(automation: &AutomationSummary, shadow: &ShadowSummary) -> Markup {
    let operation_button = |label, operation| {
        ActionButton::new("automations", label, &automation.id, title(automation))
            .hidden_field("do", operation)
    };
    html! {
        section #shadow .card {
            h2 { @if shadow.is_adopted { "CAESAR runs it" } @else { "Home Assistant runs it, and CAESAR compares" } }
            p { (as_sentence(&shadow.agreement.to_string())) }
            @if shadow.is_adopted && shadow.is_original_on { p.warn { "Home Assistant's copy has been switched on again." } }
            div.buttons {
                @if !shadow.is_adopted || shadow.is_original_on { (operation_button("Adopt", "adopt").primary()) }
                @if shadow.is_adopted { (operation_button("Release", "release")) }
            }
        }
    }
}

fn entities_card(names: &DisplayNames, entities: &[CurrentEntityState]) -> Markup {
    html! {
        section #entities .card {
            h2 { "Its entities now" }
            @for CurrentEntityState { entity_id, state, last_changed: since } in entities {
                div.item.tight {
                    div.grow { p { (names.entity_name(entity_id)) } p.mono.dim { (entity_id) } }
                    @if let Some(since) = since { span.dim { (time(*since)) } }
                    @match state {
                        Some(state) => (badge(StatusColour::Plain, format!("{:.40}", names.state_label(entity_id, state)))),
                        None => (badge(StatusColour::Bad, "no such entity")),
                    }
                }
            }
        }
    }
}

fn editor(authoring: &Authoring, automation: &AutomationSummary) -> Markup {
    html! {
        section #editor .card {
            h2 { "Its file" }
            @match authoring.editable_file(&automation.id) {
                Ok((_, yaml)) => (ActionButton::new("automation", "Save", &automation.id, title(automation)).primary().with_inputs(html! {
                    input type="hidden" name="version" value=(yaml_hash(&yaml));
                    textarea.mono name="yaml" rows=(yaml.lines().count().clamp(6, 30) + 1) aria-label="Its YAML"
                        spellcheck="false" autocapitalize="none" wrap="off" { (yaml) }
                    output.bad {}
                })),
                Err(error) => p.dim { (as_sentence(&error.to_string())) },
            }
        }
    }
}
