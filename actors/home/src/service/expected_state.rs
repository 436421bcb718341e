//! What a service is meant to do to an entity.

use caesar_gate::ResolvedCall;
use serde_json::Value;

use crate::EntityState;

/// The state that a call should lead to.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum ExpectedState {
    OneOf(Vec<String>),
    AnythingBut(String),
    /// The call changes only attributes, or its effect is not known.
    Unpredictable,
}

impl ExpectedState {
    pub(super) fn of(call: &ResolvedCall, before: &EntityState) -> Self {
        let one_of = |states: &[&str]| Self::OneOf(states.iter().map(|&state| state.to_owned()).collect());
        let from_data =
            |key: &str| call.data.get(key).map_or(Self::Unpredictable, |value| one_of(&[&as_text(value)]));
        let is_zero = |key: &&str| call.data.get(*key).and_then(as_number) == Some(0.0);
        match (before.domain(), call.service.as_str()) {
            ("scene" | "script", _) => Self::Unpredictable,
            (_, "turn_on") if ["brightness", "brightness_pct", "percentage"].iter().any(is_zero) => {
                one_of(&["off"])
            }
            (_, "turn_on") => Self::AnythingBut("off".into()),
            ("media_player", "turn_off") => one_of(&["off", "standby"]),
            (_, "turn_off") => one_of(&["off"]),
            (_, "toggle") => Self::AnythingBut(before.state.clone()),
            ("lock", "lock") => one_of(&["locked"]),
            ("lock", "unlock") => one_of(&["unlocked", "open"]),
            ("lock", "open") | (_, "open_cover" | "open_valve") => one_of(&["open"]),
            (_, "close_cover" | "close_valve") => one_of(&["closed"]),
            (_, "media_play") => one_of(&["playing"]),
            (_, "media_pause") => one_of(&["paused"]),
            ("vacuum", "start") => one_of(&["cleaning"]),
            ("vacuum", "return_to_base") => one_of(&["returning", "docked"]),
            (_, "alarm_disarm") => one_of(&["disarmed"]),
            (_, service) if service.starts_with("alarm_arm_") => {
                one_of(&[&service.replace("alarm_arm_", "armed_")])
            }
            (_, "set_hvac_mode") => from_data("hvac_mode"),
            (_, "select_option") => from_data("option"),
            ("number" | "input_number" | "text" | "input_text", "set_value") => from_data("value"),
            _ => Self::Unpredictable,
        }
    }

    pub(super) fn is_met_by(&self, state: &str) -> bool {
        match self {
            Self::OneOf(wanted) => {
                wanted.iter().any(|wanted| is_equal_within(&wanted.as_str().into(), &state.into(), 0.0))
            }
            Self::AnythingBut(unwanted) => {
                let is_off_by_standby = unwanted == "off" && state == "standby";
                state != unwanted && !is_off_by_standby && !matches!(state, "unknown" | "unavailable")
            }
            Self::Unpredictable => true,
        }
    }

    /// Whether everything that the call asks for can be seen to hold.
    pub(super) fn is_fully_met(&self, call: &ResolvedCall, entity: &EntityState) -> bool {
        let is_field_applied = |(key, wanted): (&String, &Value)| {
            let attribute = |name: &str| entity.attributes.get(name).unwrap_or(&Value::Null);
            match key.as_str() {
                "transition" | "code" | "option" | "value" => *self != Self::Unpredictable,
                "hvac_mode" => *wanted == entity.state,
                "brightness" | "brightness_pct" | "percentage" if as_number(wanted) == Some(0.0) => {
                    entity.state == "off"
                }
                "brightness_pct" => as_number(wanted)
                    .is_some_and(|pct| is_equal_within(&(pct * 2.55).into(), attribute("brightness"), 2.0)),
                "position" | "tilt_position" => {
                    is_equal_within(wanted, attribute(&format!("current_{key}")), 0.0)
                }
                key => is_equal_within(wanted, attribute(key), 0.0),
            }
        };
        let is_checkable = *self != Self::Unpredictable || !call.data.is_empty();
        // A cover reports `open` even when it is only partly open.
        let position = entity.attributes.get("current_position").and_then(as_number);
        let is_partly_open =
            call.service.starts_with("open_") && position.is_some_and(|position| position < 100.0);
        is_checkable
            && !is_partly_open
            && self.is_met_by(&entity.state)
            && call.data.iter().all(is_field_applied)
    }
}

/// Whether an entity would show it if the call worked. Speech, a snapshot or `update_entity` would not.
pub(super) fn is_observable(call: &ResolvedCall, entity: &EntityState) -> bool {
    let sets_something = call.service.split('_').any(|word| matches!(word, "set" | "select"));
    // These always record when they last ran.
    let records_last_run =
        matches!(entity.domain(), "scene" | "script" | "automation" | "button" | "input_button")
            && entity.domain() == call.domain;
    ExpectedState::of(call, entity) != ExpectedState::Unpredictable
        || sets_something
        || records_last_run
        || (call.domain == entity.domain() && call.data.keys().any(|key| entity.attributes.contains_key(key)))
}

/// Whether a mode or an effect that was asked for is not the one in force. Numbers are left out,
/// because devices round them to their own steps.
pub(super) fn has_other_mode_than_requested(call: &ResolvedCall, entity: &EntityState) -> bool {
    // Other text, such as a timer's duration, comes back in another spelling.
    let is_shown_mode = |key: &str| {
        (key.ends_with("mode") || matches!(key, "source" | "fan_speed" | "direction"))
            && entity.attributes.contains_key(key)
    };
    call.data.iter().any(|(key, wanted)| match wanted {
        Value::String(mode) if as_number(wanted).is_none() && (key == "effect" || is_shown_mode(key)) => {
            !entity.text_attribute(key).is_some_and(|shown| shown.eq_ignore_ascii_case(mode))
        }
        _ => false,
    })
}

fn is_equal_within(a: &Value, b: &Value, tolerance: f64) -> bool {
    a == b || as_number(a).zip(as_number(b)).is_some_and(|(a, b)| (a - b).abs() <= tolerance)
}

fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
