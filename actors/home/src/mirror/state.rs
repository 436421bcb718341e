//! Reads states and events' data from Home Assistant, without the tokens that they may hold.

use std::collections::BTreeMap;

use caesar_types::{ChangeContext, EntityId, EntityState};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A more deeply nested attribute is left out, so that an audit row with this state can still be parsed.
const MAX_ATTRIBUTE_DEPTH: usize = 32;

/// A state as Home Assistant sends it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct RawState {
    entity_id: EntityId,
    state: String,
    attributes: Option<Box<RawValue>>,
    last_changed: String,
    last_updated: String,
    context: ChangeContext,
}

impl From<RawState> for EntityState {
    fn from(
        RawState { entity_id, state, attributes, last_changed, last_updated, context }: RawState,
    ) -> Self {
        let attributes =
            attributes.map(|json| parse_fields_without_tokens(&json, &entity_id)).unwrap_or_default();
        Self { entity_id, state, attributes, last_changed, last_updated, context }
    }
}

/// Reads an entity's attributes or an event's data, without tokens. A field that cannot be read or is
/// nested too deeply is left out, and logged under the name of its `owner`.
pub(crate) fn parse_fields_without_tokens(json: &RawValue, owner: &str) -> Map<String, Value> {
    let mut left_out = Vec::new();
    let mut fields: Map<String, Value> = serde_json::from_str(json.get()).unwrap_or_else(|_| {
        let mut fields = Map::new();
        for (key, field) in
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json.get()).unwrap_or_default()
        {
            match serde_json::from_str(field.get()) {
                Ok(value) => _ = fields.insert(key, value),
                Err(_) => left_out.push(key),
            }
        }
        fields
    });
    left_out.extend(
        fields.iter().filter(|(_, value)| depth(value) > MAX_ATTRIBUTE_DEPTH).map(|(key, _)| key.clone()),
    );
    if !left_out.is_empty() {
        tracing::warn!(owner, ?left_out, "left out fields from Home Assistant that cannot be read");
        fields.retain(|key, _| !left_out.contains(key));
    }
    strip_tokens(&mut fields);
    fields
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Removes, at any depth, the fields and URLs that hold access tokens.
pub(crate) fn strip_tokens(fields: &mut Map<String, Value>) {
    fn strip_nested_and_should_keep(value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                return !["token=", "Token=", "authSig=", "api_key="].iter().any(|mark| text.contains(mark));
            }
            Value::Array(items) => items.retain_mut(strip_nested_and_should_keep),
            Value::Object(fields) => strip_tokens(fields),
            _ => {}
        }
        true
    }
    fields.retain(|key, value| {
        !key.ends_with("token") && !key.starts_with("entity_picture") && strip_nested_and_should_keep(value)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_that_cannot_be_read_is_left_out_alone() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        for odd in [nested(130), nested(40), "1e999".into(), r#""\ud800""#.into()] {
            let json = format!(
                r#"{{"entity_id": "a.b", "state": "1", "attributes": {{"odd": {odd}, "plain": 2}}}}"#
            );
            let entity = EntityState::from(serde_json::from_str::<RawState>(&json).unwrap());
            assert_eq!(Value::from(entity.attributes), serde_json::json!({"plain": 2}));
        }
    }
}
