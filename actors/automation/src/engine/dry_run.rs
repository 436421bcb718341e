//! Runs one automation's steps on a copy of the house, with no calls and no waits.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_types::{ChangeContext, EntityState, RunId};
use chrono::{DateTime, Utc};
use serde_json::Value as Json;

use super::{CallId, Effect, Engine, Input, Memos, SwitchedBy};
use crate::definition::{StateMatch, StateTrigger, TriggerKind};
use crate::run::{Phase, Run, RunKind};
use crate::trace::{TraceLimits, TraceLog};
use crate::trigger::trigger_variable;
use crate::value::{Value, from_state};
use crate::{Definition, DelegatedRequest, House, Trace};

const TRACE_LIMITS: TraceLimits = TraceLimits { max_traces: 1, max_steps: 200, keeps_calls: true };

pub struct DryRun {
    engine: Engine,
    definition: Arc<Definition>,
    delegated_requests: Vec<(CallId, DelegatedRequest)>,
}

impl Engine {
    /// An engine of its own for one automation, whose runs are all of this kind.
    pub(super) fn for_simulation(
        definition: &Arc<Definition>,
        kind: RunKind,
        limits: TraceLimits,
        house: House,
        policy: Arc<Policy>,
        now: DateTime<Utc>,
    ) -> Self {
        let mut engine = Self::new(house.link, now, Memos::new());
        (engine.house, engine.policy) = (house.into(), policy);
        (engine.simulation_kind, engine.traces) = (Some(kind), TraceLog::new(limits));
        engine.load(vec![definition.clone()], |_| false);
        let (is_on, stops_runs) = (true, false);
        // It fails only for an entry of `triggers.yaml`, which is never tried.
        let _ = engine.switch(&definition.id, is_on, SwitchedBy::Owner, stops_runs);
        engine
    }
}

impl DryRun {
    /// Begins a run as if the automation's first trigger had just fired.
    pub fn new(definition: &Arc<Definition>, house: House, policy: Arc<Policy>, now: DateTime<Utc>) -> Self {
        let engine = Engine::for_simulation(definition, RunKind::Dry, TRACE_LIMITS, house, policy, now);
        let mut dry_run = Self { engine, definition: definition.clone(), delegated_requests: Vec::new() };
        dry_run.begin(false);
        dry_run
    }

    /// Goes on until Home Assistant must [answer](Self::answer) something. `None` once the run is over.
    pub fn next_delegated_request(&mut self) -> Option<(CallId, DelegatedRequest)> {
        loop {
            for effect in self.engine.take_effects() {
                if let Effect::Delegate(id, request) = effect {
                    self.delegated_requests.push((id, request));
                }
            }
            let automation_traces = self.engine.traces.automation_traces(&self.definition.id);
            let (has_begun, was_firing_discarded) = automation_traces
                .map_or((false, false), |traces| (traces.run_count > 0, traces.not_run_count > 0));
            if automation_traces
                .is_some_and(|traces| traces.runs.iter().any(|trace| trace.omitted_step_count > 0))
            {
                return None;
            } else if let Some(request) = self.delegated_requests.pop() {
                return Some(request);
            } else if was_firing_discarded && !has_begun && self.engine.runs.is_empty() {
                self.begin(true);
            } else if self.engine.next_wake().is_some_and(|time| time <= self.engine.now) {
                self.engine.handle(self.engine.now, Input::Tick);
            } else {
                return None;
            }
        }
    }

    pub fn answer(&mut self, id: CallId, answer: Result<Json, String>) {
        self.engine.handle(self.engine.now, Input::DelegatedResult(id, Some(answer)));
    }

    /// The run's trace, and why the automation's conditions would not let it run now, if they would not.
    pub fn finish(mut self) -> (Option<Trace>, Option<String>) {
        let mut automation_traces = self.engine.traces.take(&self.definition.id);
        (
            automation_traces.runs.pop_back(),
            automation_traces.not_run.pop_back().and_then(|trace| trace.reason),
        )
    }

    fn begin(&mut self, skips_conditions: bool) {
        let (definition, trigger) = (self.definition.clone(), self.sample_trigger_variable());
        let variables = self.engine.initial_variables(&definition, trigger, &ChangeContext::default());
        let phase = Phase::Checking { trigger: Some(0), skips_conditions };
        self.engine.begin_checking(Run::new(
            RunId::new(&definition.id),
            &definition,
            self.engine.now,
            phase,
            variables,
        ));
    }

    /// The `trigger` variable of the first trigger, for its first entity and the first state that it awaits.
    fn sample_trigger_variable(&mut self) -> Value {
        let house = self.engine.house_for(&self.definition);
        let Some(trigger) = self.definition.triggers.first() else {
            return super::start_runs::manual_trigger_variable();
        };
        let (platform, entities, to_state) = match &trigger.kind {
            TriggerKind::State(StateTrigger {
                entities,
                to: StateMatch::OneOf(states),
                attribute: None,
                ..
            }) => ("state", &entities[..], states.first().and_then(Json::as_str)),
            TriggerKind::State(StateTrigger { entities, .. }) => ("state", &entities[..], None),
            TriggerKind::NumericState { test, .. } => ("numeric_state", &test.entities[..], None),
            TriggerKind::Zone { entities, .. } => ("zone", &entities[..], None),
            _ => ("dry_run", &[][..], None),
        };
        let mut fields = Vec::new();
        if let Some(old) = entities.first().and_then(|entity_id| house.state(entity_id)) {
            let new = Arc::new(EntityState {
                state: to_state.unwrap_or(&old.state).to_owned(),
                ..EntityState::clone(old)
            });
            fields.push(("entity_id", old.entity_id.as_str().into()));
            fields.extend([("from_state", from_state(Some(old))), ("to_state", from_state(Some(&new)))]);
        }
        trigger_variable(trigger, 0, platform, "a dry run".into(), fields)
    }
}
