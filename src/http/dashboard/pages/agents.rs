//! The agents, and the callers who may reach them.

use std::sync::Arc;

use caesar_brain::Brain;
use caesar_config::Settings;
use caesar_config::agents::Agent;

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(brain): State<Brain>,
    State(settings): State<Arc<Settings>>,
) -> Page {
    let (agents_file, callers) = (brain.agents(), &settings.server.callers);
    let content = html! {

        @if agents_file.agents.is_empty() {
            section.card {
                (empty_state("One agent answers everyone", html! {
                    "To give each part of the household its own, write " code { "agents.yaml" }
                    " and set " code { "CAESAR_AGENTS__PATH" } "."
                }))
            }
        }
        div.masonry {
            @for (index, agent) in agents_file.agents.iter().enumerate() { (agent_card(agent, index == 0)) }
        }
        @if !callers.is_empty() {
            section.card {
                h2 { "Callers" }
                table {
                    @for caller in callers { tr { td.mono { (caller.name) } td { (badge(StatusColour::Plain, &caller.role)) } } }
                }
            }
        }
    };
    Page::auto_refreshing("Agents", content)
}

fn agent_card(agent: &Agent, is_default: bool) -> Markup {
    let services =
        agent.services.as_ref().map(|all| all.iter().map(|service| service.as_str().to_owned()).collect());
    let variables = agent
        .prompt
        .iter()
        .flat_map(|prompt| prompt.placeholders())
        .map(|placeholder| placeholder.path.clone());
    let unless_empty = |names: Vec<String>| if names.is_empty() { None } else { Some(names) };
    let properties = [
        ("Roles", unless_empty(agent.roles.clone())),
        ("Model", agent.model.clone().map(|model| vec![model])),
        ("Tools", agent.tools.clone()),
        ("Services", services),
        ("Variables", unless_empty(variables.collect())),
    ];
    html! {
        section.card {
            h2 {
                (agent.name)
                span {
                    @if is_default { (badge(StatusColour::Plain, "default")) " " }
                    @if agent.protected { span.badge.warn { "protected" } }
                }
            }
            p { (agent.description) }
            table {
                @for (label, names) in properties {
                    @if let Some(names) = names {
                        tr { th { (label) } td.mono { @if names.is_empty() { "none" } (names.join(", ")) } }
                    }
                }
            }
        }
    }
}
