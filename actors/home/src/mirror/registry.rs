//! Home Assistant's registries, cut down to what CAESAR uses.

use std::collections::{BTreeMap, HashMap, HashSet};

use caesar_types::EntityLocation;
use chrono_tz::Tz;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{EntityState, ServiceField};

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) entities: RegistryTable<Entity>,
    pub(crate) devices: RegistryTable<Device>,
    pub(crate) areas: RegistryTable<Area>,
    pub(crate) floors: RegistryTable<FloorOrLabel>,
    pub(crate) labels: RegistryTable<FloorOrLabel>,
    /// By domain, then by service name.
    pub(crate) services: HashMap<String, HashMap<String, Service>>,
    /// The entities exposed to Assist. Only an administrator's token gets this list.
    pub(crate) exposed: Option<HashSet<String>>,
    pub(crate) time_zone: Option<Tz>,
    /// `°C` or `°F`.
    pub(crate) temperature_unit: Option<String>,
    /// Where on Earth the house is.
    pub(crate) location: Option<caesar_automation::Location>,
    /// Entities' aliases, by entity id.
    pub(crate) aliases: HashMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entity {
    entity_id: String,
    #[serde(rename = "id")]
    pub(super) registry_id: String,
    pub(super) area_id: Option<String>,
    pub(super) device_id: Option<String>,
    pub(super) labels: Vec<String>,
    entity_category: Option<IgnoredAny>,
    hidden_by: Option<IgnoredAny>,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    conversation: Exposure,
}

#[derive(Default, Deserialize)]
struct Exposure {
    should_expose: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Device {
    id: String,
    pub(super) name: Option<String>,
    pub(super) name_by_user: Option<String>,
    pub(super) area_id: Option<String>,
    parent_device_id: Option<String>,
    labels: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Area {
    area_id: String,
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    pub(crate) floor_id: Option<String>,
    labels: Vec<String>,
}

/// A floor or a label.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct FloorOrLabel {
    #[serde(alias = "floor_id", alias = "label_id")]
    id: String,
    name: String,
    aliases: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    /// Which entities it takes, if it takes a target at all.
    pub(crate) target: Option<ServiceTarget>,
    pub(crate) fields: BTreeMap<String, ServiceField>,
    /// `Some` if it can return data.
    pub(crate) response: Option<ServiceResponse>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceTarget {
    /// An entity must pass one of these. With none, any does.
    entity: Vec<EntityFilter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EntityFilter {
    domain: Option<Vec<String>>,
    /// An entity must have every bit of one of these. With none, any does.
    supported_features: Vec<u64>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct ServiceResponse {
    /// Whether it may be called without asking for its data. If not, it is only a query.
    pub(crate) optional: bool,
}

impl Service {
    pub(crate) fn takes_domain(&self, domain: &str) -> bool {
        self.filters().is_empty() || self.filters().iter().any(|filter| filter.takes_domain(domain))
    }

    /// Home Assistant refuses a whole call if one entity that it names lacks a needed feature.
    pub(crate) fn is_supported_by(&self, entity: &EntityState) -> bool {
        let mut filters =
            self.filters().iter().filter(|filter| filter.takes_domain(entity.domain())).peekable();
        filters.peek().is_none()
            || filters.any(|filter| {
                let needed = &filter.supported_features;
                needed.is_empty() || needed.iter().any(|bits| entity.supported_features() & bits == *bits)
            })
    }

    fn filters(&self) -> &[EntityFilter] {
        self.target.as_ref().map_or(&[], |target| &target.entity)
    }
}

impl EntityFilter {
    fn takes_domain(&self, domain: &str) -> bool {
        self.domain.as_ref().is_none_or(|domains| domains.iter().any(|listed| listed == domain))
    }
}

/// An entry of one of the registries.
pub(crate) trait RegistryEntry {
    fn id(&self) -> &str;

    /// What people call it.
    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::empty()
    }
}

impl RegistryEntry for Entity {
    fn id(&self) -> &str {
        &self.entity_id
    }
}

impl RegistryEntry for Device {
    fn id(&self) -> &str {
        &self.id
    }
}

impl RegistryEntry for Area {
    fn id(&self) -> &str {
        &self.area_id
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.aliases)
    }
}

impl RegistryEntry for FloorOrLabel {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.aliases)
    }
}

