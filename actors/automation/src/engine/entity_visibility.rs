//! An automation that was asked for in a chat sees only the entities that the model may see.

use std::sync::Arc;

use caesar_types::{EntityId, EntityState};

use super::Engine;
use crate::trigger::TriggerInput;
use crate::{Definition, House};

impl Engine {
    /// The house as this automation sees it.
    pub(super) fn house_for(&mut self, definition: &Definition) -> Arc<House> {
        if !definition.options.is_created_in_chat {
            return self.house.clone();
        }
        self.visible_house.get_or_insert_with(|| self.house.visible_part(&self.policy).into()).clone()
    }

    pub(super) fn put_visible_state(&mut self, entity_id: &EntityId, new: Option<&Arc<EntityState>>) {
        let Some(house) = self.visible_house.as_mut().map(Arc::make_mut) else { return };
        match new {
            Some(state) if house.registries.is_visible(state, &self.policy) => {
                house.states.insert(entity_id.clone(), state.clone())
            }
            _ => house.states.remove(entity_id),
        };
    }
}

/// Whether it is a change of an entity that `house` leaves out.
pub(super) fn is_hidden(trigger_input: &TriggerInput<'_>, house: &House) -> bool {
    matches!(trigger_input, TriggerInput::Change(change) if house.hides(&change.entity_id))
}
