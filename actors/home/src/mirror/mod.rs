//! A copy of the house, so that resolving a target or reading a state needs no round trip.

mod derived;
mod registry;
#[cfg(test)]
pub(crate) mod sample;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_config::{Policy, nearest};
use caesar_gate::{Failure, ToolError, judge};

pub(crate) use derived::Derived;
pub(crate) use registry::{Index, Record, Registry, Service};
pub use state::{Cause, EntityState};
pub(crate) use state::{domain_of, strip_tokens};

#[derive(Default)]
pub(crate) struct Mirror {
    states: BTreeMap<String, Arc<EntityState>>,
    registry: Registry,
    /// Rises whenever something other than a state's value changes.
    layout: u64,
}

impl Mirror {
    pub(crate) fn state(&self, entity_id: &str) -> Option<&Arc<EntityState>> {
        self.states.get(entity_id)
    }

    /// In order of id.
    pub(crate) fn states(&self) -> impl Iterator<Item = &Arc<EntityState>> {
        self.states.values()
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn layout(&self) -> u64 {
        self.layout
    }

    pub(crate) fn put(&mut self, state: Arc<EntityState>) {
        if let Some(known) = self.states.get_mut(&state.entity_id) {
            self.layout +=
                u64::from(known.name() != state.name() || known.device_class() != state.device_class());
            *known = state;
        } else {
            self.layout += 1;
            self.states.insert(state.entity_id.clone(), state);
        }
    }

    pub(crate) fn remove(&mut self, entity_id: &str) {
        self.layout += 1;
        self.states.remove(entity_id);
    }

    pub(crate) fn replace_states(&mut self, states: Vec<Arc<EntityState>>) {
        self.layout += 1;
        self.states = states.into_iter().map(|state| (state.entity_id.clone(), state)).collect();
    }

    pub(crate) fn replace_registry(&mut self, registry: Registry) {
        self.layout += 1;
        self.registry = registry;
    }

    /// The model sees an entity that is exposed to Assist, or that the policy names.
    pub(crate) fn is_visible(&self, entity: &EntityState, policy: &Policy) -> bool {
        let id = &entity.entity_id;
        self.registry
            .is_exposed(id)
            .unwrap_or_else(|| self.registry.is_primary(id) && is_exposed_by_default(entity))
            || judge::names(policy, id, &self.registry.place(id))
    }

    /// To the model, an entity that it may not see is one that does not exist.
    pub(crate) fn require_visible(&self, entity_ids: &[String], policy: &Policy) -> Result<(), ToolError> {
        let is_visible = |state: &EntityState| self.is_visible(state, policy);
        let unseen = entity_ids.iter().find(|id| !self.state(id).is_some_and(|state| is_visible(state)));
        unseen.map_or(Ok(()), |id| Err(self.no_such_entity(id, is_visible)))
    }

    /// Suggests near names, from among those that `may_suggest` admits.
    pub(crate) fn no_such_entity(
        &self,
        entity_id: &str,
        may_suggest: impl Fn(&EntityState) -> bool,
    ) -> ToolError {
        let known = self.states().filter(|state| may_suggest(state)).map(|state| state.entity_id.as_str());
        not_found("entity", entity_id, known)
    }
}

pub(crate) fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> ToolError {
    Failure::NotFound.because(match nearest(name, known, 3).as_slice() {
        [] => format!("there is no {kind} {name}"),
        near => format!("there is no {kind} {name}; did you mean {}?", near.join(" or ")),
    })
}

/// What Assist exposes until the owner says otherwise.
fn is_exposed_by_default(entity: &EntityState) -> bool {
    let class = entity.device_class().unwrap_or_default();
    match entity.domain() {
        "climate" | "cover" | "fan" | "humidifier" | "light" | "media_player" | "scene" | "switch"
        | "todo" => true,
        "vacuum" | "water_heater" => true,
        "binary_sensor" => {
            matches!(class, "door" | "garage_door" | "lock" | "motion" | "opening" | "presence" | "window")
        }
        "sensor" => {
            matches!(
                class,
                "aqi" | "carbon_dioxide" | "carbon_monoxide" | "humidity" | "pm10" | "pm25" | "temperature"
            ) || class == "volatile_organic_compounds"
        }
        _ => false,
    }
}