/// One registry's entries, by id.
#[derive(Default)]
pub(crate) struct RegistryTable<R>(BTreeMap<String, R>);

impl<R: RegistryEntry> FromIterator<R> for RegistryTable<R> {
    fn from_iter<I: IntoIterator<Item = R>>(entries: I) -> Self {
        Self(entries.into_iter().map(|entry| (entry.id().to_owned(), entry)).collect())
    }
}

impl<R: RegistryEntry> RegistryTable<R> {
    pub(crate) fn get(&self, id: &str) -> Option<&R> {
        self.0.get(id)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &R> {
        self.0.values()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The id meant by an id, or by a name that only one entry has. Home Assistant itself
    /// silently ignores a name.
    pub(crate) fn id_for_name(&self, id_or_name: &str) -> Option<&str> {
        let wanted = id_or_name.trim().to_lowercase();
        if let Some(entry) = self.0.get(&wanted) {
            return Some(entry.id());
        }
        let mut named =
            self.0.values().filter(|entry| entry.names().any(|name| name.to_lowercase() == wanted));
        match (named.next(), named.next()) {
            (Some(only), None) => Some(only.id()),
            _ => None,
        }
    }
}

impl Registry {
    /// An entity's area, floor and labels. Its area is its own, or else its device's, or else that device's
    /// parent's.
    pub(crate) fn entity_location(&self, entity_id: &str) -> EntityLocation {
        let Some(entity) = self.entities.get(entity_id) else { return EntityLocation::default() };
        let area_id = entity
            .area_id
            .as_ref()
            .or_else(|| self.devices_of(entity_id).find_map(|device| device.area_id.as_ref()));
        let area = area_id.and_then(|id| self.areas.get(id));
        let inherited =
            self.devices_of(entity_id).map(|device| &device.labels).chain(area.map(|area| &area.labels));
        EntityLocation {
            area: area_id.cloned(),
            floor: area.and_then(|area| area.floor_id.clone()),
            labels: entity.labels.iter().chain(inherited.flatten()).cloned().collect(),
        }
    }

    /// An entity's device, then that device's parent.
    pub(crate) fn devices_of(&self, entity_id: &str) -> impl Iterator<Item = &Device> {
        let device =
            self.entities.get(entity_id).and_then(|entity| self.devices.get(entity.device_id.as_ref()?));
        std::iter::successors(device, |device| self.devices.get(device.parent_device_id.as_ref()?)).take(2)
    }

    /// Whether the entity is neither hidden nor a config or diagnostic one. Only these are part of
    /// "everything in the kitchen".
    pub(crate) fn is_unhidden_and_uncategorised(&self, entity_id: &str) -> bool {
        self.entities
            .get(entity_id)
            .is_none_or(|entity| entity.entity_category.is_none() && entity.hidden_by.is_none())
    }

    /// Whether the entity is exposed to Assist. `None` when Home Assistant has not said.
    pub(crate) fn is_exposed(&self, entity_id: &str) -> Option<bool> {
        match self.entities.get(entity_id) {
            Some(entity) => entity.options.conversation.should_expose,
            None => self.exposed.as_ref().map(|exposed| exposed.contains(entity_id)),
        }
    }

    pub(crate) fn aliases_of(&self, entity_id: &str) -> &[String] {
        self.aliases.get(entity_id).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn service(&self, domain: &str, service: &str) -> Option<&Service> {
        self.services.get(domain)?.get(service)
    }
}
