//! Warns of automations and triggers that name entities which Home Assistant does not have.

use std::collections::HashSet;
use std::sync::Arc;

use caesar_config::closest_spellings;
use caesar_config::triggers::{TriggerFile, TriggerSource};
use caesar_home::EntityState;

use crate::automations::LoadedAutomations;

/// Finding near names is slow, and `caesar doctor` lists them all.
const MAX_WARNINGS: usize = 100;

/// It is slow in a large house, so it belongs on a blocking thread.
pub(crate) fn warn_of_unknown_entities(
    file: &TriggerFile,
    automations: &LoadedAutomations,
    states: &[Arc<EntityState>],
) {
    let known: HashSet<_> = states
        .iter()
        .map(|state| state.entity_id.as_str())
        .chain(automations.by_entity.keys().map(|id| id.as_str()))
        .collect();
    let mut unknown = Vec::new();
    for trigger in file.triggers.iter().filter(|trigger| trigger.enabled) {
        let TriggerSource::HaEvent(filter) = &trigger.source else { continue };
        let missing = filter.entities.iter().filter(|pattern| {
            !known.contains(pattern.as_str()) && !known.iter().any(|id| pattern.matches(id))
        });
        unknown.extend(missing.map(|pattern| (&trigger.id, pattern.to_string())));
    }
    for definition in automations.files.definitions().filter(|definition| !definition.is_off_at_each_start())
    {
        unknown.extend(
            definition
                .entities()
                .iter()
                .filter(|id| !known.contains(id.as_str()))
                .map(|id| (&definition.id, id.to_string())),
        );
    }
    for (trigger_id, entity_id) in unknown.into_iter().take(MAX_WARNINGS) {
        let near = closest_spellings(&entity_id, known.iter().copied(), 3);
        tracing::warn!(trigger_id = &**trigger_id, entity_id, ?near, "Home Assistant has no such entity");
    }
}
