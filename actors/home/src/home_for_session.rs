//! What a session reads of the house. It also works with no Home Assistant set up.

use std::ops::Range;
use std::sync::Arc;

use caesar_config::{FileError, Policy, settings};
use caesar_gate::{HouseTimeZone, Permit, ToolError, ToolErrorKind};
use caesar_reflex::Plan;
use caesar_types::{CallLimits, EntityId, EntityState};
use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::reflex::Reflex;
use crate::{Home, LogbookLine, SpeakerLocation, Utterance};

#[derive(Clone)]
pub struct SessionHome {
    home: Option<Home>,
    /// `None` if it is switched off.
    reflex: Option<Arc<Reflex>>,
}

impl SessionHome {
    /// Fails if the settings name a language file that cannot be used.
    pub fn new(home: Option<Home>, settings: &settings::Reflex) -> Result<Self, FileError> {
        let reflex = Arc::new(Reflex::new(settings)?);
        Ok(Self { home, reflex: if settings.enabled { Some(reflex) } else { None } })
    }

    /// The prompt's list of what the model may know of the house, by area. It changes only when the house or the
    /// policy does, so that prompt caches stay warm.
    pub async fn outline(&self, policy: &Arc<Policy>, limits: &CallLimits) -> String {
        match &self.home {
            Some(home) => home.outline(policy, limits).await,
            None => String::new(),
        }
    }

    /// The calls that a plain sentence asks for, if there is no doubt of them.
    pub async fn understand(&self, utterance: &Utterance<'_>, policy: &Arc<Policy>) -> Option<Plan> {
        self.reflex.as_ref()?.understand(self.home.as_ref(), utterance, policy).await
    }

    /// Looks up the area and the device that a client named. One that the house lacks is ignored.
    pub async fn speaker(&self, area: Option<&str>, device_id: Option<&str>) -> SpeakerLocation {
        match &self.home {
            Some(home) => home.speaker(area, device_id).await,
            None => SpeakerLocation::default(),
        }
    }

    /// An entity's state, or one of its attributes.
    pub async fn state_or_attribute(
        &self,
        entity_id: &str,
        attribute: Option<&str>,
    ) -> Result<Value, ToolError> {
        let entity = self.state(entity_id).await?;
        if !entity.is_available() {
            return Err(ToolErrorKind::TargetUnavailable.because(format!("{entity_id} is unavailable")));
        }
        let Some(attribute) = attribute else { return Ok(entity.state.as_str().into()) };
        let value = entity.attributes.get(attribute).cloned();
        value.ok_or_else(|| {
            ToolErrorKind::TargetUnavailable.because(format!("{entity_id} has no such attribute"))
        })
    }

    pub fn house_tz(&self) -> HouseTimeZone {
        self.home.as_ref().map(Home::house_tz).unwrap_or_default()
    }

    /// Whether the model may see this entity.
    pub fn is_visible(&self, entity_id: &str, policy: &Policy) -> bool {
        self.home.as_ref().is_some_and(|home| home.is_visible(entity_id, policy))
    }

    pub async fn state(&self, entity_id: &str) -> Result<Arc<EntityState>, ToolError> {
        self.home()?.state(entity_id).await
    }

    /// The latest changes of one entity, newest first. With none named, the changes of any visible entity
    /// whose cause is known.
    pub async fn logbook(
        &self,
        entity_id: Option<&EntityId>,
        range: Range<DateTime<Utc>>,
        permit: &Permit,
    ) -> Result<Vec<LogbookLine>, ToolError> {
        self.home()?.logbook(entity_id, range, permit).await
    }

    pub fn has_home_assistant(&self) -> bool {
        self.home.is_some()
    }

    fn home(&self) -> Result<&Home, ToolError> {
        self.home.as_ref().ok_or_else(ToolError::no_home_assistant)
    }

    /// A line for the prompt when the house cannot be reached.
    pub fn outage_note(&self) -> Option<&'static str> {
        match &self.home {
            Some(home) if home.is_connected() => None,
            Some(_) => Some(
                "Home Assistant cannot be reached right now, so you can neither see nor control the house.",
            ),
            None => Some("No Home Assistant is set up, so you can neither see nor control the house."),
        }
    }
}
