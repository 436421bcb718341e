//! One entity's state.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntityState {
    pub entity_id: String,
    pub state: String,
    /// Tokens are dropped on the way in, so that nothing can pass one on.
    #[serde(deserialize_with = "without_tokens")]
    pub attributes: Map<String, Value>,
    pub last_changed: String,
    pub last_updated: String,
    #[serde(skip_serializing)]
    pub context: Cause,
}

/// What Home Assistant calls a context: the call or event that led to a change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub id: String,
    pub parent_id: Option<String>,
}

impl EntityState {
    pub fn domain(&self) -> &str {
        domain_of(&self.entity_id)
    }

    pub fn name(&self) -> &str {
        self.text("friendly_name").unwrap_or(&self.entity_id)
    }

    pub fn device_class(&self) -> Option<&str> {
        self.text("device_class")
    }

    pub fn is_available(&self) -> bool {
        self.state != "unavailable"
    }

    /// The entities of a group or a scene. ZHA and MQTT groups use the second name.
    pub(crate) fn members(&self) -> impl Iterator<Item = &str> {
        let lists = ["entity_id", "group_entities"]
            .into_iter()
            .filter_map(|key| self.attributes.get(key)?.as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    pub(crate) fn text(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute)?.as_str()
    }
}

pub(crate) fn domain_of(entity_id: &str) -> &str {
    entity_id.split_once('.').map_or("", |(domain, _)| domain)
}

fn without_tokens<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map<String, Value>, D::Error> {
    let mut attributes = Map::deserialize(deserializer)?;
    strip_tokens(&mut attributes);
    Ok(attributes)
}

pub(crate) fn strip_tokens(fields: &mut Map<String, Value>) {
    fn keep(value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                return !["token=", "Token=", "authSig=", "api_key="].iter().any(|mark| text.contains(mark));
            }
            Value::Array(items) => items.retain_mut(keep),
            Value::Object(fields) => strip_tokens(fields),
            _ => {}
        }
        true
    }
    fields.retain(|key, value| !key.ends_with("token") && !key.starts_with("entity_picture") && keep(value));
}
