//! The house's tools, apart from `call_service`. Those that read show only what the model may see.

mod fire_event;
mod get_history;
mod get_states;

use caesar_gate::{Catalogue, NameTaken};
use caesar_types::EntityId;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Home;

impl Home {
    pub fn register_tools(&self, catalogue: &Catalogue) -> Result<(), NameTaken> {
        catalogue.register(fire_event::spec(), fire_event::FireEvent(self.clone()))?;
        catalogue.register(get_states::spec(), get_states::GetStates(self.clone()))?;
        catalogue.register(get_history::spec(), get_history::GetHistory(self.clone()))
    }
}

/// One id, a list, or ids between commas.
fn deserialize_entity_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<EntityId>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let texts =
        value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice).iter().filter_map(Value::as_str);
    Ok(texts
        .flat_map(|text| text.split(','))
        .map(|id| id.trim().to_lowercase())
        .filter(|id| !id.is_empty())
        .map(EntityId::from)
        .collect())
}
