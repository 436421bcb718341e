//! Warns of triggers on entities that Home Assistant does not have.

use std::sync::Arc;

use caesar_config::nearest;
use caesar_config::triggers::TriggerFile;
use caesar_home::EntityState;

use super::index::event_filter_of;

/// It is slow in a large house, so it belongs on a blocking thread.
pub(super) fn warn_of_unknown_entities(file: &TriggerFile, states: &[Arc<EntityState>]) {
    let entity_ids = || states.iter().map(|state| state.entity_id.as_str());
    for trigger in &file.triggers {
        for pattern in event_filter_of(trigger).into_iter().flat_map(|filter| &filter.entities) {
            if !entity_ids().any(|entity_id| pattern.matches(entity_id)) {
                let (trigger_id, near) = (&*trigger.id, nearest(pattern.as_str(), entity_ids(), 3));
                tracing::warn!(trigger_id, entity_id = %pattern, ?near, "Home Assistant has no such entity");
            }
        }
    }
}
