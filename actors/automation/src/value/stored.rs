//! How a value is stored with a waiting run, for `#[serde(with)]`. This is part of the database's format.

use std::sync::Arc;

use caesar_types::{ChangeContext, EntityState};
use minijinja::value::ValueKind;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

use super::parsed_with_text::{ParsedWithText, parse_and_keep_text};
use super::temporal::Temporal;
use super::{StateObject, Value, from_json, items, pairs, to_json};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored {
    List(Vec<Stored>),
    /// Pairs, because a key need not be text.
    Map(Vec<(Stored, Stored)>),
    State(Arc<EntityState>, ChangeContext),
    Time(Temporal),
    /// The text that a list or a map was read from.
    Parsed(Arc<str>),
    #[serde(untagged)]
    Scalar(Json),
}

impl From<&Value> for Stored {
    fn from(value: &Value) -> Self {
        if let Some(StateObject(state)) = value.downcast_object_ref() {
            return Self::State(state.clone(), state.context.clone());
        }
        if let Some(&time) = value.downcast_object_ref() {
            return Self::Time(time);
        }
        if let Some(ParsedWithText { text, .. }) = value.downcast_object_ref() {
            return Self::Parsed(text.clone());
        }
        match value.kind() {
            ValueKind::Map => {
                Self::Map(pairs(value).map(|(key, item)| ((&key).into(), (&item).into())).collect())
            }
            ValueKind::Seq | ValueKind::Iterable => {
                Self::List(items(value).map(|item| (&item).into()).collect())
            }
            _ => Self::Scalar(to_json(value)),
        }
    }
}

impl Stored {
    fn into_value(self) -> Value {
        match self {
            Self::List(items) => items.into_iter().map(Self::into_value).collect(),
            Self::Map(pairs) => {
                Value::from_pairs(pairs.into_iter().map(|(key, item)| (key.into_value(), item.into_value())))
            }
            Self::State(mut state, context) => {
                Arc::make_mut(&mut state).context = context;
                Value::from_object(StateObject(state))
            }
            Self::Time(time) => time.into(),
            Self::Parsed(text) => parse_and_keep_text(&text),
            Self::Scalar(json) => from_json(&json),
        }
    }
}

pub(crate) fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    Stored::from(value).serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    Stored::deserialize(deserializer).map(Stored::into_value)
}

/// A value that can be a field of a stored struct, inside an `Option` or a `Vec` too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredValue(#[serde(with = "self")] pub(crate) Value);
