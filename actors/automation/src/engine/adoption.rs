//! Decides whether an automation with `shadow: true` is run by CAESAR or by Home Assistant.
//!
//! CAESAR runs it while it is marked as adopted and its original in Home Assistant is not on. The mark is
//! stored before the original is switched off, and removed after the original is switched on. So the
//! original's switch alone hands the automation over, and no crash leaves both running, or neither.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use caesar_types::event::{AutomationHost, TriggerHandedOver};
use caesar_types::{EntityId, EntityState, Event, TriggerId};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Agreement, Effect, Engine, SwitchError};
use crate::Definition;
use crate::run::RunKind;
use crate::trigger::Firing;

/// How far the clocks of Home Assistant and CAESAR may be apart.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::seconds(1);

/// How an automation with `shadow: true` stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ShadowSummary {
    pub is_adopted: bool,
    /// Its original in Home Assistant, if there is one.
    pub original: Option<EntityId>,
    pub is_original_on: bool,
    pub agreement: Agreement,
}

/// Home Assistant's own automations, also those whose entities are hidden by CAESAR's of the same name.
#[derive(Default)]
pub(super) struct OriginalAutomations {
    by_entity: HashMap<EntityId, Arc<EntityState>>,
    /// By the `id` in the automation's YAML, which outlasts a new name for its entity.
    by_id: HashMap<String, EntityId>,
}

impl OriginalAutomations {
    pub(super) fn from_states(states: &[Arc<EntityState>]) -> Self {
        let mut originals = Self::default();
        for state in states {
            originals.update_state(&state.entity_id, Some(state));
        }
        originals
    }

    /// Returns whether an automation was switched, added or removed.
    pub(super) fn update_state(&mut self, entity_id: &EntityId, new: Option<&Arc<EntityState>>) -> bool {
        if entity_id.domain() != "automation" {
            return false;
        }
        let old = match new {
            Some(state) => self.by_entity.insert(entity_id.clone(), state.clone()),
            None => self.by_entity.remove(entity_id),
        };
        if let Some(id) = old.as_ref().and_then(|old| old.text_attribute("id"))
            && self.by_id.get(id) == Some(entity_id)
        {
            self.by_id.remove(id);
        }
        self.by_id
            .extend(new.and_then(|state| Some((state.text_attribute("id")?.to_owned(), entity_id.clone()))));
        old.map(|old| old.state.clone()).as_ref() != new.map(|new| &new.state)
    }

    pub(super) fn get(&self, entity_id: &EntityId) -> Option<&Arc<EntityState>> {
        self.by_entity.get(entity_id)
    }

    /// The automation that this one is a copy of.
    pub(super) fn original_of(&self, definition: &Definition) -> Option<&Arc<EntityState>> {
        if !definition.options.shadow {
            return None;
        }
        self.get(self.by_id.get(definition.id.as_str()).or(definition.options.copy_of.as_ref())?)
    }

    fn is_on(&self, definition: &Definition) -> bool {
        self.original_of(definition).is_some_and(|original| original.state == "on")
    }
}

impl Engine {
    /// The automations whose runs make no calls.
    pub fn automations_in_shadow(&self) -> &HashSet<TriggerId> {
        &self.automations_in_shadow
    }

    pub fn set_adopted(&mut self, id: &TriggerId, is_adopted: bool) -> Result<(), SwitchError> {
        if !self.definition(id).ok_or(SwitchError::NoSuchAutomation)?.options.shadow {
            return Err(SwitchError::NotImported);
        }
        self.update_status(id, |status| status.is_adopted = is_adopted);
        self.update_shadows();
        self.process_follow_ups();
        Ok(())
    }

    fn is_adopted(&self, id: &TriggerId) -> bool {
        self.statuses.get(id).is_some_and(|status| status.is_adopted)
    }

    pub(super) fn belongs_in_shadow(&self, definition: &Definition) -> bool {
        definition.options.shadow
            && self.simulation_kind.is_none()
            && (!self.is_adopted(&definition.id) || self.original_automations.is_on(definition))
    }

