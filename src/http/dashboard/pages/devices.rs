//! The house by area. What is done here passes the gate like any other call.

use std::sync::Arc;

use caesar_gate::{Caller, Gate, GateError, Origin, Output};
use caesar_home::{EntityState, Home};
use caesar_types::{CALL_SERVICE, EntityId, Source};
use serde::Deserialize;
use serde_json::{Value, json};

use super::prelude::*;
use crate::http::dashboard::activity::describe_entity_outcome;

const PAGE_SIZE: u32 = 120;

pub(in crate::http::dashboard) async fn page(
    State(home): State<Option<Home>>,
    State(names): State<DisplayNames>,
    Query(SearchQuery { q }): Query<SearchQuery>,
    page_query: PageQuery,
) -> Result<Page, ApiError> {
    let Some(home) = home.as_ref().filter(|home| home.is_connected()) else {
        let advice = html! {
            "Check " code { "CAESAR_HA__URL" } " and " code { "CAESAR_HA__TOKEN" } ". " code { "caesar doctor" } " tries them."
        };
        return Ok(Page::auto_refreshing(
            "Devices",
            html! { section.card { (empty_state("Home Assistant is not connected", advice)) } },
        ));
    };
    let words = SearchWords::new(&q);
    let mut entities: Vec<_> =
        home.states().await?.into_iter().map(|state| (home.area_name_of(&state.entity_id), state)).collect();
    entities.retain(|(area, state)| {
        words.all_found_in(&[&state.entity_id, state.name(), area.as_deref().unwrap_or_default()])
    });
    entities.sort_by_cached_key(|(area, state)| {
        (area.is_none(), area.clone(), state.domain().ends_with("sensor"))
    });
    let (entities, page_links) = page_query.pager_for("page").with_size(PAGE_SIZE).paginate(entities);
    let content = html! {
        (search_form("devices", &q, "Name, id or area"))
        @if entities.is_empty() { section.card { (empty_state("Nothing matches", html! { "Try fewer words." })) } }
        @for in_area in entities.chunk_by(|a, b| a.0 == b.0) {
            @let area = in_area[0].0.as_deref();
            section.card id=(element_id(area)) {
                h2 { (area.unwrap_or("No area")) }
                div.devices { @for (_, state) in in_area { (device_row(&names, state)) } }
            }
        }
        (page_links)
    };
    Ok(Page::auto_refreshing("Devices", content))
}

fn device_row(names: &DisplayNames, entity: &EntityState) -> Markup {
    let state = names.state_label(&entity.entity_id, &entity.state);
    let unit = entity.text_attribute("unit_of_measurement").unwrap_or_default();
    let colour = match state.as_str() {
        "unavailable" | "jammed" | "alarm" | "problem" | "wet" | "low" => StatusColour::Bad,
        "open" | "unlocked" | "unknown" => StatusColour::Warn,
        "on" => StatusColour::Good,
        _ => StatusColour::Plain,
    };
    html! {
        div.device id=(element_id(&entity.entity_id)) data-entity=(entity.entity_id) {
            div.item.tight {
                div.grow { p { (entity.name()) } p.mono.dim { (entity.entity_id) } }
                (badge(colour, format!("{state:.30} {unit}").trim_end()))
            }
            @if entity.is_available() { div.buttons { (controls(entity)) } }
        }
    }
}

