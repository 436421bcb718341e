//! Each worker's tools, and the plugins that were rejected.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_config::Policy;
use caesar_gate::{Gate, Provider, ToolSpec, judge};
use caesar_legion::Legion;
use caesar_supervisors::Supervisor;
use caesar_types::{FIRE_EVENT, PolicyContext, Ruling};

use super::prelude::*;
use crate::http::dashboard::last_error_panel::last_error_panel;

pub(in crate::http::dashboard) async fn page(
    State(gate): State<Gate>,
    State(root): State<Supervisor>,
    State(legion): State<Legion>,
) -> Page {
    let (catalogue, policy) = (gate.catalogue(), gate.policy());
    let (mut core_tools, mut local_tools, mut remote_tools) =
        (Vec::new(), BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for tool in catalogue.specs().iter().filter_map(|spec| catalogue.get(&spec.name)) {
        match tool.provider.clone() {
            Provider::Daemon => &mut core_tools,
            Provider::LocalWorker(id) => local_tools.entry(id).or_default(),
            Provider::Remote(id) => remote_tools.entry(id).or_default(),
        }
        .push(tool.spec.clone());
    }
    let tree = root.snapshot();
    let workers = tree.iter().filter_map(|actor| Some((actor.name.strip_prefix("legion.")?, actor)));
    let content = html! {
        p.dim { "Add any MCP server with " code { "caesar plugin add" } ", or write your own with " code { "caesar plugin new" } "." }
        @for rejection in legion.rejected_plugins() { p.banner.bad { "Rejected " (rejection) } }
        div.masonry {
            @for (id, actor) in workers.filter(|(id, _)| !matches!(*id, "plugins" | "bus")) {
                section.card id=(element_id(id)) data-worker=(id) {
                    div.item.tight {
                        h2.grow { (id) }
                        (badge(actor.state, actor.state.to_string()))
                        (ActionButton::new("actors/restart", "Restart", &actor.name, &actor.name).quiet())
                    }
                    (last_error_panel(actor))
                    (tool_list(local_tools.get(id).map_or(&[], Vec::as_slice), &policy))
                }
            }
            @for (id, specs) in &remote_tools {
                section.card { h2 { (id) (badge(StatusColour::Plain, "remote")) } (tool_list(specs, &policy)) }
            }
            section.card { h2 { "Praetor's own" } (tool_list(&core_tools, &policy)) }
        }
    };
    Page::auto_refreshing("Workers and plugins", content)
}

fn tool_list(specs: &[Arc<ToolSpec>], policy: &Policy) -> Markup {
    let ruling_badge = |tool| match judge::tool(policy, &PolicyContext::UNLIMITED, tool).ruling {
        _ if tool == FIRE_EVENT && !policy.events.is_empty() => badge(StatusColour::Good, "allowed events"),
        Ruling::Allow => badge(StatusColour::Good, "allowed"),
        Ruling::Confirm => badge(StatusColour::Warn, "needs approval"),
        Ruling::Deny => badge(StatusColour::Plain, "not in the policy"),
    };
    html! {
        @for spec in specs {
            div.item.tight {
                div.grow { p.mono { (spec.name) } p.dim { (caesar_net::excerpt(&spec.description)) } }
                (ruling_badge(&spec.name))
            }
        }
    }
}
