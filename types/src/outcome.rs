//! Whether a call worked. The log, the run, the reply and the dashboard all ask [`Outcome`].

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::EntityId;

/// How one tool call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The tool succeeded. For a service call, every entity was seen to be as asked.
    Done,
    /// Home Assistant accepted the call, and its effect cannot be seen or is still under way.
    Sent,
    /// Home Assistant accepted the call, and some entity did not do as asked.
    NotConfirmed,
    AwaitsApproval,
    Denied,
    /// It had no effect.
    Failed,
    /// It was sent and no answer came, so it may have taken effect.
    Unknown,
}

impl Outcome {
    /// A call that awaits approval has not failed.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::NotConfirmed | Self::Denied | Self::Failed | Self::Unknown)
    }

    pub fn may_have_taken_effect(self) -> bool {
        matches!(self, Self::Done | Self::Sent | Self::NotConfirmed | Self::Unknown)
    }
}

/// What a service call was seen to do to one entity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntityOutcome {
    Changed,
    #[serde(rename = "already_so")]
    AlreadyAsRequested,
    /// It is moving, and will take longer than anyone should be kept waiting.
    InProgress,
    /// A scene, script or automation was set off. What it then did is not known.
    Started,
    /// The action changes no state, so there is nothing to see.
    Sent,
    Unavailable,
    /// It lacks the feature that the service needs, so it was left out of the call.
    Unsupported,
    NotConfirmed,
}

impl From<EntityOutcome> for Outcome {
    fn from(entity: EntityOutcome) -> Self {
        match entity {
            EntityOutcome::Changed | EntityOutcome::AlreadyAsRequested => Self::Done,
            EntityOutcome::InProgress | EntityOutcome::Started | EntityOutcome::Sent => Self::Sent,
            EntityOutcome::Unavailable | EntityOutcome::Unsupported | EntityOutcome::NotConfirmed => {
                Self::NotConfirmed
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EntityReport {
    pub entity_id: EntityId,
    pub outcome: EntityOutcome,
    pub state: String,
    /// The attributes that changed, with their new values.
    #[serde(rename = "now", default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub new_values: Map<String, Value>,
    /// The state before the call, and the old values of the attributes that changed.
    #[serde(rename = "was", default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub old_values: Map<String, Value>,
}

/// The result of `call_service`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ServiceReport {
    /// Whether every entity is `changed` or `already_so`.
    confirmed: bool,
    pub entities: Vec<EntityReport>,
    // Says why nothing could be confirmed, when the call has no entities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// What the service returned.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub response: Map<String, Value>,
}

impl ServiceReport {
    /// In a long list the entities that failed come first, so that they survive truncation.
    pub fn new(mut entities: Vec<EntityReport>, response: Map<String, Value>) -> Self {
        if entities.len() > 20 {
            entities.sort_by_key(|entity| !Outcome::from(entity.outcome).is_failure());
        }
        let mut report = Self { confirmed: false, entities, note: None, response };
        report.confirmed = report.outcome() == Outcome::Done;
        if report.entities.is_empty() {
            report.note = Some(
                "Home Assistant accepted the call. It has no entity whose state could confirm it.".into(),
            );
        }
        report
    }

    /// The worst of its entities' outcomes.
    pub fn outcome(&self) -> Outcome {
        let any_entity_is =
            |outcome| self.entities.iter().any(|entity| Outcome::from(entity.outcome) == outcome);
        if any_entity_is(Outcome::NotConfirmed) {
            Outcome::NotConfirmed
        } else if any_entity_is(Outcome::Sent) || self.entities.is_empty() {
            Outcome::Sent
        } else {
            Outcome::Done
        }
    }
}