/// Controls set an explicit state and never toggle, so a stale page cannot do the opposite.
fn controls(entity: &EntityState) -> Markup {
    let operation_button = |label, operation| {
        ActionButton::new("devices", label, &entity.entity_id, entity.name()).hidden_field("do", operation)
    };
    let number_attribute = |name: &str| entity.attributes.get(name).and_then(Value::as_f64);
    let number_control = |label, operation, value: f64, (min, max, step): (f64, f64, &str)| {
        operation_button(label, operation).with_inputs(html! {
            input type="number" name="value" value=(value) min=(min) max=(max) step=(step) required
                aria-label={ "The " (operation) " of " (entity.name()) };
        })
    };
    let list_attribute = |name: &str| {
        entity.attributes.get(name).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    };
    html! {
        @match (entity.domain(), entity.state.as_str()) {
            ("light" | "switch" | "fan" | "input_boolean", "on") => (operation_button("Turn off", "turn_off")),
            ("light" | "switch" | "fan" | "input_boolean", _) => (operation_button("Turn on", "turn_on")),
            ("lock", "locked") => (operation_button("Unlock", "unlock")),
            ("lock", _) => (operation_button("Lock", "lock")),
            ("cover", "opening" | "closing") => (operation_button("Stop", "stop")),
            ("cover", state) => {
                @if state != "open" || number_attribute("current_position").is_some_and(|position| position < 100.0) { (operation_button("Open", "open")) }
                @if state != "closed" { (operation_button("Close", "close")) }
            }
            ("climate", state) => (operation_button("Set mode", "mode").with_inputs(html! {
                select name="value" aria-label={ "The mode of " (entity.name()) } {
                    @for mode in list_attribute("hvac_modes") { option value=(mode) selected[mode == state] { (mode.replace('_', " ")) } }
                }
            })),
            _ => {}
        }
        @match (entity.domain(), number_attribute("current_position"), number_attribute("temperature")) {
            ("light", ..) if list_attribute("supported_color_modes").any(|mode| mode != "onoff") => {
                (number_control("Set %", "brightness", (number_attribute("brightness").unwrap_or(0.0) / 2.55).round(), (0.0, 100.0, "1")))
            }
            ("cover", Some(position), _) => (number_control("Set %", "position", position, (0.0, 100.0, "1"))),
            ("climate", _, Some(target)) => {
                (number_control("Set °", "temperature", target, (number_attribute("min_temp").unwrap_or(5.0), number_attribute("max_temp").unwrap_or(95.0), "any")))
            }
            _ => {}
        }
    }
}

#[derive(Deserialize)]
pub(in crate::http::dashboard) struct DeviceForm {
    id: EntityId,
    #[serde(rename = "do")]
    operation: Operation,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Operation {
    TurnOn,
    TurnOff,
    Lock,
    Unlock,
    Open,
    Close,
    Stop,
    Brightness,
    Position,
    Temperature,
    Mode,
}

impl DeviceForm {
    /// The input of `call_service`.
    fn call(&self) -> Result<Value, ApiError> {
        let number = || {
            self.value.trim().parse::<serde_json::Number>().map_err(|_| ApiError::invalid("give a number"))
        };
        let (service, data) = match self.operation {
            Operation::TurnOn => ("turn_on", json!({})),
            Operation::TurnOff => ("turn_off", json!({})),
            Operation::Lock => ("lock", json!({})),
            Operation::Unlock => ("unlock", json!({})),
            Operation::Open => ("open_cover", json!({})),
            Operation::Close => ("close_cover", json!({})),
            Operation::Stop => ("stop_cover", json!({})),
            Operation::Brightness => ("turn_on", json!({"brightness_pct": number()?})),
            Operation::Position => ("set_cover_position", json!({"position": number()?})),
            Operation::Temperature => ("set_temperature", json!({"temperature": number()?})),
            Operation::Mode => ("set_hvac_mode", json!({"hvac_mode": self.value})),
        };
        Ok(json!({"domain": self.id.domain(), "service": service, "entity_id": self.id, "data": data}))
    }
}

pub(in crate::http::dashboard) async fn apply_operation(
    State(gate): State<Gate>,
    State(names): State<DisplayNames>,
    Extension(owner): Extension<Caller>,
    Form(form): Form<DeviceForm>,
) -> Result<ActionFeedback, ApiError> {
    let result = match gate
        .call(&Arc::new(Origin::attended(owner, Source::Dashboard)), CALL_SERVICE, form.call()?)
        .await
    {
        Err(GateError::AwaitsApproval { .. }) => {
            return Ok(ActionFeedback::warning("That waits for you under Approvals."));
        }
        result_or_error => result_or_error?.output,
    };
    let detail = match &result {
        Output::Service(report) => report
            .entities
            .iter()
            .map(|entity| describe_entity_outcome(&names, entity))
            .collect::<Vec<_>>()
            .join(", "),
        _ => "Sent".into(),
    };
    Ok(ActionFeedback { colour: result.outcome().into(), detail })
}
