//! Gives the reflex the names and states of the entities.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_reflex::{Entity, EntityIndex, Language, Plan};

use crate::mirror::{Record, Snapshot};
use crate::{EntityState, Home};

impl Home {
    /// The calls that a plain sentence asks for. `None` if there is any doubt, or no live house.
    pub async fn understand(
        &self,
        text: &str,
        language: &Arc<Language>,
        policy: &Arc<Policy>,
    ) -> Option<Plan> {
        if !self.wait_for_link().await {
            return None;
        }
        let language = language.clone();
        let build = move |snapshot: &Snapshot, policy: &Policy| {
            Arc::new(EntityIndex::new(language, reflex_entities(snapshot, policy)))
        };
        let index = self.0.reflex_index.get(&self.0.mirror, policy, build).await;
        let mirror = self.0.mirror.read();
        let states = |id: &str| mirror.state(id).map(|entity| (entity.state.as_str(), &entity.attributes));
        index.understand(text, &states)
    }
}

fn reflex_entities(snapshot: &Snapshot, policy: &Policy) -> Vec<Entity> {
    let registry = &snapshot.registry;
    let to_reflex_entity = |entity: &Arc<EntityState>| {
        let (id, is_visible) = (&entity.entity_id, registry.is_visible(entity, policy));
        // Home Assistant does not expose these by default, so a policy rule for their domain counts instead.
        let is_lock_or_valve_with_rule =
            matches!(entity.domain(), "lock" | "valve") && policy.has_rule_in(entity.domain());
        if !(is_visible || (is_lock_or_valve_with_rule && registry.is_primary(id))) {
            return None;
        }
        let place = registry.place(id);
        let (area, floor) = (
            place.area.and_then(|id| registry.areas.get(&id)),
            place.floor.and_then(|id| registry.floors.get(&id)),
        );
        Some(Entity {
            entity_id: id.to_string(),
            name: entity.text_attribute("friendly_name").unwrap_or(id.object_id()).to_owned(),
            aliases: registry.aliases_of(id).to_vec(),
            device_class: entity.device_class().map(Into::into),
            area: area.into_iter().flat_map(Record::names).cloned().collect(),
            floor: floor.into_iter().flat_map(Record::names).cloned().collect(),
            is_group: entity.domain() != "scene" && entity.members().next().is_some(),
            is_unreadable: !is_visible,
        })
    };
    snapshot.states.iter().filter_map(to_reflex_entity).collect()
}