    /// The entity that stands for an automation. An imported one in shadow leaves that to its original.
    pub(super) fn automation_entity_id(&self, definition: &Definition) -> Option<EntityId> {
        if definition.options.copy_of.is_some() && self.automations_in_shadow.contains(&definition.id) {
            return None;
        }
        definition.entity_id.clone()
    }

    /// Moves automations into and out of shadow, after a mark or an original has changed.
    pub(super) fn update_shadows(&mut self) {
        let definitions = self.automations.values().map(|automation| &automation.definition);
        let has_shadow_status_changed = |definition: &&Arc<Definition>| {
            definition.options.shadow
                && self.belongs_in_shadow(definition) != self.automations_in_shadow.contains(&definition.id)
        };
        for definition in definitions.filter(has_shadow_status_changed).cloned().collect::<Vec<_>>() {
            let id = definition.id.clone();
            let run_by = if self.automations_in_shadow.remove(&id) {
                AutomationHost::Caesar
            } else {
                self.automations_in_shadow.insert(id.clone());
                AutomationHost::HomeAssistant
            };
            match (self.automation_entity_id(&definition), &definition.entity_id) {
                (Some(entity_id), _) => {
                    self.automation_entities.insert(entity_id, id.clone());
                    self.update_automation_entity(&id, None);
                }
                (None, Some(entity_id)) => self.restore_original_entity(entity_id),
                (None, None) => {}
            }
            self.effects
                .push(Effect::Audit(Event::TriggerHandedOver(TriggerHandedOver { trigger_id: id, run_by })));
        }
        self.update_comparison_wake_conditions();
    }

    /// Removes CAESAR's entity of this name, and restores Home Assistant's if it has one.
    pub(super) fn restore_original_entity(&mut self, entity_id: &EntityId) {
        self.automation_entities.remove(entity_id);
        self.put_state(entity_id.clone(), self.original_automations.get(entity_id).cloned());
    }

    pub(super) fn kind_of_next_run(&self, id: &TriggerId) -> RunKind {
        match self.simulation_kind {
            Some(kind) => kind,
            None if self.automations_in_shadow.contains(id) => RunKind::Shadow,
            None => RunKind::Real,
        }
    }

    /// Whether a firing is to be passed over because of the original: in shadow if the original is off too,
    /// and otherwise if the original ran for it just before the hand-over.
    pub(super) fn should_skip_for_original(&self, definition: &Definition, firing: &Firing) -> bool {
        let Some(original) =
            self.original_automations.original_of(definition).filter(|_| self.simulation_kind.is_none())
        else {
            return false;
        };
        if self.automations_in_shadow.contains(&definition.id) {
            return original.state != "on";
        }
        let last_run =
            original.text_attribute("last_triggered").and_then(|time| time.parse::<DateTime<Utc>>().ok());
        firing.at < self.now && last_run.is_some_and(|time| time + CLOCK_TOLERANCE >= firing.at)
    }

    pub(super) fn shadow_summary(&self, definition: &Definition) -> Option<ShadowSummary> {
        if !definition.options.shadow {
            return None;
        }
        let agreement = self.statuses.get(&definition.id).and_then(|status| status.agreement.as_ref());
        Some(ShadowSummary {
            is_adopted: self.is_adopted(&definition.id),
            original: self
                .original_automations
                .original_of(definition)
                .map(|original| original.entity_id.clone()),
            is_original_on: self.original_automations.is_on(definition),
            agreement: agreement.map(|(_, agreement)| agreement.clone()).unwrap_or_default(),
        })
    }
}

impl ShadowSummary {
    /// What the owner should put right, if anything.
    pub fn problem(&self) -> Option<String> {
        match (self.is_adopted, &self.original) {
            (true, Some(original)) if self.is_original_on => Some(format!(
                "{original} is on again in Home Assistant, so CAESAR has gone back to shadow; adopt or release it"
            )),
            _ => None,
        }
    }
}
