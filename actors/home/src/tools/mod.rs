//! The house's tools, apart from `call_service`. Those that read show only what the model may see.

mod fire_event;
mod get_events;
mod get_forecast;
mod get_history;
mod get_image;
mod get_services;
mod get_states;
mod get_statistics;

use std::sync::Arc;

use caesar_config::Policy;
use caesar_gate::{Catalogue, NameTaken, ToolError, ToolErrorKind};
use caesar_types::EntityId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::hidden_entities::hidden_error;
use crate::link::protocol::{Command, ServiceAnswer, Target};
use crate::mirror::Snapshot;
use crate::{EntityState, Home};

/// A kind of entity that some tool needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ToolEntityKind {
    Calendar,
    Camera,
    Statistics,
    Weather,
}

impl ToolEntityKind {
    fn of(entity: &EntityState) -> Option<Self> {
        match entity.domain() {
            "calendar" => Some(Self::Calendar),
            "camera" | "image" => Some(Self::Camera),
            "sensor" if entity.attributes.contains_key("state_class") => Some(Self::Statistics),
            "weather" => Some(Self::Weather),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Calendar => "calendar",
            Self::Camera => "camera",
            Self::Statistics => "sensor with long-term statistics",
            Self::Weather => "weather entity",
        }
    }
}

impl Home {
    pub fn register_tools(&self, catalogue: &Catalogue) -> Result<(), NameTaken> {
        catalogue.register_replaceable(get_events::spec(), get_events::GetEvents(self.clone()));
        catalogue.register_replaceable(get_forecast::spec(), get_forecast::GetForecast(self.clone()));
        catalogue.register_replaceable(get_image::spec(), get_image::GetImage(self.clone()));
        catalogue.register_replaceable(get_services::spec(), get_services::GetServices(self.clone()));
        catalogue.register_replaceable(get_statistics::spec(), get_statistics::GetStatistics(self.clone()));
        catalogue.register(fire_event::spec(), fire_event::FireEvent(self.clone()))?;
        catalogue.register(get_states::spec(), get_states::GetStates(self.clone()))?;
        catalogue.register(get_history::spec(), get_history::GetHistory(self.clone()))
    }

    async fn has_visible_entity_of_kind(&self, entity_kind: ToolEntityKind, policy: &Arc<Policy>) -> bool {
        let list_visible_kinds = |snapshot: &Snapshot, policy: &Policy| {
            snapshot.visible(policy).filter_map(|entity| ToolEntityKind::of(entity)).collect()
        };
        self.inner
            .visible_entity_kinds
            .get(&self.inner.mirror, policy, list_visible_kinds)
            .await
            .contains(&entity_kind)
    }

    /// The entities that a tool is to read: those that are named, or else all the visible ones of that kind.
    /// The list is never empty. It comes with the number that were left out because they are hidden.
    async fn entities_to_read(
        &self,
        entity_kind: ToolEntityKind,
        named: &[EntityId],
        policy: &Arc<Policy>,
    ) -> Result<(Vec<Arc<EntityState>>, usize), ToolError> {
        let (is_wanted_kind, name) =
            (|entity: &EntityState| ToolEntityKind::of(entity) == Some(entity_kind), entity_kind.name());
        if !named.is_empty() {
            let states = self.visible_states(named, policy).await?.states;
            return match states.iter().find(|entity| !is_wanted_kind(entity)) {
                Some(other) => {
                    Err(ToolErrorKind::Invalid.because(format!("{} is no {name}", other.entity_id)))
                }
                None => Ok((states, 0)),
            };
        }
        let mirror = self.live_mirror().await?;
        let (visible, hidden): (Vec<_>, Vec<_>) = mirror
            .states()
            .filter(|entity| is_wanted_kind(entity))
            .cloned()
            .partition(|entity| mirror.registry().is_visible(entity, policy));
        match (visible.is_empty(), hidden.len()) {
            (true, 0) => Err(ToolErrorKind::NotFound.because(format!("the house has no {name}"))),
            (true, _) => Err(hidden_error(&format!("every {name}"))),
            (false, hidden) => Ok((visible, hidden)),
        }
    }

    /// Calls a service that only returns data, and gives its answer for the entity.
    async fn call_query_service<T: DeserializeOwned>(
        &self,
        entity: &EntityState,
        service: &str,
        service_data: Map<String, Value>,
    ) -> Result<T, ToolError> {
        let entity_id = &entity.entity_id;
        if !entity.is_available() {
            return Err(ToolErrorKind::TargetUnavailable.because(format!("{entity_id} is unavailable")));
        }
        let command = Command::CallService {
            domain: entity.domain().to_owned(),
            service: service.to_owned(),
            service_data,
            return_response: true,
            target: Some(Target { entity_id: vec![entity_id.clone()] }),
        };
        let answer: ServiceAnswer = self.send_command(command).await?;
        T::deserialize(&answer.response[entity_id.as_str()]).map_err(|error| {
            ToolErrorKind::Failed.because(format!("the answer of {entity_id} cannot be read: {error}"))
        })
    }
}

/// One id, a list, or ids between commas.
fn deserialize_entity_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<EntityId>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let texts =
        value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice).iter().filter_map(Value::as_str);
    let mut seen = std::collections::HashSet::new();
    Ok(texts
        .flat_map(|text| text.split(','))
        .map(|id| id.trim().to_lowercase())
        .filter(|id| !id.is_empty() && seen.insert(id.clone()))
        .map(EntityId::from)
        .collect())
}
