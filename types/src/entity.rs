//! An entity's state, as Home Assistant gives it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::EntityId;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct EntityState {
    pub entity_id: EntityId,
    pub state: String,
    /// Tokens are dropped on the way in, so that nothing can pass one on.
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    pub last_changed: String,
    pub last_updated: String,
    #[serde(skip_serializing)]
    pub context: ChangeContext,
}

/// Home Assistant's context: the call or event that led to a change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangeContext {
    pub id: String,
    pub parent_id: Option<String>,
    pub user_id: Option<String>,
}

/// An event from Home Assistant's event bus.
#[derive(Debug, Clone, Default)]
pub struct HomeEvent {
    pub event_type: String,
    pub data: Map<String, Value>,
    pub context: ChangeContext,
}

impl EntityState {
    pub fn domain(&self) -> &str {
        self.entity_id.domain()
    }

    pub fn name(&self) -> &str {
        self.text_attribute("friendly_name").unwrap_or(&self.entity_id)
    }

    pub fn device_class(&self) -> Option<&str> {
        self.text_attribute("device_class")
    }

    pub fn is_available(&self) -> bool {
        self.state != "unavailable"
    }

    /// Whether its state is neither `unavailable` nor `unknown`.
    pub fn has_value(&self) -> bool {
        self.is_available() && self.state != "unknown"
    }

    /// The bits of its `supported_features`.
    pub fn supported_features(&self) -> u64 {
        self.attributes.get("supported_features").and_then(Value::as_u64).unwrap_or(0)
    }

    /// The entities of a group or a scene. ZHA and MQTT groups list them in `group_entities`.
    pub fn members(&self) -> impl Iterator<Item = &str> {
        let lists = ["entity_id", "group_entities"]
            .into_iter()
            .filter_map(|key| self.attributes.get(key)?.as_array());
        lists.flatten().filter_map(Value::as_str)
    }

    pub fn text_attribute(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute)?.as_str()
    }
}
