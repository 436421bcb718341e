//! Replays recorded states through one automation, with the clock and the sun of their time.

use std::collections::BTreeSet;
use std::sync::Arc;

use caesar_config::Policy;
use caesar_types::{EntityId, EntityState, redacted};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Effect, Engine, Input};
use crate::definition::TriggerKind;
use crate::run::RunKind;
use crate::trace::TraceLimits;
use crate::{Definition, House, Trace, entity_ids_in};

const TRACE_LIMITS: TraceLimits = TraceLimits { max_traces: 1000, max_steps: 40, keeps_calls: true };
/// A backtest stops after its timers have run out this often, which takes some seconds.
const MAX_TICKS: usize = 1_000_000;
/// A template with one of these in it may read entities that it does not name.
const INDIRECT_READ_MARKERS: [&str; 7] =
    ["states |", "states|", "in states", "expand", "area_entities", "device_entities", "label_entities"];

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BacktestReport {
    /// The latest 1,000 runs, the oldest first.
    pub runs: Vec<Trace>,
    pub run_count: usize,
    /// How many firings its conditions or its mode would have kept from running.
    pub not_run_count: usize,
    /// How many recorded changes were replayed.
    pub change_count: usize,
    /// What could not be replayed.
    pub notes: Vec<String>,
}

pub struct Backtest {
    engine: Engine,
    definition: Arc<Definition>,
    ticks: usize,
    change_count: usize,
    notes: BTreeSet<String>,
}

impl Backtest {
    /// The entities whose history is needed: those of `house` that the automation names, with groups' members.
    pub fn entities(definition: &Definition, house: &House) -> BTreeSet<EntityId> {
        let possible_registry_ids =
            definition.source_json.split(|c: char| !c.is_ascii_hexdigit()).filter(|word| word.len() == 32);
        let entities_of_registry_ids = possible_registry_ids
            .filter_map(|word| house.registries.entity_of_registry_id(word))
            .map(EntityId::from);
        let mut unvisited: Vec<_> = entity_ids_in(&definition.source_json.replace("\\n", " "))
            .chain(entities_of_registry_ids)
            .collect();
        let mut found = BTreeSet::new();
        while let Some(entity_id) = unvisited.pop() {
            if let Some(state) = house.states.get(&entity_id)
                && definition.entity_id.as_ref() != Some(&entity_id)
                && found.insert(entity_id)
            {
                unvisited.extend(state.members().map(EntityId::from));
            }
        }
        found
    }

    /// `house` has the states at `start`.
    pub fn new(
        definition: &Arc<Definition>,
        house: House,
        policy: Arc<Policy>,
        start: DateTime<Utc>,
    ) -> Self {
        let engine = Engine::for_simulation(definition, RunKind::Shadow, TRACE_LIMITS, house, policy, start);
        let mut notes: BTreeSet<_> = definition
            .delegated_parts
            .iter()
            .map(|part| format!("only Home Assistant can evaluate {part}"))
            .collect();
        for trigger in definition.all_triggers() {
            let unrecorded = match trigger.kind {
                TriggerKind::Event(_) => "events",
                TriggerKind::Webhook(_) => "webhooks",
                TriggerKind::HomeAssistantStart => "starts of Home Assistant",
                _ => continue,
            };
            notes.insert(format!("{unrecorded} are not in the history, so their triggers did not fire"));
        }
        if INDIRECT_READ_MARKERS.iter().any(|text| definition.source_json.contains(text)) {
            notes.insert("its templates saw only the entities that the automation names".into());
        }
        Self { engine, definition: definition.clone(), ticks: 0, change_count: 0, notes }
    }

    pub fn has_clock_trigger(&self) -> bool {
        self.definition.triggers.iter().any(|trigger| matches!(trigger.kind, TriggerKind::Time(_)))
    }

    /// Whether it has stopped early, because the automation took too many steps.
    pub fn has_hit_tick_limit(&self) -> bool {
        self.ticks >= MAX_TICKS
    }

    /// Takes a recorded state, which is `None` if the entity was removed. They must come in order of time.
    pub fn replay(&mut self, at: DateTime<Utc>, entity_id: EntityId, new: Option<EntityState>) {
        self.advance_clock_to(at);
        if self.has_hit_tick_limit() {
            return;
        }
        match (self.engine.house.states.get(&entity_id), new) {
            // Home Assistant records each state again when it starts.
            (Some(old), Some(new)) if old.state == new.state && old.attributes == new.attributes => return,
            (Some(_), Some(new)) => self.handle(at, Input::StateChanged(new.into())),
            (Some(_), None) => self.handle(at, Input::EntityRemoved(entity_id)),
            (None, Some(first_state)) => self.add_entity(first_state),
            (None, None) => return,
        }
        self.change_count += 1;
    }

    /// Lets every timer run out that is due by `until`.
    pub fn advance_clock_to(&mut self, until: DateTime<Utc>) {
        while let Some(time) = self.engine.next_wake().filter(|&time| time <= until) {
            if self.has_hit_tick_limit() {
                return;
            }
            self.ticks += 1;
            self.handle(time.max(self.engine.now), Input::Tick);
        }
        self.engine.now = until;
    }

    pub fn finish(mut self) -> BacktestReport {
        if self.has_hit_tick_limit() {
            self.notes
                .insert("it takes too many steps, so only the first part of the time was replayed".into());
        }
        let automation_traces = self.engine.traces.take(&self.definition.id);
        let mut runs = Vec::from(automation_traces.runs);
        for step in runs.iter_mut().flat_map(|run| &mut run.steps) {
            let Some(call) = &mut step.call else { continue };
            call.input = redacted(call.input.take());
            if call.is_response_used {
                self.notes
                    .insert(format!("the response of {} is not known, and was taken as empty", step.path));
            }
        }
        BacktestReport {
            runs,
            run_count: automation_traces.run_count,
            not_run_count: automation_traces.not_run_count,
            change_count: self.change_count,
            notes: self.notes.into_iter().collect(),
        }
    }

    /// An entity's first recorded state fires nothing, because what came before it is not known.
    fn add_entity(&mut self, first_state: EntityState) {
        let states =
            self.engine.automations.values_mut().flat_map(|automation| &mut automation.trigger_states);
        for state in states {
            // A template or time trigger keeps its watch under the empty id.
            state.watches.retain(|key, _| !key.is_empty() && *key != first_state.entity_id);
        }
        self.engine.put_state(first_state.entity_id.clone(), Some(first_state.into()));
        let home_assistant_restarted = false;
        self.engine.resync(home_assistant_restarted);
    }

    fn handle(&mut self, now: DateTime<Utc>, input: Input) {
        let mut inputs = vec![input];
        while let Some(input) = inputs.pop() {
            self.engine.handle(now, input);
            for effect in self.engine.take_effects() {
                if let Effect::Delegate(id, _) = effect {
                    let why = "only Home Assistant can evaluate a template or a condition of it, and not for the past";
                    self.notes.insert(why.into());
                    inputs.push(Input::DelegatedResult(id, Some(Err(why.into()))));
                }
            }
        }
    }
}
