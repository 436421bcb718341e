//! A copy of the house, so that resolving a target or reading a state needs no round trip.

mod cache;
mod lookups;
mod registry;
mod service_field;
mod state;
#[cfg(test)]
pub(crate) mod test_house;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use cache::MetadataCache;
use caesar_config::{Policy, closest_spellings};
use caesar_gate::{ToolError, ToolErrorKind, judge};
use caesar_types::{EntityId, EntityState};
pub(crate) use registry::{Registry, RegistryEntry, RegistryTable, Service};
pub(crate) use service_field::ServiceField;
pub(crate) use state::{RawState, parse_fields_without_tokens, strip_tokens};

#[derive(Default)]
pub(crate) struct Mirror {
    states: BTreeMap<EntityId, Arc<EntityState>>,
    registry: Arc<Registry>,
    /// Rises when entities, their names, classes or members, or the registries change.
    metadata_version: u64,
}

/// The mirror at one moment, for work that is too slow to do under its lock.
pub(crate) struct Snapshot {
    /// In order of id.
    pub(crate) states: Vec<Arc<EntityState>>,
    pub(crate) registry: Arc<Registry>,
}

impl Snapshot {
    pub(crate) fn visible<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<EntityState>> {
        self.states.iter().filter(|entity| self.registry.is_visible(entity, policy))
    }

    pub(crate) fn hidden<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<EntityState>> {
        self.states.iter().filter(|entity| !self.registry.is_visible(entity, policy))
    }
}

/// Runs slow work on a blocking thread. If it panics, the panic resumes in the calling task.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(output) => output,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task.
        Err(_) => std::future::pending().await,
    }
}

impl Mirror {
    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot { states: self.states().cloned().collect(), registry: self.registry.clone() }
    }

    pub(crate) fn state(&self, entity_id: &str) -> Option<&Arc<EntityState>> {
        self.states.get(entity_id)
    }

    /// In order of id.
    pub(crate) fn states(&self) -> impl Iterator<Item = &Arc<EntityState>> {
        self.states.values()
    }

    pub(crate) fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Rises when entities, their names, classes or members, or the registries change.
    pub(crate) fn metadata_version(&self) -> u64 {
        self.metadata_version
    }

    /// Inserts or replaces the state of one entity.
    pub(crate) fn set_state(&mut self, state: Arc<EntityState>) {
        if let Some(stored_state) = self.states.get_mut(&state.entity_id) {
            self.metadata_version += u64::from(
                stored_state.name() != state.name()
                    || stored_state.device_class() != state.device_class()
                    || stored_state.members().ne(state.members()),
            );
            *stored_state = state;
        } else {
            self.metadata_version += 1;
            self.states.insert(state.entity_id.clone(), state);
        }
    }

    pub(crate) fn remove(&mut self, entity_id: &str) {
        self.metadata_version += 1;
        self.states.remove(entity_id);
    }

    pub(crate) fn replace_states(&mut self, states: Vec<Arc<EntityState>>) {
        self.metadata_version += 1;
        self.states = states.into_iter().map(|state| (state.entity_id.clone(), state)).collect();
    }

    pub(crate) fn replace_registry(&mut self, registry: Registry) {
        self.metadata_version += 1;
        self.registry = Arc::new(registry);
    }
}

impl Registry {
    /// The model sees an entity that is exposed to Assist, or that the policy names.
    pub(crate) fn is_visible(&self, entity: &EntityState, policy: &Policy) -> bool {
        let id = &entity.entity_id;
        let is_exposed = self
            .is_exposed(id)
            .unwrap_or_else(|| self.is_unhidden_and_uncategorised(id) && is_exposed_by_default(entity));
        is_exposed
            || policy.readable.iter().any(|pattern| pattern.matches(id))
            || judge::is_covered_by_rule_target(policy, id, &self.entity_location(id))
    }
}

/// The error for a name that is not among `known`, with the nearest that are.
pub(crate) fn not_found<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> ToolError {
    ToolErrorKind::NotFound.because(match closest_spellings(name, known, 3).as_slice() {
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
