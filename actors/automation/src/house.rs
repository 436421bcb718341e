//! What automations know of the house.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use caesar_config::Policy;
use caesar_types::{EntityId, EntityState};
use chrono_tz::Tz;

/// Every entity's state at one moment, with Home Assistant's registries.
#[derive(Clone)]
pub struct House {
    pub states: BTreeMap<EntityId, Arc<EntityState>>,
    pub registries: Arc<dyn Registries>,
    pub link: LinkState,
    /// It holds only the entities that the model may see.
    pub(crate) is_visible_part_only: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkState {
    /// Home Assistant is not set up, so nothing waits for it.
    NotSetUp,
    NotYetConnected,
    Connected,
    /// The states are those from before the link dropped.
    Disconnected,
}

/// Where the house is, in degrees and in metres above the sea.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Location {
    pub latitude: f64,
    pub longitude: f64,
    pub elevation: f64,
}

/// Home Assistant's configuration, and its registries of entities, devices, areas and labels.
/// The defaults are those of an empty house.
pub trait Registries: Send + Sync {
    fn time_zone(&self) -> Tz {
        Tz::UTC
    }

    fn location(&self) -> Option<Location> {
        None
    }

    /// The entity that has this id in the entity registry, which is how the editor names one.
    fn entity_of_registry_id(&self, _registry_id: &str) -> Option<&str> {
        None
    }

    /// The area with this name, or that this entity or device is in.
    fn area_id(&self, _lookup: &str) -> Option<&str> {
        None
    }

    fn area_name(&self, _area_id: &str) -> Option<&str> {
        None
    }

    fn area_entities(&self, _area_id: &str) -> Vec<&str> {
        Vec::new()
    }

    /// The device of this entity, or with this name.
    fn device_id(&self, _lookup: &str) -> Option<&str> {
        None
    }

    /// The name that its integration gave the device, which a person may since have replaced.
    fn original_device_name(&self, _device_id: &str) -> Option<&str> {
        None
    }

    /// The service, in the `notify` domain, of the phone that is this device.
    fn phone_notify_service(&self, device_id: &str) -> Option<String> {
        Some(format!("mobile_app_{}", slug(self.original_device_name(device_id)?)))
    }

    fn device_entities(&self, _device_id: &str) -> Vec<&str> {
        Vec::new()
    }

    /// The entities that themselves have the label with this id or name.
    fn label_entities(&self, _lookup: &str) -> Vec<&str> {
        Vec::new()
    }

    /// Whether the model may see an entity.
    fn is_visible(&self, entity: &EntityState, policy: &Policy) -> bool {
        policy.readable.iter().any(|pattern| pattern.matches(&entity.entity_id))
    }

    /// Whether a service acts on entities. For one that does not, `entity_id` is a field like any other.
    fn takes_target(&self, _service: &str) -> bool {
        true
    }

    /// Whether a field of a service takes one piece of text.
    fn is_text_field(&self, _service: &str, _field: &str) -> bool {
        false
    }
}

struct NoRegistries;

impl Registries for NoRegistries {}

impl House {
    pub fn new(link: LinkState) -> Self {
        Self {
            states: BTreeMap::new(),
            registries: Arc::new(NoRegistries),
            link,
            is_visible_part_only: false,
        }
    }

    pub fn connected(
        states: impl IntoIterator<Item = Arc<EntityState>>,
        registries: Arc<dyn Registries>,
    ) -> Self {
        let states = states.into_iter().map(|state| (state.entity_id.clone(), state)).collect();
        Self { states, registries, link: LinkState::Connected, is_visible_part_only: false }
    }

    /// A copy without the entities that are hidden from the model.
    pub(crate) fn visible_part(&self, policy: &Policy) -> Self {
        let visible = self.states.iter().filter(|(_, state)| self.registries.is_visible(state, policy));
        let states = visible.map(|(entity_id, state)| (entity_id.clone(), state.clone())).collect();
        Self { states, registries: self.registries.clone(), link: self.link, is_visible_part_only: true }
    }

    /// Whether this is the [visible part](Self::visible_part) of the house, and the entity is not in it.
    pub(crate) fn hides(&self, entity_id: &str) -> bool {
        self.is_visible_part_only && !self.states.contains_key(entity_id)
    }

    /// Whether work that needs Home Assistant must wait for it.
    pub(crate) fn is_link_down(&self) -> bool {
        matches!(self.link, LinkState::NotYetConnected | LinkState::Disconnected)
    }

    pub(crate) fn time_zone(&self) -> Tz {
        self.registries.time_zone()
    }

    /// Turns an id of the entity registry into an entity id. An entity id is returned as it is.
    pub(crate) fn resolve_entity_id(&self, id: &EntityId) -> EntityId {
        if id.contains('.') {
            return id.clone();
        }
        self.registries.entity_of_registry_id(id).map_or_else(|| id.clone(), Into::into)
    }

    pub(crate) fn state(&self, id: &EntityId) -> Option<&Arc<EntityState>> {
        self.states.get(&self.resolve_entity_id(id))
    }

    pub(crate) fn states_in_domain(&self, domain: &str) -> impl Iterator<Item = &Arc<EntityState>> {
        let prefix = format!("{domain}.");
        let from_prefix = self.states.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from_prefix.take_while(move |(id, _)| id.starts_with(&prefix)).map(|(_, state)| state)
    }
}

/// A name as Home Assistant puts it in an entity id: `Küche: Licht` is `kuche_licht`.
pub fn slug(name: &str) -> String {
    let ascii = deunicode::deunicode(name).to_lowercase();
    let words: Vec<_> =
        ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() && !name.is_empty() { "unknown".into() } else { words.join("_") }
}
