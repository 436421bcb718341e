//! Judges a service call's data. Home Assistant coerces values, so a rule must read them as it will.

use caesar_config::Policy;
use caesar_config::policy::{Constraint, ServiceRule, read_number};
use serde_json::{Map, Value};

/// Fields that Home Assistant cuts to a whole number.
const TRUNCATED_FIELDS: [&str; 9] = [
    "brightness",
    "brightness_step",
    "color_temp",
    "color_temp_kelvin",
    "humidity",
    "percentage",
    "position",
    "tilt_position",
    "white",
];

/// Fields that Home Assistant clamps to a range instead of rejecting.
const CLAMPED_FIELDS: [(&str, f64, f64); 5] = [
    ("brightness", 0.0, 255.0),
    ("brightness_step", -255.0, 255.0),
    ("brightness_step_pct", -100.0, 100.0),
    ("transition", 0.0, 6553.0),
    ("white", 0.0, 255.0),
];

/// Each list holds fields that set the same thing.
const SYNONYMOUS_FIELDS: [&[&str]; 3] = [
    &["brightness", "brightness_pct", "brightness_step", "brightness_step_pct", "profile", "white"],
    &[
        "color_name",
        "color_temp",
        "color_temp_kelvin",
        "hs_color",
        "profile",
        "rgb_color",
        "rgbw_color",
        "rgbww_color",
        "xy_color",
    ],
    &["temperature", "target_temp_high", "target_temp_low"],
];

/// Rewrites each field that some rule gives a range as the number that Home Assistant would use.
/// That number is then both judged and sent.
pub fn coerce_ranged_numbers(policy: &Policy, data: &mut Map<String, Value>) {
    for (key, value) in data {
        let mut constraints = policy.services.iter().filter_map(|rule| rule.data.as_ref()?.get(key));
        if constraints.any(|constraint| matches!(constraint, Constraint::Range { .. }))
            && let Some(number) = effective_number(key, value)
            && value.as_f64() != Some(number)
        {
            *value = if number.fract() == 0.0 && number.abs() < 1e15 {
                (number as i64).into()
            } else {
                number.into()
            };
        }
    }
}

/// The number that Home Assistant would use, after truncating and clamping. `None` if it is not a number.
fn effective_number(key: &str, value: &Value) -> Option<f64> {
    let mut number = read_number(value)?;
    if TRUNCATED_FIELDS.contains(&key) {
        number = number.trunc();
    }
    if let Some(&(_, min, max)) = CLAMPED_FIELDS.iter().find(|(field, ..)| *field == key) {
        number = number.clamp(min, max);
    }
    Some(number)
}

/// Why a rule does not allow this data. A rule with `data` allows only the keys that it lists, or
/// `brightness` would get round a limit on `brightness_pct`.
pub(super) fn data_violation(rule: &ServiceRule, data: &Map<String, Value>) -> Option<String> {
    let allowed = rule.data.as_ref()?;
    for (key, value) in data {
        match allowed.get(key) {
            None => return Some(format!("the policy does not allow {key} in the data")),
            Some(constraint) if !constraint.matches(value) => {
                return Some(format!("{key} must be {constraint}"));
            }
            Some(_) => {}
        }
    }
    None
}

/// Whether a rule that asks for approval may be about this data. When in doubt it is: an extra key, a
/// synonym or a value that cannot be read does not fall through to a laxer rule.
pub(super) fn may_match_data(rule: &ServiceRule, data: &Map<String, Value>) -> bool {
    let Some(constraints) = &rule.data else { return true };
    let matches_some_key = data.iter().any(|(key, value)| match constraints.get(key) {
        Some(constraint) => !is_surely_outside(constraint, key, value),
        None => constraints.keys().any(|listed| are_synonyms(listed, key)),
    });
    matches_some_key || data.is_empty()
}

fn is_surely_outside(constraint: &Constraint, key: &str, value: &Value) -> bool {
    match constraint {
        Constraint::Any => false,
        Constraint::Range { min, max } => {
            effective_number(key, value).is_some_and(|number| !(*min..=*max).contains(&number))
        }
        Constraint::OneOf(listed) => listed.iter().all(|one| surely_differ(key, one, value)),
    }
}

/// Whether Home Assistant would still tell `value` from `listed` after coercing it to that type.
fn surely_differ(key: &str, listed: &Value, value: &Value) -> bool {
    match (listed, value) {
        (Value::Array(listed), Value::Array(items)) => {
            listed.len() != items.len()
                || listed.iter().zip(items).any(|(listed, item)| surely_differ(key, listed, item))
        }
        // A list of one may stand for its item, and the other way round.
        (Value::Array(listed), _) => listed.iter().all(|listed| surely_differ(key, listed, value)),
        (_, Value::Array(items)) => items.iter().all(|item| surely_differ(key, listed, item)),
        (Value::Object(_), _) | (_, Value::Object(_) | Value::Null) => false,
        (Value::Number(listed), _) => {
            effective_number(key, value).is_some_and(|number| Some(number) != listed.as_f64())
        }
        (Value::Bool(listed), _) => as_boolean(value) == Some(!listed),
        (Value::String(listed), _) => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            normalised(listed) != normalised(&text)
                && read_number(&listed.as_str().into())
                    .is_none_or(|number| effective_number(key, value).is_some_and(|used| used != number))
        }
        (Value::Null, _) => true,
    }
}

fn as_boolean(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::Number(number) => Some(number.as_f64() != Some(0.0)),
        Value::String(text) => match normalised(text).as_str() {
            "1" | "true" | "yes" | "on" | "enable" => Some(true),
            "0" | "false" | "no" | "off" | "disable" => Some(false),
            _ => None,
        },
        _ => None,
    }
}

/// Lower-cases the text and removes white space, as Home Assistant reads a colour's name.
fn normalised(text: &str) -> String {
    text.to_lowercase().replace(char::is_whitespace, "")
}

fn are_synonyms(a: &str, b: &str) -> bool {
    SYNONYMOUS_FIELDS.iter().any(|fields| fields.contains(&a) && fields.contains(&b))
}

/// Whether the data of a `turn_on` may set the level to zero, which Home Assistant takes for `turn_off`.
pub(super) fn may_be_zero_level(data: &Map<String, Value>) -> bool {
    const LEVELS: [&str; 6] =
        ["brightness", "brightness_pct", "brightness_step", "brightness_step_pct", "percentage", "white"];
    data.iter().any(|(key, value)| {
        LEVELS.contains(&key.as_str()) && effective_number(key, value).is_none_or(|level| level < 1.0)
    })
}
