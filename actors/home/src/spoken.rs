//! The house as the reflex knows it.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_reflex::{House, Language, Plan, Thing};

use crate::mirror::{Mirror, Record};
use crate::{EntityState, Home};

impl Home {
    /// The calls that a plain sentence asks for. `None` if there is any doubt, or no live house.
    pub async fn understand(
        &self,
        text: &str,
        language: &Arc<Language>,
        policy: &Arc<Policy>,
    ) -> Option<Plan> {
        self.settle().await.then_some(())?;
        let mirror = self.0.mirror.read();
        let index = || Arc::new(House::new(language.clone(), things(&mirror, policy)));
        let states = |id: &str| mirror.state(id).map(|entity| (entity.state.as_str(), &entity.attributes));
        self.0.spoken.of(&mirror, policy, index).understand(text, &states)
    }
}

fn things(mirror: &Mirror, policy: &Policy) -> Vec<Thing> {
    let registry = mirror.registry();
    let thing = |entity: &Arc<EntityState>| {
        let (id, is_visible) = (&entity.entity_id, mirror.is_visible(entity, policy));
        // Home Assistant hides these until told otherwise, so a rule for them is the better sign of what is wanted.
        let is_wanted = matches!(entity.domain(), "lock" | "valve") && policy.has_rule_in(entity.domain());
        (is_visible || (is_wanted && registry.is_primary(id))).then_some(())?;
        let place = registry.place(id);
        let (area, floor) = (
            place.area.and_then(|id| registry.areas.get(&id)),
            place.floor.and_then(|id| registry.floors.get(&id)),
        );
        Some(Thing {
            entity_id: id.clone(),
            name: entity.text("friendly_name").or(id.split('.').nth(1))?.to_owned(),
            aliases: registry.aliases.get(id).cloned().unwrap_or_default(),
            device_class: entity.device_class().map(Into::into),
            area: area.into_iter().flat_map(Record::names).cloned().collect(),
            floor: floor.into_iter().flat_map(Record::names).cloned().collect(),
            is_group: entity.domain() != "scene" && entity.members().next().is_some(),
            is_unreadable: !is_visible,
        })
    };
    mirror.states().filter_map(thing).collect()
}
