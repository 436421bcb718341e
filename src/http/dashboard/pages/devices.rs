//! The house by area. A switch here passes the gate like any other call.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_gate::{Caller, Gate, GateError, Origin};
use caesar_home::{EntityState, Home};
use caesar_types::{CALL_SERVICE, Outcome, Source};
use serde::Deserialize;
use serde_json::json;

use super::prelude::*;

const MAX_SHOWN: usize = 300;

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct Search {
    #[serde(default)]
    q: String,
}

pub(in crate::http::dashboard) async fn page(
    State(home): State<Option<Home>>,
    Query(Search { q }): Query<Search>,
) -> Result<Page, ApiError> {
    let Some(home) = home.as_ref().filter(|home| home.is_connected()) else {
        let advice = html! {
            "Check " code { "CAESAR_HA__URL" } " and " code { "CAESAR_HA__TOKEN" }
            ". " code { "caesar doctor" } " tries them."
        };
        return Ok(Page::new("Devices", html! {}).with_live_content(
            2,
            html! { section.card { (empty_state("Home Assistant is not connected", advice)) } },
        ));
    };
    let search_text = q.to_lowercase();
    let mut entities: Vec<_> =
        home.states().await?.into_iter().map(|state| (home.area_of(&state.entity_id), state)).collect();
    entities.retain(|(area, state)| {
        let text = || format!("{} {} {}", state.entity_id, state.name(), area.as_deref().unwrap_or_default());
        search_text.split_whitespace().all(|word| text().to_lowercase().contains(word))
    });
    entities.sort_by_key(|(area, state)| (area.is_none(), state.domain().ends_with("sensor")));
    let mut areas = BTreeMap::<_, Vec<_>>::new();
    for (area, state) in entities.iter().take(MAX_SHOWN) {
        areas.entry((area.is_none(), area)).or_default().push(state);
    }

    let search = html! {
        form.filters action="/dashboard/devices" {
            input name="q" type="search" value=(q) placeholder="Name, id or area" aria-label="Search";
            button { "Search" }
        }
    };
    let live = html! {
        @if entities.is_empty() {
            section.card { (empty_state("Nothing matches", html! { "Try fewer words." })) }
        }
        @if entities.len() > MAX_SHOWN {
            p.dim { (MAX_SHOWN) " of " (entities.len()) " are shown. Search to find the rest." }
        }
        div.masonry {
            @for ((_, area), states) in areas {
                section.card {
                    h2 { (area.as_deref().unwrap_or("No area")) }
                    @for state in states { (device_row(state)) }
                }
            }
        }
    };
    Ok(Page::new("Devices", search).with_live_content(2, live))
}

fn device_row(entity: &EntityState) -> Markup {
    let unit =
        entity.attributes.get("unit_of_measurement").and_then(|unit| unit.as_str()).unwrap_or_default();
    let can_switch = matches!(entity.domain(), "light" | "switch" | "fan" | "input_boolean");
    let opposite = match entity.state.as_str() {
        "on" if can_switch => Some("off"),
        "off" if can_switch => Some("on"),
        _ => None,
    };
    html! {
        div.item.tight {
            div.grow { p { (entity.name()) } p.mono.dim { (entity.entity_id) } }
            @if let Some(opposite) = opposite {
                (action_button(&format!("devices?to={opposite}"), &entity.entity_id, "Switch", "quiet"))
            }
            (badge(format!("{:.40} {unit}", entity.state).trim_end()))
        }
    }
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct TargetState {
    to: String,
}

pub(in crate::http::dashboard) async fn switch(
    State(gate): State<Gate>,
    Extension(owner): Extension<Caller>,
    Query(TargetState { to }): Query<TargetState>,
    Form(IdParam { id }): Form<IdParam>,
) -> Result<ActionNotice, ApiError> {
    let call = json!({"domain": id.split('.').next(), "service": format!("turn_{to}"), "entity_id": id});
    Ok(ActionNotice(
        match gate.call(&Arc::new(Origin::attended(owner, Source::Dashboard)), CALL_SERVICE, call).await {
            Ok(done) if done.result.outcome() == Outcome::Done => format!("{id} is {to}."),
            Ok(_) => format!("Sent, but {id} has not confirmed it."),
            Err(GateError::AwaitsApproval { .. }) => "That waits for you under Approvals.".to_owned(),
            Err(error) => return Err(error.into()),
        },
    ))
}
