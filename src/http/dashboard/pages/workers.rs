//! Each worker's tools, and the plugins that were rejected.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_config::Policy;
use caesar_gate::{Gate, Provider, ToolSpec, judge};
use caesar_legion::Legion;
use caesar_supervisors::Supervisor;
use caesar_types::{Ruling, Scope};

use super::prelude::*;

pub(in crate::http::dashboard) async fn page(
    State(gate): State<Gate>,
    State(root): State<Supervisor>,
    State(legion): State<Legion>,
) -> Page {
    let (catalogue, policy) = (gate.catalogue(), gate.policy());
    let (mut core, mut local, mut remote) =
        (Vec::new(), BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for tool in catalogue.specs().iter().filter_map(|spec| catalogue.get(&spec.name)) {
        match tool.provider.clone() {
            Provider::Core => &mut core,
            Provider::Local(id) => local.entry(id).or_default(),
            Provider::Remote(id) => remote.entry(id).or_default(),
        }
        .push(tool.spec.clone());
    }
    let tree = root.snapshot();
    let workers = tree.iter().filter_map(|actor| Some((actor.name.strip_prefix("legion.")?, actor)));
    let live = html! {
        @for rejection in legion.rejected_plugins() { p.banner.bad { "Rejected " (rejection) } }
        div.masonry {
            @for (id, actor) in workers.filter(|(id, _)| !matches!(*id, "plugins" | "bus")) {
                section.card {
                    h2 {
                        (id)
                        span {
                            (badge(&actor.state.to_string()))
                            (action_button("actors/restart", &actor.name, "Restart", "quiet"))
                        }
                    }
                    @if let Some(error) = &actor.last_error { p.last-error { (error) } }
                    (tool_list(local.get(id).map_or(&[], Vec::as_slice), &policy))
                }
            }
            @for (id, specs) in &remote {
                section.card { h2 { (id) (badge("remote")) } (tool_list(specs, &policy)) }
            }
            section.card { h2 { "Praetor's own" } (tool_list(&core, &policy)) }
        }
    };
    let advice = html! {
        p.dim {
            "Add any MCP server with " code { "caesar plugin add" }
            ", or write your own with " code { "caesar plugin new" } "."
        }
    };
    Page::new("Workers and plugins", advice).with_live_content(2, live)
}

fn tool_list(specs: &[Arc<ToolSpec>], policy: &Policy) -> Markup {
    let ruling = |tool| match judge::tool(policy, &Scope::UNLIMITED, tool).ruling {
        Ruling::Allow => "allowed",
        Ruling::Confirm => "needs approval",
        Ruling::Deny => "not in the policy",
    };
    html! {
        @for spec in specs {
            div.item.tight {
                div.grow { p.mono { (spec.name) } p.dim { (caesar_net::excerpt(&spec.description)) } }
                (badge(ruling(&spec.name)))
            }
        }
    }
}
