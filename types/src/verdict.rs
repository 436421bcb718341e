//! The parts of a verdict that are stored with a call's row.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::EntityId;

/// From the most permissive to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Allow,
    /// Only once a person has approved it.
    Confirm,
    Deny,
}

/// Where an entity is, in the terms that rules use.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntityLocation {
    pub area: Option<String>,
    pub floor: Option<String>,
    pub labels: Vec<String>,
}

/// An entity that a service call would affect.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReachedEntity {
    pub entity_id: EntityId,
    #[serde(rename = "place")]
    pub location: EntityLocation,
    /// The groups through which it is reached.
    #[serde(rename = "via")]
    pub via_groups: Vec<EntityId>,
    /// It is a lock, door, gate or alarm, or a scene that sets one.
    pub is_entrance: bool,
    /// `Some` if the entity is reached through a scene that sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scene_effect: Option<SceneEffect>,
}

/// What a scene does to one of its entities.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SceneEffect {
    /// The call gives the state, which amounts to calling this service.
    Service { name: String, data: Map<String, Value> },
    /// Home Assistant lists a stored scene's entities, and not their states.
    Unknown,
}
