//! Reads a device action as the service call that it stands for, so that the policy can judge it.

use super::Parser;
use super::action::COMMON_KEYS;
use super::call::entity_call;
use super::item::{Fields, Result, did_you_mean_suffix};
use crate::definition::{CallStep, Callee, TemplatedValue};
use crate::value::Value;

const DEVICE_ACTION_KEYS: [&str; 5] = ["device_id", "domain", "type", "entity_id", "metadata"];
/// These have `turn_on`, `turn_off` and `toggle`, under those names.
const ON_OFF_DOMAINS: [&str; 4] = ["fan", "humidifier", "remote", "switch"];

/// A domain, a `type`, the service that it calls, and the keys that are passed on as its data.
const DEVICE_ACTIONS: &[(&str, &str, &str, &[&str])] = &[
    ("alarm_control_panel", "arm_away", "alarm_arm_away", &["code"]),
    ("alarm_control_panel", "arm_home", "alarm_arm_home", &["code"]),
    ("alarm_control_panel", "arm_night", "alarm_arm_night", &["code"]),
    ("alarm_control_panel", "arm_vacation", "alarm_arm_vacation", &["code"]),
    ("alarm_control_panel", "disarm", "alarm_disarm", &["code"]),
    ("alarm_control_panel", "trigger", "alarm_trigger", &["code"]),
    ("button", "press", "press", &[]),
    ("climate", "set_hvac_mode", "set_hvac_mode", &["hvac_mode"]),
    ("climate", "set_preset_mode", "set_preset_mode", &["preset_mode"]),
    ("cover", "open", "open_cover", &[]),
    ("cover", "close", "close_cover", &[]),
    ("cover", "stop", "stop_cover", &[]),
    ("cover", "open_tilt", "open_cover_tilt", &[]),
    ("cover", "close_tilt", "close_cover_tilt", &[]),
    ("cover", "set_position", "set_cover_position", &["position"]),
    ("cover", "set_tilt_position", "set_cover_tilt_position", &["position"]),
    ("humidifier", "set_humidity", "set_humidity", &["humidity"]),
    ("humidifier", "set_mode", "set_mode", &["mode"]),
    ("light", "turn_on", "turn_on", &["brightness_pct", "flash"]),
    ("light", "turn_off", "turn_off", &[]),
    ("light", "toggle", "toggle", &[]),
    ("light", "brightness_increase", "turn_on", &[]),
    ("light", "brightness_decrease", "turn_on", &[]),
    ("light", "flash", "turn_on", &["flash"]),
    ("lock", "lock", "lock", &[]),
    ("lock", "unlock", "unlock", &[]),
    ("lock", "open", "open", &[]),
    ("number", "set_value", "set_value", &["value"]),
    ("select", "select_option", "select_option", &["option"]),
    ("select", "select_first", "select_first", &[]),
    ("select", "select_last", "select_last", &[]),
    ("select", "select_next", "select_next", &["cycle"]),
    ("select", "select_previous", "select_previous", &["cycle"]),
    ("text", "set_value", "set_value", &["value"]),
    ("vacuum", "clean", "start", &[]),
    ("vacuum", "dock", "return_to_base", &[]),
    ("water_heater", "turn_on", "turn_on", &[]),
    ("water_heater", "turn_off", "turn_off", &[]),
];

impl Parser {
    pub(super) fn device_action(&mut self, fields: &Fields<'_>) -> Result<CallStep> {
        if fields.has("action") || fields.has("service") {
            return Err(fields.whole.error("put device_id under target"));
        }
        let (domain, type_item) = (fields.require("domain")?.text()?, fields.require("type")?);
        let kind = type_item.text()?;
        if domain == "mobile_app" && kind == "notify" {
            return self.phone_notification(fields);
        }

        let table_actions = DEVICE_ACTIONS
            .iter()
            .filter(|(action_domain, ..)| *action_domain == domain)
            .map(|&(_, kind, service, keys)| (kind, service, keys));
        let mut supported: Vec<_> = table_actions.collect();
        if ON_OFF_DOMAINS.contains(&domain.as_str()) {
            supported.extend(["turn_on", "turn_off", "toggle"].map(|kind| (kind, kind, &[][..])));
        }
        if supported.is_empty() {
            return Err(fields.whole.error(format!(
                "the policy cannot judge a device action of {domain:.40}; call its service instead"
            )));
        }
        let Some(&(_, service, keys)) = supported.iter().find(|(supported, ..)| *supported == kind) else {
            let kinds: Vec<_> = supported.iter().map(|(kind, ..)| *kind).collect();
            return Err(type_item
                .error(format!("{domain} has no action {kind:.40}{}", did_you_mean_suffix(&kind, &kinds))));
        };
        // The editor leaves these behind when a light's action is changed.
        let ignored_keys: &[&str] = if domain == "light" { &["brightness_pct", "flash"] } else { &[] };
        fields.allow_only_keys(&[&DEVICE_ACTION_KEYS, keys, ignored_keys, &COMMON_KEYS])?;

        let mut data: Vec<(&str, Value)> =
            keys.iter().filter_map(|&key| Some((key, fields.get(key)?.constant()))).collect();
        match (kind.as_str(), &mut data[..]) {
            ("brightness_increase", _) => data.push(("brightness_step_pct", 10.into())),
            ("brightness_decrease", _) => data.push(("brightness_step_pct", (-10).into())),
            ("flash", []) => data.push(("flash", "short".into())),
            ("set_position", []) => data.push(("position", 0.into())),
            ("set_tilt_position", []) => data.push(("tilt_position", 0.into())),
            ("set_tilt_position", [(key, _)]) => *key = "tilt_position",
            _ => {}
        }
        let entity = fields.require("entity_id")?;
        entity.entity_ids()?;
        Ok(entity_call(
            &format!("{domain}.{service}"),
            &entity.text()?,
            vec![TemplatedValue::Constant(Value::from_pairs(data))],
        ))
    }

    fn phone_notification(&mut self, fields: &Fields<'_>) -> Result<CallStep> {
        const DATA_KEYS: [&str; 3] = ["message", "title", "data"];
        fields.allow_only_keys(&[&DEVICE_ACTION_KEYS, &DATA_KEYS, &COMMON_KEYS])?;
        fields.require("message")?;
        let entries = DATA_KEYS
            .iter()
            .filter_map(|&key| Some((key, fields.get(key)?)))
            .map(|(key, item)| Ok((TemplatedValue::Constant(key.into()), self.templated_value(&item)?)));
        Ok(CallStep {
            data: vec![TemplatedValue::Map(entries.collect::<Result<_>>()?)],
            callee: Callee::MobileApp(fields.require("device_id")?.text()?),
            response_variable: None,
        })
    }
}
