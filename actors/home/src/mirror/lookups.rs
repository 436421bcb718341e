//! What automations and their templates look up in the registries.

use caesar_automation::{Location, Registries};
use chrono_tz::Tz;

use super::registry::Service;
use super::{Registry, RegistryEntry};

impl Registry {
    pub(crate) fn area_of_device(&self, device_id: &str) -> Option<&str> {
        self.devices.get(device_id)?.area_id.as_deref()
    }

    pub(crate) fn device_in_area(&self, area_id: &str) -> Option<&str> {
        self.devices
            .entries()
            .find(|device| device.area_id.as_deref() == Some(area_id))
            .map(RegistryEntry::id)
    }

    fn service_named(&self, name: &str) -> Option<&Service> {
        let (domain, service) = name.split_once('.')?;
        self.service(domain, service)
    }

    fn area_of_entity(&self, entity_id: &str) -> Option<&str> {
        let of_device = || self.devices_of(entity_id).find_map(|device| device.area_id.as_deref());
        self.entities.get(entity_id)?.area_id.as_deref().or_else(of_device)
    }
}

impl Registries for Registry {
    fn time_zone(&self) -> Tz {
        self.time_zone.unwrap_or(Tz::UTC)
    }

    fn location(&self) -> Option<Location> {
        self.location
    }

    fn entity_of_registry_id(&self, registry_id: &str) -> Option<&str> {
        self.entities.entries().find(|entity| entity.registry_id == registry_id).map(RegistryEntry::id)
    }

    fn area_id(&self, lookup: &str) -> Option<&str> {
        self.area_of_entity(lookup)
            .or_else(|| self.area_of_device(lookup))
            .or_else(|| self.areas.id_for_name(lookup))
    }

    fn area_name(&self, area_id: &str) -> Option<&str> {
        Some(&self.areas.get(area_id)?.name)
    }

    fn area_entities(&self, area_id: &str) -> Vec<&str> {
        self.entities.ids().filter(|id| self.area_of_entity(id) == Some(area_id)).collect()
    }

    fn device_id(&self, lookup: &str) -> Option<&str> {
        if let Some(entity) = self.entities.get(lookup) {
            return entity.device_id.as_deref();
        }
        self.devices
            .entries()
            .find(|device| device.name_by_user.as_deref().or(device.name.as_deref()) == Some(lookup))
            .map(RegistryEntry::id)
    }

    fn original_device_name(&self, device_id: &str) -> Option<&str> {
        self.devices.get(device_id)?.name.as_deref()
    }

    fn device_entities(&self, device_id: &str) -> Vec<&str> {
        self.entities
            .entries()
            .filter(|entity| entity.device_id.as_deref() == Some(device_id))
            .map(RegistryEntry::id)
            .collect()
    }

    fn label_entities(&self, lookup: &str) -> Vec<&str> {
        let Some(label) = self.labels.id_for_name(lookup) else { return Vec::new() };
        self.entities
            .entries()
            .filter(|entity| entity.labels.iter().any(|own| own == label))
            .map(RegistryEntry::id)
            .collect()
    }

    fn is_visible(&self, entity: &caesar_types::EntityState, policy: &caesar_config::Policy) -> bool {
        Registry::is_visible(self, entity, policy)
    }

    fn takes_target(&self, service: &str) -> bool {
        self.service_named(service).is_none_or(|service| service.target.is_some())
    }

    fn is_text_field(&self, service: &str, field: &str) -> bool {
        self.service_named(service)
            .and_then(|service| service.fields.get(field))
            .is_some_and(|field| field.is_text)
    }
}
