//! The values of variables and templates. They are minijinja's, with objects for states and times.

pub(crate) mod delegated_variables;
pub(crate) mod literal;
pub(crate) mod parsed_with_text;
pub(crate) mod python_format;
mod state;
pub(crate) mod stored;
pub(crate) mod temporal;

use std::sync::Arc;

use caesar_types::EntityState;
pub(crate) use minijinja::Value;
use minijinja::value::{Serde, ValueKind};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) use self::state::{StateObject, attribute};
use self::temporal::Temporal;

const MAX_VARIABLES_BYTES: usize = 1 << 20;

pub(crate) fn none() -> Value {
    Value::from(())
}

pub(crate) fn from_json(json: &impl Serialize) -> Value {
    Value::from(Serde(json))
}

pub(crate) fn from_state(state: Option<&Arc<EntityState>>) -> Value {
    match state {
        Some(state) => Value::from_object(StateObject(state.clone())),
        None => none(),
    }
}

/// A state becomes an object, and a time becomes text.
pub(crate) fn to_json(value: &Value) -> Json {
    if let Some(state) = value.downcast_object_ref::<StateObject>() {
        return state.to_json();
    }
    if let Some(time) = value.downcast_object_ref::<Temporal>() {
        return time.iso_format("T").into();
    }
    match value.kind() {
        ValueKind::Map => pairs(value).map(|(key, item)| (key.to_string(), to_json(&item))).collect(),
        ValueKind::Seq | ValueKind::Iterable => items(value).map(|item| to_json(&item)).collect(),
        _ => serde_json::to_value(value).unwrap_or_default(),
    }
}

/// A list's items or a map's keys. Any other value has none.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = Value> + use<> {
    value.as_object().and_then(|object| object.try_iter()).into_iter().flatten()
}

pub(crate) fn pairs(map: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    map.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

pub(crate) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// A list's items, or else the value itself.
pub(crate) fn one_or_many(value: &Value) -> Vec<Value> {
    if is_list(value) { items(value).collect() } else { vec![value.clone()] }
}

/// A map's value for a key. It is undefined if there is none.
pub(crate) fn field(map: &Value, key: &str) -> Value {
    map.get_attr(key).unwrap_or_default()
}

/// What Python's `float()` gives.
pub(crate) fn to_float(value: &Value) -> Option<f64> {
    match value.kind() {
        ValueKind::String => value.as_str()?.trim().replace('_', "").parse().ok(),
        ValueKind::Bool => Some(f64::from(u8::from(value.is_true()))),
        ValueKind::Number if value.is_integer() => Some(i128::try_from(value.clone()).ok()? as f64),
        ValueKind::Number => f64::try_from(value.clone()).ok(),
        _ => None,
    }
}

/// A boolean as Home Assistant reads one: also a number, or a word such as `on`.
pub(crate) fn to_bool(value: &Value) -> Option<bool> {
    match value.kind() {
        ValueKind::Bool | ValueKind::Number => Some(value.is_true()),
        _ => match value.as_str()?.trim().to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" | "enable" => Some(true),
            "0" | "false" | "no" | "off" | "disable" => Some(false),
            _ => None,
        },
    }
}

/// A run's variables by name. It is cheap to clone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Variables(Arc<Vec<Variable>>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Variable(Arc<str>, #[serde(with = "stored")] Value);

impl Variables {
    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(variable_name, _)| *variable_name == name).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|Variable(name, value)| (&**name, value))
    }

    pub(crate) fn set(&mut self, name: &str, value: Value) {
        self.replace(name, Some(value));
    }

    pub(crate) fn with(mut self, name: &str, value: Value) -> Self {
        self.set(name, value);
        self
    }

    /// Sets or removes a variable, and gives what it was.
    pub(crate) fn replace(&mut self, name: &str, value: Option<Value>) -> Option<Value> {
        let all = Arc::make_mut(&mut self.0);
        match (all.iter().position(|Variable(variable_name, _)| **variable_name == *name), value) {
            (Some(index), Some(value)) => Some(std::mem::replace(&mut all[index].1, value)),
            (Some(index), None) => Some(all.remove(index).1),
            (None, value) => {
                all.extend(value.map(|value| Variable(name.into(), value)));
                None
            }
        }
    }

    /// Fails if they are too big to be stored with each step.
    pub(crate) fn check_size(&self) -> Result<(), String> {
        match serde_json::to_vec(self) {
            Ok(json) if json.len() <= MAX_VARIABLES_BYTES => Ok(()),
            _ => Err("the run's variables are over 1 MiB".into()),
        }
    }
}
