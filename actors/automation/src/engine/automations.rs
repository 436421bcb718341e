//! The automations in force: loading them, arming their triggers, and switching them on and off.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_types::event::TriggerSwitched;
use caesar_types::{ChangeContext, EntityState, Event, TriggerId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::entity_visibility::is_hidden;
use super::listener_index::Listener;
use super::watch_persistence::WatchKey;
use super::{Agreement, AutomationIndex, Effect, Engine, FollowUp};
use crate::definition::TriggerKind;
use crate::evaluate::Evaluator;
use crate::trigger::{TriggerEvaluator, TriggerInput, TriggerState, WakeConditions};
use crate::value::{self, Variables, from_state};
use crate::{Definition, Mode, Trace, describe_firing};

pub(super) struct Automation {
    pub(super) definition: Arc<Definition>,
    /// `this` and the `trigger_variables`, for the triggers' templates.
    variables: Variables,
    /// One for each trigger. Empty while the automation is off.
    pub(super) trigger_states: Vec<TriggerState>,
}

/// What is remembered of an automation apart from its triggers. Its JSON is part of the database's format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredStatus {
    pub(super) switched_off_by: Option<SwitchedBy>,
    pub(super) quarantine: Option<Quarantine>,
    pub(super) last_triggered: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_adopted: bool,
    /// With the hash of the definition that was compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) agreement: Option<(Arc<str>, Agreement)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Quarantine {
    /// Of the definition that looped. An edit lifts the quarantine.
    #[serde(rename = "hash")]
    pub(super) definition_hash: Arc<str>,
    /// One lap of the loop. Each set off the next, and the last is the first again.
    #[serde(rename = "chain")]
    pub(super) cycle: Vec<TriggerId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwitchedBy {
    /// With `caesar automations off`. This outlasts `initial_state: true`.
    Owner,
    /// With `automation.turn_off`, or with `initial_state: false`.
    Automation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SwitchError {
    #[error("no automation with that id is in force; see `caesar automations list`")]
    NoSuchAutomation,
    #[error("it has `enabled: false` in triggers.yaml; change that instead")]
    DisabledInFile,
    #[error("it has no `shadow: true` under `caesar:`, so CAESAR runs it already")]
    NotImported,
    #[error("it is in shadow, where it calls nothing; adopt it first, or add --dry-run")]
    InShadow,
}

impl StoredStatus {
    pub(super) fn is_on(&self) -> bool {
        self.switched_off_by.is_none() && self.quarantine.is_none()
    }
}

impl Engine {
    /// Puts these automations in force, in place of all others. One that is unchanged is not disturbed, and
    /// runs go on with the definition that they began with.
    ///
    /// What is stored for any other id is deleted, unless `may_be_loaded_again` says that it was only rejected.
    pub fn load(&mut self, definitions: Vec<Arc<Definition>>, may_be_loaded_again: impl Fn(&str) -> bool) {
        let mut previous_automations: HashMap<TriggerId, Automation> = HashMap::new();
        for automation_index in self.automations.keys().copied().collect::<Vec<_>>() {
            self.stop_listening(automation_index);
        }
        previous_automations.extend(
            std::mem::take(&mut self.automations)
                .into_values()
                .map(|automation| (automation.definition.id.clone(), automation)),
        );
        let old_entities = std::mem::take(&mut self.automation_entities);
        self.automation_indexes.clear();
        self.automations_in_shadow.clear();

        for (automation_index, definition) in (0..).zip(definitions) {
            let (id, previous) = (definition.id.clone(), previous_automations.remove(&definition.id));
            let is_changed =
                previous.as_ref().is_none_or(|previous| previous.definition.hash != definition.hash);
            self.update_status(&id, |status| {
                if is_changed {
                    reset_status_for_definition(status, &definition);
                }
            });
            if self.belongs_in_shadow(&definition) {
                self.automations_in_shadow.insert(id.clone());
            }
            self.automation_entities
                .extend(self.automation_entity_id(&definition).map(|entity_id| (entity_id, id.clone())));
            self.automation_indexes.insert(id.clone(), automation_index);
            self.automations.insert(
                automation_index,
                Automation { definition, variables: Variables::default(), trigger_states: Vec::new() },
            );
            self.update_automation_entity(&id, None);
            self.prepare_triggers(automation_index, previous);
        }
        for entity_id in old_entities
            .into_keys()
            .filter(|entity_id| !self.automation_entities.contains_key(entity_id))
            .collect::<Vec<_>>()
        {
            self.restore_original_entity(&entity_id);
        }
        self.traces.retain(|id| self.automation_indexes.contains_key(id));
        self.update_comparison_wake_conditions();
        previous_automations.into_values().for_each(|automation| self.forget_watches(automation));
        self.watch_persistence.delete_unused_restored_watches(|id| {
            !self.automation_indexes.contains_key(id) && may_be_loaded_again(id)
        });
        let removed_ids: Vec<_> = self
            .statuses
            .keys()
            .filter(|id| !self.automation_indexes.contains_key(*id) && !may_be_loaded_again(id))
            .cloned()
            .collect();
        removed_ids.iter().for_each(|id| self.update_status(id, |status| *status = StoredStatus::default()));
        // Only now is every automation's entity there for the triggers to read.
        for automation_index in self.automations.keys().copied().collect::<Vec<_>>() {
            self.start_listening(automation_index);
        }
        self.process_follow_ups();
    }

    /// Switching off also cancels its runs, if `stops_runs`. Switching on lifts a quarantine.
    pub fn switch(
        &mut self,
        id: &TriggerId,
        is_on: bool,
        by: SwitchedBy,
        stops_runs: bool,
    ) -> Result<(), SwitchError> {
        let definition = self.definition(id).ok_or(SwitchError::NoSuchAutomation)?;
        if definition.is_disabled_entry() {
            return Err(SwitchError::DisabledInFile);
        }
        let was_on = self.is_on(id);
        self.update_status(id, |status| {
            status.switched_off_by = if is_on {
                None
            } else {
                status.switched_off_by.filter(|&by| by == SwitchedBy::Owner).or(Some(by))
            };
            // Only the owner lifts a quarantine, so looping automations cannot lift each other's.
            if is_on && by == SwitchedBy::Owner {
                status.quarantine = None;
            }
        });
        if self.is_on(id) != was_on {
            self.effects.push(Effect::Audit(Event::TriggerSwitched(TriggerSwitched {
                trigger_id: id.clone(),
                is_on,
            })));
            self.rearm(id);
        }
        if !is_on && stops_runs {
            self.cancel_runs_of(id, "its automation was switched off");
        }
        self.process_follow_ups();
        Ok(())
    }

    /// Arms or disarms an automation whose status has changed.
    pub(super) fn rearm(&mut self, id: &TriggerId) {
        let Some(&automation_index) = self.automation_indexes.get(id) else { return };
        self.stop_listening(automation_index);
        self.update_automation_entity(id, None);
        if let Some(automation) = self.automations.get_mut(&automation_index) {
            let previous = Automation {
                definition: automation.definition.clone(),
                variables: Variables::default(),
                trigger_states: std::mem::take(&mut automation.trigger_states),
            };
            self.prepare_triggers(automation_index, Some(previous));
        }
        self.start_listening(automation_index);
    }

    pub fn definition(&self, id: &str) -> Option<&Arc<Definition>> {
        Some(&self.automations.get(self.automation_indexes.get(id)?)?.definition)
    }

    /// Whether it is neither switched off nor quarantined.
    pub fn is_on(&self, id: &str) -> bool {
        self.statuses.get(id).is_none_or(StoredStatus::is_on)
    }

    /// Gives each trigger of an automation that is on the state that it had, in memory or on disk.
    fn prepare_triggers(&mut self, automation_index: AutomationIndex, mut previous: Option<Automation>) {
        let definition = self.automations[&automation_index].definition.clone();
        let triggers = if self.is_on(&definition.id) { &definition.triggers[..] } else { &[] };
        let mut states = Vec::new();
        for trigger in triggers {
            let previous_state = previous.as_mut().and_then(|previous| {
                let index = previous
                    .definition
                    .triggers
                    .iter()
                    .position(|old| old.fingerprint == trigger.fingerprint)?;
                previous.trigger_states.get_mut(index)
            });
            states.push(match previous_state {
                Some(state) => std::mem::take(state).keeping_only_watches(),
                None => self.watch_persistence.take_restored_state(&definition, trigger),
            });
        }
        if let Some(previous) = previous {
            self.forget_watches(previous);
        }
        if let Some(automation) = self.automations.get_mut(&automation_index) {
            automation.trigger_states = states;
        }
    }

    fn forget_watches(&mut self, automation: Automation) {
        for (trigger, state) in automation.definition.triggers.iter().zip(automation.trigger_states) {
            for entity_id in state.watches.keys() {
                self.watch_persistence.record(
                    WatchKey::new(&automation.definition, trigger, entity_id),
                    None,
                    self.now,
                );
            }
        }
    }

    fn start_listening(&mut self, automation_index: AutomationIndex) {
        let definition = self.automations[&automation_index].definition.clone();
        if !self.is_on(&definition.id) {
            return;
        }
        let this = if definition.variables_read.this {
            Variables::default().with("this", self.this_variable(&definition))
        } else {
            Variables::default()
        };
        let house = self.house_for(&definition);
        let variables = Evaluator::new(&house, self.now, &[])
            .assign_defaults(&definition.trigger_variables, this.clone())
            .unwrap_or(this);

        let mut wait_wake_conditions = WakeConditions::default();
        let wait_triggers = definition.all_triggers().skip(definition.triggers.len());
        for trigger in wait_triggers.filter(|trigger| matches!(trigger.kind, TriggerKind::Event(_))) {
            TriggerEvaluator {
                trigger,
                index: 0,
                state: &mut TriggerState::default(),
                variables: &variables,
                evaluator: Evaluator::new(&house, self.now, &[]),
            }
            .add_wake_conditions(&mut wait_wake_conditions);
        }
        drop(house);
        self.listener_index.set(Listener::SubscriptionsForWaitSteps(automation_index), wait_wake_conditions);

        if let Some(automation) = self.automations.get_mut(&automation_index) {
            automation.variables = variables;
        }
        for index in 0..definition.triggers.len() {
            self.deliver_to_trigger(
                automation_index,
                index,
                &TriggerInput::Resync { home_assistant_restarted: false },
            );
        }
    }

    fn stop_listening(&mut self, automation_index: AutomationIndex) {
        for listener in self.listeners_of_automation(automation_index) {
            self.listener_index.remove(listener);
        }
    }

    pub(super) fn listeners_of_automation(&self, automation_index: AutomationIndex) -> Vec<Listener> {
        let count = self
            .automations
            .get(&automation_index)
            .map_or(0, |automation| automation.definition.triggers.len());
        (0..count)
            .map(|index| Listener::Trigger(automation_index, index))
            .chain([Listener::SubscriptionsForWaitSteps(automation_index)])
            .collect()
    }

    pub(super) fn deliver_to_trigger(
        &mut self,
        automation_index: AutomationIndex,
        index: usize,
        trigger_input: &TriggerInput<'_>,
    ) {
        let Some(definition) =
            self.automations.get(&automation_index).map(|automation| automation.definition.clone())
        else {
            return;
        };
        let house = self.house_for(&definition);
        if is_hidden(trigger_input, &house) {
            return;
        }
        let Some(Automation { variables, trigger_states: states, .. }) =
            self.automations.get_mut(&automation_index)
        else {
            return;
        };
        let (Some(trigger), Some(state)) = (definition.triggers.get(index), states.get_mut(index)) else {
            return;
        };
        let mut trigger_evaluator = TriggerEvaluator {
            trigger,
            index,
            state,
            variables,
            evaluator: Evaluator::new(&house, self.now, &[]),
        };
        let output = trigger_evaluator.observe(trigger_input);
        // Most changes and events leave a trigger listening for what it did.
        let are_wake_conditions_same =
            matches!(
                trigger_input,
                TriggerInput::Change(_) | TriggerInput::Event(_) | TriggerInput::DelegatedTriggerFired { .. }
            ) && !matches!(trigger.kind, TriggerKind::Template { .. } | TriggerKind::Time(_))
                && (output.changed_watches.is_empty() || !trigger.has_duration());
        if !are_wake_conditions_same {
            let mut wake_conditions = WakeConditions::default();
            trigger_evaluator.add_wake_conditions(&mut wake_conditions);
            self.listener_index.set(Listener::Trigger(automation_index, index), wake_conditions);
        }
        for entity_id in &output.changed_watches {
            self.watch_persistence.record(
                WatchKey::new(&definition, trigger, entity_id),
                state.watches.get(entity_id),
                self.now,
            );
        }
        // Drop the `Arc`, so that `Arc::make_mut` does not clone every state.
        drop(house);
        for firing in output.firings_outside_window {
            let trigger = describe_firing(&value::to_json(&firing.trigger_data));
            self.add_trace(
                &definition.id,
                Trace::not_run(firing.at, trigger, "it was outside its time_window"),
            );
        }
        for firing in output.firings {
            self.fire(automation_index, index, firing);
        }
    }

    pub(super) fn this_variable(&self, definition: &Definition) -> crate::value::Value {
        from_state(definition.entity_id.as_ref().and_then(|entity_id| self.house.states.get(entity_id)))
    }

    /// Brings an automation's own entity up to date. `context_id` names the run that changed it, if one did.
    pub(super) fn update_automation_entity(&mut self, id: &TriggerId, context_id: Option<&str>) {
        let Some((definition, entity_id)) = self
            .definition(id)
            .and_then(|definition| Some((definition, self.automation_entity_id(definition)?)))
        else {
            return;
        };
        let last_triggered = self
            .statuses
            .get(id)
            .and_then(|status| status.last_triggered)
            .map(|time| time.to_rfc3339_opts(chrono::SecondsFormat::Micros, false));
        let mut attributes = json!({"id": id, "last_triggered": last_triggered,
            "mode": definition.mode.name(), "current": self.run_count(id)});
        if let Mode::Queued(max) | Mode::Parallel(max) = definition.mode {
            attributes["max"] = max.into();
        }
        attributes["friendly_name"] = definition.alias.as_deref().unwrap_or(id).into();
        let serde_json::Value::Object(attributes) = attributes else { return };

        let (state, now) = (if self.is_on(id) { "on" } else { "off" }, self.now.to_rfc3339());
        let old = self.house.states.get(&entity_id).filter(|old| old.state == state);
        if old.is_some_and(|old| old.attributes == attributes) {
            return;
        }
        let new = EntityState {
            entity_id: entity_id.clone(),
            state: state.into(),
            attributes,
            last_changed: old.map_or_else(|| now.clone(), |old| old.last_changed.clone()),
            last_updated: now,
            context: ChangeContext { id: context_id.unwrap_or_default().into(), ..ChangeContext::default() },
        };
        let change = self.put_state(entity_id, Some(new.into()));
        if !self.listener_index.listeners_of_entity(&change.entity_id).is_empty() {
            self.follow_ups.push_back(FollowUp::AutomationEntityChanged(change));
        }
    }
}

/// At the start, and after an edit.
fn reset_status_for_definition(status: &mut StoredStatus, definition: &Definition) {
    status.quarantine.take_if(|quarantine| quarantine.definition_hash != definition.hash);
    status.agreement.take_if(|(hash, _)| *hash != definition.hash);
    match definition.initial_state.filter(|_| definition.job.is_none()) {
        Some(false) => _ = status.switched_off_by.get_or_insert(SwitchedBy::Automation),
        Some(true) => _ = status.switched_off_by.take_if(|by| *by == SwitchedBy::Automation),
        None => {}
    }
}
