//! The service calls that put an entity back as it was before a call.

use caesar_types::{EntityOutcome, EntityReport};
use serde_json::{Map, Value};

use super::scene::{ATTRIBUTE_SERVICES, service_for_state};
use crate::EntityState;

/// A light's colour modes, each with the attribute that holds its colour.
const COLOR_ATTRIBUTES: [(&str, &str); 6] = [
    ("color_temp", "color_temp_kelvin"),
    ("hs", "hs_color"),
    ("xy", "xy_color"),
    ("rgb", "rgb_color"),
    ("rgbw", "rgbw_color"),
    ("rgbww", "rgbww_color"),
];

/// A service of the entity's own domain, and its data.
type ServiceAndData = (String, Map<String, Value>);

#[derive(Debug, PartialEq)]
pub enum RestorePlan {
    /// The calls to make, in order.
    Calls(Vec<ServiceAndData>),
    /// Something else has changed it since, and that change is left alone.
    ChangedSince,
    /// No service is known to bring back what it was.
    Impossible,
}

/// `report` is what the call was seen to do, and `current` is the entity now.
pub fn restore(report: &EntityReport, current: &EntityState) -> RestorePlan {
    if has_changed_since(report, current) {
        return RestorePlan::ChangedSince;
    }
    let old_state = report.old_values.get("state").and_then(Value::as_str).unwrap_or("unknown");
    let calls = match (current.domain(), old_state) {
        (_, "unknown" | "unavailable") => None,
        ("light", "on") => Some(vec![("turn_on".to_owned(), light_data(&report.old_values, current))]),
        // Setting an attribute may switch the entity on again.
        (domain, "off" | "closed") if old_state != current.state => {
            call_for_state(domain, old_state).map(|call| vec![call])
        }
        _ => calls_for_state_and_attributes(old_state, &report.old_values, current),
    };
    match calls {
        Some(calls) if !calls.is_empty() => RestorePlan::Calls(calls),
        _ => RestorePlan::Impossible,
    }
}

fn has_changed_since(report: &EntityReport, current: &EntityState) -> bool {
    // It was still moving when it was reported, so where it ended is not known.
    if report.outcome == EntityOutcome::InProgress {
        return false;
    }
    let is_restorable_attribute = |key: &str| {
        matches!(key, "brightness" | "color_temp_kelvin" | "effect")
            || ATTRIBUTE_SERVICES
                .iter()
                .any(|&(domain, attribute, ..)| domain == current.domain() && attribute == key)
    };
    current.state != report.state
        || report
            .new_values
            .iter()
            .any(|(key, value)| is_restorable_attribute(key) && current.attributes.get(key) != Some(value))
}

fn light_data(old_values: &Map<String, Value>, current: &EntityState) -> Map<String, Value> {
    let mode = old_values.get("color_mode").and_then(Value::as_str).or(current.text_attribute("color_mode"));
    let color_attribute =
        COLOR_ATTRIBUTES.iter().find(|&&(name, _)| Some(name) == mode).map(|&(_, attribute)| attribute);
    let keys = ["brightness", "effect"].into_iter().chain(color_attribute);
    keys.filter_map(|key| Some((key.to_owned(), old_values.get(key)?.clone()))).collect()
}

