//! Follows causes through Home Assistant's context ids, and stops automations that keep setting each
//! other off.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use caesar_types::event::TriggerQuarantined;
use caesar_types::{ChangeContext, Event, RunId, TriggerId};
use chrono::{DateTime, TimeDelta, Utc};

use super::automations::Quarantine;
use super::{Effect, Engine, FollowUp};

/// An automation is in a loop once a chain of causes has come back to it this often.
const MAX_LOOP_ITERATIONS: usize = 12;
/// Slower laps are a cycle that someone meant, such as a pump that is on and off by turns.
const MAX_ITERATION_TIME: TimeDelta = TimeDelta::minutes(15);
const MAX_CHAIN_LENGTH: usize = 512;
const MAX_REMEMBERED_CONTEXTS: usize = 4096;
/// More than the queue can hold. Runs that it refuses are never asked for, and would pile up.
const MAX_QUEUED_CAUSES: usize = 8192;

/// The runs that led to a run, and then that run, each as its automation and when it fired.
type CauseChain = Arc<[(TriggerId, DateTime<Utc>)]>;

#[derive(Default)]
pub(super) struct CauseTracker {
    chains_by_context: HashMap<String, CauseChain>,
    /// The keys of `chains_by_context`, the oldest first.
    context_order: VecDeque<String>,
    /// Of the runs in progress that have made a call.
    chains_by_run: HashMap<RunId, CauseChain>,
    /// What set off each run that is in the queue.
    causes_by_queued_run: HashMap<RunId, Box<ChangeContext>>,
    calls_in_flight: HashMap<TriggerId, usize>,
}

impl CauseTracker {
    fn chain_leading_to(&self, cause: &ChangeContext) -> Option<&CauseChain> {
        self.chains_by_context
            .get(&cause.id)
            .or_else(|| self.chains_by_context.get(cause.parent_id.as_ref()?))
    }

    pub(super) fn is_caused_by(&self, cause: &ChangeContext, id: &TriggerId) -> bool {
        self.chain_leading_to(cause).and_then(|chain| chain.last()).is_some_and(|(last, _)| last == id)
    }

    pub(super) fn call_sent(&mut self, id: TriggerId) {
        *self.calls_in_flight.entry(id).or_default() += 1;
    }

    pub(super) fn has_call_in_flight(&self, id: &TriggerId) -> bool {
        self.calls_in_flight.contains_key(id)
    }

    /// After a gap, in which their answers may have been missed.
    pub(super) fn forget_calls_in_flight(&mut self) {
        self.calls_in_flight.clear();
    }

    pub(super) fn remember_queued(&mut self, run: RunId, cause: Box<ChangeContext>) {
        if self.causes_by_queued_run.len() >= MAX_QUEUED_CAUSES {
            self.causes_by_queued_run.clear();
        }
        self.causes_by_queued_run.insert(run, cause);
    }

    pub(super) fn take_queued(&mut self, run: &RunId) -> Option<Box<ChangeContext>> {
        self.causes_by_queued_run.remove(run)
    }

    pub(super) fn forget_run(&mut self, run: &RunId) {
        self.chains_by_run.remove(run);
    }

    fn remember(&mut self, context_id: String, chain: CauseChain) {
        if self.context_order.len() >= MAX_REMEMBERED_CONTEXTS
            && let Some(oldest) = self.context_order.pop_front()
        {
            self.chains_by_context.remove(&oldest);
        }
        self.context_order.push_back(context_id.clone());
        self.chains_by_context.insert(context_id, chain);
    }
}

impl Engine {
    pub(super) fn call_answered(&mut self, run: &RunId, context_id: Option<String>) {
        let id = run.trigger_id();
        match self.run_cause_chains.calls_in_flight.get_mut(&id) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.run_cause_chains.calls_in_flight.remove(&id),
        }
        if let Some(context_id) = context_id.filter(|context_id| !context_id.is_empty()) {
            self.record_cause(run, context_id);
        }
        self.follow_ups.push_back(FollowUp::NextRun(id));
    }

    /// Notes that whatever has this context id is the run's doing. The run's own cause is looked up only
    /// now, because the change that fired it may have come before the answer that explains that change.
    pub(super) fn record_cause(&mut self, run_id: &RunId, context_id: String) {
        if let Some(chain) = self.run_cause_chains.chains_by_run.get(run_id).cloned() {
            return self.run_cause_chains.remember(context_id, chain);
        }
        let Some(run) = self.run_keys.get(run_id).map(|key| &self.runs[key]) else {
            return self.run_cause_chains.remember(context_id, [(run_id.trigger_id(), self.now)].into());
        };
        let earlier_chain = run
            .cause
            .as_ref()
            .and_then(|cause| self.run_cause_chains.chain_leading_to(cause))
            .map_or(&[][..], |chain| &chain[chain.len().saturating_sub(MAX_CHAIN_LENGTH)..]);
        let chain: CauseChain =
            earlier_chain.iter().cloned().chain([(run.definition.id.clone(), run.state.due_at)]).collect();
        self.run_cause_chains.chains_by_run.insert(run_id.clone(), chain.clone());
        self.run_cause_chains.remember(context_id, chain.clone());
        if let Some(cycle) = detect_loop(&chain) {
            self.quarantine(&cycle);
        }
    }

    /// Stops every automation in the lap, apart from those that are meant to loop.
    fn quarantine(&mut self, cycle: &[TriggerId]) {
        for id in cycle {
            let Some(definition) = self.definition(id).filter(|definition| !definition.options.allow_loop)
            else {
                continue;
            };
            if self.statuses.get(id).is_some_and(|status| status.quarantine.is_some()) {
                continue;
            }
            let quarantine = Quarantine { definition_hash: definition.hash.clone(), cycle: cycle.to_vec() };
            self.update_status(id, |status| status.quarantine = Some(quarantine));
            self.effects.push(Effect::Audit(Event::TriggerQuarantined(TriggerQuarantined {
                trigger_id: id.clone(),
                cycle: cycle.to_vec(),
            })));
            self.rearm(id);
            self.cancel_runs_of(id, "it is part of a loop");
        }
    }
}

/// If the chain's last automation has come round too often, the last lap from it and back to it.
fn detect_loop(chain: &CauseChain) -> Option<Vec<TriggerId>> {
    let (id, _) = chain.last()?;
    let occurrence_indexes: Vec<_> =
        (0..chain.len()).rev().filter(|&index| chain[index].0 == *id).take(MAX_LOOP_ITERATIONS + 1).collect();
    let is_loop = occurrence_indexes.len() > MAX_LOOP_ITERATIONS
        && occurrence_indexes
            .windows(2)
            .all(|pair| chain[pair[0]].1 - chain[pair[1]].1 <= MAX_ITERATION_TIME);
    if is_loop {
        Some(chain[occurrence_indexes[1]..].iter().map(|(id, _)| id.clone()).collect())
    } else {
        None
    }
}
