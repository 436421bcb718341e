//! The automations and their runs, as a person is shown them.

use caesar_types::{EntityId, TriggerId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AutomationIndex, Engine, ShadowSummary};
use crate::definition::TriggerKind;
use crate::{LinkState, RunSummary};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutomationState {
    Armed,
    /// Home Assistant is not connected, or has not yet taken one of its triggers.
    Waiting,
    Off,
    /// It is evaluated and compared with Home Assistant's own runs, and calls nothing.
    Shadow,
    Quarantined,
    #[default]
    Rejected,
}

impl AutomationState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Armed => "armed",
            Self::Waiting => "waiting",
            Self::Off => "off",
            Self::Shadow => "shadow",
            Self::Quarantined => "quarantined",
            Self::Rejected => "rejected",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct AutomationSummary {
    pub id: TriggerId,
    pub alias: Option<String>,
    pub state: AutomationState,
    /// Why it is rejected or quarantined.
    pub error: Option<String>,
    /// Its name in `automation.turn_off` and in templates. `None` for an entry of `triggers.yaml`.
    pub entity_id: Option<EntityId>,
    /// How many of its runs are in progress.
    #[serde(rename = "runs")]
    pub active_run_count: usize,
    pub last_triggered: Option<DateTime<Utc>>,
    /// When one of its time or sun triggers next fires.
    pub next_fire_at: Option<DateTime<Utc>>,
    /// The parts that Home Assistant evaluates.
    pub delegated: Vec<String>,
    /// `Some` if it has `shadow: true`, as an imported one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowSummary>,
}

impl Engine {
    /// In the order in which they were loaded.
    pub fn automations(&self) -> Vec<AutomationSummary> {
        self.automations.keys().map(|&automation_index| self.summary(automation_index)).collect()
    }

    pub fn automation(&self, id: &str) -> Option<AutomationSummary> {
        Some(self.summary(*self.automation_indexes.get(id)?))
    }

    fn summary(&self, automation_index: AutomationIndex) -> AutomationSummary {
        let definition = &self.automations[&automation_index].definition;
        let status = self.statuses.get(&definition.id).cloned().unwrap_or_default();
        let listeners = self.listeners_of_automation(automation_index);
        let is_subscribed = listeners
            .iter()
            .flat_map(|&listener| self.listener_index.subscriptions_of(listener))
            .all(|subscription| self.subscription_results.contains_key(subscription));
        let needs_link = definition.triggers.iter().any(|trigger| match trigger.kind {
            TriggerKind::Webhook(_) => false,
            TriggerKind::Time(_) => self.house.link != LinkState::NotSetUp,
            _ => true,
        });
        let (state, error) = if let Some(quarantine) = &status.quarantine {
            (
                AutomationState::Quarantined,
                Some(format!("it is part of a loop: {}", quarantine.cycle.join(" → "))),
            )
        } else if !status.is_on() || definition.is_disabled_entry() {
            (AutomationState::Off, None)
        } else if let Some(refusal) = self.subscription_error(automation_index) {
            (AutomationState::Rejected, Some(refusal.to_owned()))
        } else if needs_link && !(self.house.link == LinkState::Connected && is_subscribed) {
            (AutomationState::Waiting, None)
        } else if self.automations_in_shadow.contains(&definition.id) {
            let is_comparison_pending =
                self.house.link != LinkState::NotSetUp && self.is_comparison_pending();
            (if is_comparison_pending { AutomationState::Waiting } else { AutomationState::Shadow }, None)
        } else {
            (AutomationState::Armed, None)
        };
        let time_triggers = definition
            .triggers
            .iter()
            .zip(&listeners)
            .filter(|(trigger, _)| matches!(trigger.kind, TriggerKind::Time(_)));
        AutomationSummary {
            id: definition.id.clone(),
            alias: definition.alias.clone(),
            state,
            error,
            entity_id: definition.entity_id.clone(),
            active_run_count: self.run_count(&definition.id),
            last_triggered: status.last_triggered,
            next_fire_at: time_triggers
                .filter_map(|(_, &listener)| self.listener_index.timer_of(listener))
                .min(),
            delegated: definition.delegated_parts.clone(),
            shadow: self.shadow_summary(definition),
        }
    }

    /// Why Home Assistant refused one of the automation's triggers. Its others then start no run either,
    /// because half of an automation may switch on what it would never switch off.
    pub(super) fn subscription_error(&self, automation_index: AutomationIndex) -> Option<&str> {
        if self.subscription_results.values().all(Result::is_ok) {
            return None;
        }
        let subscriptions = self
            .listeners_of_automation(automation_index)
            .into_iter()
            .flat_map(|listener| self.listener_index.subscriptions_of(listener));
        subscriptions
            .filter_map(|subscription| self.subscription_results.get(subscription)?.as_ref().err())
            .map(String::as_str)
            .next()
    }

    /// The runs in progress, of one automation or of all, the oldest first.
    pub fn runs(&self, id: Option<&str>) -> Vec<RunSummary> {
        self.runs
            .values()
            .filter(|run| id.is_none_or(|id| *run.definition.id == *id))
            .map(|run| run.summary())
            .collect()
    }
}