/// `None` if the state must change and no service sets it.
fn calls_for_state_and_attributes(
    old_state: &str,
    old_values: &Map<String, Value>,
    current: &EntityState,
) -> Option<Vec<ServiceAndData>> {
    let (domain, mut calls) = (current.domain(), Vec::new());
    let position = old_values.get("current_position").and_then(Value::as_f64);
    let is_partly_open =
        matches!(domain, "cover" | "valve") && position.is_some_and(|position| position < 100.0);
    if old_state != current.state && !is_partly_open {
        calls.push(call_for_state(domain, old_state)?);
    }
    let services_of_domain = ATTRIBUTE_SERVICES.iter().filter(|&&(row_domain, ..)| row_domain == domain);
    for &(_, attribute, service, field) in services_of_domain {
        let Some(value) = old_values.get(attribute) else { continue };
        let mut data = Map::from_iter([(field.to_owned(), value.clone())]);
        match attribute {
            // Playing the old media again is no undo, and a cover that is opened needs no position too.
            "media_content_id" => continue,
            "current_position" if !is_partly_open && !calls.is_empty() => continue,
            // Home Assistant takes these two only together.
            "target_temp_low" | "target_temp_high" => {
                for bound_attribute in ["target_temp_low", "target_temp_high"] {
                    data.insert(
                        bound_attribute.to_owned(),
                        old_values.get(bound_attribute).or(current.attributes.get(bound_attribute))?.clone(),
                    );
                }
            }
            _ => {}
        }
        calls.push((service.to_owned(), data));
    }
    calls.dedup();
    Some(calls)
}

fn call_for_state(domain: &str, state: &str) -> Option<ServiceAndData> {
    let (service, field) = service_for_state(domain, state)?;
    Some((service, field.map(|field| (field.to_owned(), state.into())).into_iter().collect()))
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `changed` is the entity as the call left it.
    fn plan(entity_id: &str, was: Value, changed: Value, current: Option<Value>) -> RestorePlan {
        let report = json!({"entity_id": entity_id, "outcome": "changed", "state": changed["state"], "now": changed, "was": was});
        let current = current.unwrap_or(changed);
        let current = json!({"entity_id": entity_id, "state": current["state"], "attributes": current});
        restore(&serde_json::from_value(report).unwrap(), &serde_json::from_value(current).unwrap())
    }

    #[test]
    fn each_kind_of_entity_gets_the_calls_that_bring_it_back() {
        let cases = json!([
            ["light.a", {"state": "off"}, {"state": "on", "brightness": 9}, [["turn_off", {}]]],
            [
                "light.a",
                {"state": "on", "brightness": 9, "color_mode": "hs", "hs_color": [1, 2], "rgb_color": [1, 2, 3]},
                {"state": "off"},
                [["turn_on", {"brightness": 9, "hs_color": [1, 2]}]],
            ],
            ["cover.a", {"state": "open", "current_position": 30}, {"state": "closed"}, [["set_cover_position", {"position": 30}]]],
            ["valve.a", {"state": "open", "current_position": 30}, {"state": "closed"}, [["set_valve_position", {"position": 30}]]],
            ["cover.a", {"state": "open", "current_position": 100}, {"state": "closed"}, [["open_cover", {}]]],
            ["cover.a", {"state": "closed", "current_position": 0}, {"state": "open"}, [["close_cover", {}]]],
            ["lock.a", {"state": "locked"}, {"state": "unlocked"}, [["lock", {}]]],
            ["input_number.a", {"state": "1.0"}, {"state": "2.0"}, [["set_value", {"value": "1.0"}]]],
            [
                "climate.a",
                {"state": "heat_cool", "target_temp_low": 18},
                {"state": "heat_cool", "target_temp_low": 20, "target_temp_high": 24},
                [["set_temperature", {"target_temp_low": 18, "target_temp_high": 24}]],
            ],
        ]);
        for (entity_id, was, changed, calls) in
            serde_json::from_value::<Vec<(String, _, _, _)>>(cases).unwrap()
        {
            assert_eq!(plan(&entity_id, was, changed, None), RestorePlan::Calls(calls), "{entity_id}");
        }
    }

    #[test]
    fn a_later_change_is_left_alone_and_a_press_cannot_be_undone() {
        let (was, dimmed) =
            (json!({"state": "on", "brightness": 200}), json!({"state": "on", "brightness": 9}));
        for current in [json!({"state": "off"}), json!({"state": "on", "brightness": 50})] {
            assert_eq!(
                plan("light.a", was.clone(), dimmed.clone(), Some(current)),
                RestorePlan::ChangedSince
            );
        }
        assert_eq!(
            plan("button.a", json!({"state": "2026"}), json!({"state": "2027"}), None),
            RestorePlan::Impossible
        );
    }
}
