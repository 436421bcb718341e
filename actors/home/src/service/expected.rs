//! What a service is meant to do to an entity.

use caesar_gate::ResolvedCall;
use serde_json::Value;

use crate::EntityState;

/// The state that a call should lead to.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum ExpectedState {
    OneOf(Vec<String>),
    AnythingBut(String),
    /// Only its attributes, or nothing that can be foreseen.
    Unpredictable,
}

impl ExpectedState {
    pub(super) fn of(call: &ResolvedCall, before: &EntityState) -> Self {
        let is = |states: &[&str]| Self::OneOf(states.iter().map(|&state| state.to_owned()).collect());
        let given = |key: &str| call.data.get(key).map_or(Self::Unpredictable, |value| is(&[&text(value)]));
        let is_zero = |key: &&str| call.data.get(*key).and_then(number) == Some(0.0);
        match (before.domain(), call.service.as_str()) {
            ("scene" | "script", _) => Self::Unpredictable,
            (_, "turn_on") if ["brightness", "brightness_pct", "percentage"].iter().any(is_zero) => {
                is(&["off"])
            }
            (_, "turn_on") => Self::AnythingBut("off".into()),
            ("media_player", "turn_off") => is(&["off", "standby"]),
            (_, "turn_off") => is(&["off"]),
            (_, "toggle") => Self::AnythingBut(before.state.clone()),
            ("lock", "lock") => is(&["locked"]),
            ("lock", "unlock") => is(&["unlocked", "open"]),
            ("lock", "open") | (_, "open_cover" | "open_valve") => is(&["open"]),
            (_, "close_cover" | "close_valve") => is(&["closed"]),
            (_, "media_play") => is(&["playing"]),
            (_, "media_pause") => is(&["paused"]),
            ("vacuum", "start") => is(&["cleaning"]),
            ("vacuum", "return_to_base") => is(&["returning", "docked"]),
            (_, "alarm_disarm") => is(&["disarmed"]),
            (_, service) if service.starts_with("alarm_arm_") => {
                is(&[&service.replace("alarm_arm_", "armed_")])
            }
            (_, "set_hvac_mode") => given("hvac_mode"),
            (_, "select_option") => given("option"),
            ("number" | "input_number" | "text" | "input_text", "set_value") => given("value"),
            _ => Self::Unpredictable,
        }
    }

    pub(super) fn is_met_by(&self, state: &str) -> bool {
        match self {
            Self::OneOf(wanted) => {
                wanted.iter().any(|wanted| same(&wanted.as_str().into(), &state.into(), 0.0))
            }
            Self::AnythingBut(unwanted) => {
                let is_off = unwanted == "off" && state == "standby";
                state != unwanted && !is_off && !matches!(state, "unknown" | "unavailable")
            }
            Self::Unpredictable => true,
        }
    }

    /// Whether everything that the call asks for can be seen to hold.
    pub(super) fn holds(&self, call: &ResolvedCall, entity: &EntityState) -> bool {
        let shows = |(key, wanted): (&String, &Value)| {
            let attribute = |name: &str| entity.attributes.get(name).unwrap_or(&Value::Null);
            match key.as_str() {
                "transition" | "code" | "option" | "value" => *self != Self::Unpredictable,
                "hvac_mode" => *wanted == entity.state,
                "brightness" | "brightness_pct" | "percentage" if number(wanted) == Some(0.0) => {
                    entity.state == "off"
                }
                "brightness_pct" => {
                    number(wanted).is_some_and(|pct| same(&(pct * 2.55).into(), attribute("brightness"), 2.0))
                }
                "position" => same(wanted, attribute("current_position"), 0.0),
                key => same(wanted, attribute(key), 0.0),
            }
        };
        let is_checkable = *self != Self::Unpredictable || !call.data.is_empty();
        // A cover is `open` from its first inch.
        let position = entity.attributes.get("current_position").and_then(number);
        let is_ajar = call.service.starts_with("open_") && position.is_some_and(|position| position < 100.0);
        is_checkable && !is_ajar && self.is_met_by(&entity.state) && call.data.iter().all(shows)
    }
}

/// Whether an entity would show it if the call worked. Speech, a snapshot or `update_entity` would not.
pub(super) fn is_observable(call: &ResolvedCall, entity: &EntityState) -> bool {
    let sets_something = call.service.split('_').any(|word| matches!(word, "set" | "select"));
    // These always record when they last ran.
    let has_last_run =
        matches!(entity.domain(), "scene" | "script" | "automation" | "button" | "input_button")
            && entity.domain() == call.domain;
    ExpectedState::of(call, entity) != ExpectedState::Unpredictable
        || sets_something
        || has_last_run
        || (call.domain == entity.domain() && call.data.keys().any(|key| entity.attributes.contains_key(key)))
}

/// Whether a mode or an effect that was asked for is not the one in force. Numbers are left out,
/// because devices round them to their own steps.
pub(super) fn is_contradicted(call: &ResolvedCall, entity: &EntityState) -> bool {
    call.data.iter().any(|(key, wanted)| match wanted.as_str().filter(|_| number(wanted).is_none()) {
        Some(wanted) if key == "effect" || entity.attributes.contains_key(key) => {
            !entity.text(key).is_some_and(|shown| shown.eq_ignore_ascii_case(wanted))
        }
        _ => false,
    })
}

fn same(a: &Value, b: &Value, tolerance: f64) -> bool {
    a == b || number(a).zip(number(b)).is_some_and(|(a, b)| (a - b).abs() <= tolerance)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
