//! Where a person speaks from.

use caesar_automation::Registries;
use caesar_types::EntityId;

use crate::Home;

/// The area and satellite that the client named. They are never used for authorisation.
#[derive(Debug, Clone, Default)]
pub struct SpeakerLocation {
    pub area_id: Option<String>,
    pub area_name: Option<String>,
    /// The Assist satellite of the speaker's device, on which a timer rings.
    pub satellite: Option<EntityId>,
}

impl Home {
    /// `area` is a name or an id, and wins over the device's own area.
    pub(crate) async fn speaker(&self, area: Option<&str>, device_id: Option<&str>) -> SpeakerLocation {
        if area.or(device_id).is_none() || !self.wait_for_link().await {
            return SpeakerLocation::default();
        }
        let registry = self.inner.mirror.read().registry().clone();
        let area_id = area
            .and_then(|area| registry.areas.id_for_name(area))
            .or_else(|| registry.area_of_device(device_id?));
        let entities = device_id.map(|device_id| registry.device_entities(device_id)).unwrap_or_default();
        SpeakerLocation {
            area_id: area_id.map(Into::into),
            area_name: area_id.and_then(|id| registry.area_name(id)).map(Into::into),
            satellite: entities.into_iter().map(EntityId::from).find(|id| id.domain() == "assist_satellite"),
        }
    }
}
