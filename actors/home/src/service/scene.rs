//! The service calls that a state in `scene.apply` or `scene.create` amounts to.

use caesar_types::SceneEffect;
use serde_json::{Map, Value};

/// A domain, an attribute, the service that sets it, and that service's field.
pub(super) const ATTRIBUTE_SERVICES: [(&str, &str, &str, &str); 24] = [
    ("climate", "temperature", "set_temperature", "temperature"),
    ("climate", "target_temp_high", "set_temperature", "target_temp_high"),
    ("climate", "target_temp_low", "set_temperature", "target_temp_low"),
    ("climate", "humidity", "set_humidity", "humidity"),
    ("climate", "fan_mode", "set_fan_mode", "fan_mode"),
    ("climate", "preset_mode", "set_preset_mode", "preset_mode"),
    ("climate", "swing_mode", "set_swing_mode", "swing_mode"),
    ("cover", "current_position", "set_cover_position", "position"),
    ("cover", "current_tilt_position", "set_cover_tilt_position", "tilt_position"),
    ("fan", "percentage", "set_percentage", "percentage"),
    ("fan", "preset_mode", "set_preset_mode", "preset_mode"),
    ("fan", "oscillating", "oscillate", "oscillating"),
    ("fan", "direction", "set_direction", "direction"),
    ("humidifier", "humidity", "set_humidity", "humidity"),
    ("humidifier", "mode", "set_mode", "mode"),
    ("media_player", "volume_level", "volume_set", "volume_level"),
    ("media_player", "is_volume_muted", "volume_mute", "is_volume_muted"),
    ("media_player", "source", "select_source", "source"),
    ("media_player", "sound_mode", "select_sound_mode", "sound_mode"),
    ("media_player", "media_content_id", "play_media", "media_content_id"),
    ("vacuum", "fan_speed", "set_fan_speed", "fan_speed"),
    ("valve", "current_position", "set_valve_position", "position"),
    ("water_heater", "temperature", "set_temperature", "temperature"),
    ("water_heater", "away_mode", "set_away_mode", "away_mode"),
];

/// Stands for a service that is not known. Only a rule for the whole domain allows it.
const UNKNOWN_SERVICE: &str = "reproduce_state";

/// `scene_state` is a state, or a map of `state` and attributes.
pub(super) fn effects(domain: &str, scene_state: &Value) -> Vec<SceneEffect> {
    let mut attributes = scene_state.as_object().cloned().unwrap_or_default();
    let state = match attributes.remove("state").as_ref().unwrap_or(scene_state) {
        Value::String(state) => state.clone(),
        Value::Bool(is_on) => if *is_on { "on" } else { "off" }.to_owned(),
        other => other.to_string(),
    };
    let call = |service: &str, data| SceneEffect::Service { name: format!("{domain}.{service}"), data };
    let one_field = |field: &str, value: Value| Map::from_iter([(field.to_owned(), value)]);
    if (domain, state.as_str()) == ("light", "on") {
        return vec![call("turn_on", attributes)];
    }

    let mut effects = Vec::new();
    let mut is_fully_known = true;
    match service_for_state(domain, &state) {
        Some((service, Some(field))) => effects.push(call(&service, one_field(field, state.into()))),
        Some((service, None)) => effects.push(call(&service, Map::new())),
        None => {
            effects.push(call(UNKNOWN_SERVICE, Map::new()));
            is_fully_known = false;
        }
    }
    for (attribute, value) in attributes {
        match ATTRIBUTE_SERVICES.iter().find(|known| (known.0, known.1) == (domain, &attribute)) {
            Some((_, _, service, field)) => effects.push(call(service, one_field(field, value))),
            None => is_fully_known = false,
        }
    }
    if !is_fully_known {
        effects.push(SceneEffect::Unknown);
    }
    effects
}

/// The service, and the field that takes the state if it has one.
pub(super) fn service_for_state(domain: &str, state: &str) -> Option<(String, Option<&'static str>)> {
    let (service, field) = match (domain, state) {
        ("lock", "locked" | "locking") => ("lock", None),
        ("lock", "unlocked" | "unlocking") => ("unlock", None),
        ("lock", "open" | "opening") => ("open", None),
        ("cover", "open" | "opening") => ("open_cover", None),
        ("cover", "closed" | "closing") => ("close_cover", None),
        ("valve", "open" | "opening") => ("open_valve", None),
        ("valve", "closed" | "closing") => ("close_valve", None),
        ("alarm_control_panel", "disarmed") => ("alarm_disarm", None),
        ("alarm_control_panel", "triggered") => ("alarm_trigger", None),
        ("alarm_control_panel", _) => {
            return Some((format!("alarm_arm_{}", state.strip_prefix("armed_")?), None));
        }
        ("climate", _) => ("set_hvac_mode", Some("hvac_mode")),
        ("number" | "input_number" | "text" | "input_text" | "counter", _) => ("set_value", Some("value")),
        ("select" | "input_select", _) => ("select_option", Some("option")),
        ("media_player", "playing") => ("media_play", None),
        ("media_player", "paused") => ("media_pause", None),
        ("vacuum", "cleaning") => ("start", None),
        ("vacuum", "docked" | "returning") => ("return_to_base", None),
        (_, "on") => ("turn_on", None),
        (_, "off") => ("turn_off", None),
        _ => return None,
    };
    Some((service.to_owned(), field))
}
