//! Admits a run by its conditions and its mode, and gives it its inputs.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::Poll;

use caesar_types::event::{Attribution, RunEnding, RunStarted, RunWarning, SuppressionReason};
use caesar_types::{Event, RunId, TriggerId};

use super::entity_visibility::is_hidden;
use super::listener_index::Listener;
use super::tracing::firing_event;
use super::{CallId, CallRequest, Effect, Engine, FollowUp, RunKey};
use crate::definition::TriggerKind;
use crate::run::{Phase, Run, RunEffect, RunInput, RunKind, RunOutput};
use crate::value;
use crate::{Definition, House, Mode};

/// One automation's runs, each list in the order in which they fired.
#[derive(Default)]
pub(super) struct RunList {
    pub(super) awaiting_conditions: VecDeque<RunKey>,
    /// Running or queued.
    pub(super) active: BTreeSet<RunKey>,
}

impl Engine {
    pub(super) fn insert_run(&mut self, run: Run) -> RunKey {
        self.last_run_key += 1;
        let (key, list) =
            (self.last_run_key, self.runs_by_automation.entry(run.definition.id.clone()).or_default());
        match run.state.phase {
            Phase::Checking { .. } => list.awaiting_conditions.push_back(key),
            Phase::Queued | Phase::Running => _ = list.active.insert(key),
            Phase::Ending(_) => {}
        }
        self.run_keys.insert(run.id.clone(), key);
        self.runs.insert(key, run.into());
        key
    }

    pub(super) fn begin_checking(&mut self, mut run: Run) {
        run.set_kind(self.kind_of_next_run(&run.definition.id));
        // A firing is saved only if it may wait long: the link is down, or it is a job.
        let may_wait_long = self.house.is_link_down() || run.definition.job.is_some();
        let key = self.insert_run(run);
        self.deliver_to_run(key, &RunInput::TICK);
        if may_wait_long && self.runs.contains_key(&key) {
            self.unsaved_runs.insert(key);
        }
    }

    pub(super) fn deliver_to_run_by_id(&mut self, run: &RunId, input: &RunInput<'_>) {
        if let Some(&key) = self.run_keys.get(run) {
            self.deliver_to_run(key, input);
        }
    }

    pub(super) fn deliver_to_run(&mut self, key: RunKey, input: &RunInput<'_>) {
        let Some(definition) = self.runs.get(&key).map(|run| run.definition.clone()) else { return };
        let house = self.house_for(&definition);
        if matches!(input, RunInput::TriggerInput(trigger_input) if is_hidden(trigger_input, &house)) {
            return;
        }
        let Some(run) = self.runs.get_mut(&key) else { return };
        if let Phase::Checking { .. } = run.state.phase {
            return self.check_conditions(key, input, house);
        }
        let output = run.advance(input, &house, self.now);
        // Drop the `Arc`, so that `Arc::make_mut` does not clone every state.
        drop(house);
        let (is_ending, are_all_calls_confirmed) =
            (matches!(run.state.phase, Phase::Ending(_)), !run.has_unconfirmed_calls());
        self.apply_run_output(key, output);
        if is_ending {
            self.remove_from_run_list(key);
        }
        if is_ending && are_all_calls_confirmed {
            self.finalise_run(key);
        }
    }

    /// Firings are checked one at a time, so that runs begin in the order of their causes.
    fn check_conditions(&mut self, key: RunKey, input: &RunInput<'_>, house: Arc<House>) {
        let Some(run) = self.runs.get_mut(&key) else { return };
        let id = run.definition.id.clone();
        if self.runs_by_automation.get(&id).and_then(|list| list.awaiting_conditions.front()) != Some(&key) {
            return;
        }
        if run.definition.job.is_some()
            && !run.state.is_from_queue
            && let Some(cause) = &run.cause
        {
            // An entry of `triggers.yaml` is not fired by its own action, whose change can come before
            // its answer.
            if self.run_cause_chains.has_call_in_flight(&id) {
                return;
            }
            if self.run_cause_chains.is_caused_by(cause, &id) {
                return self.discard(key, "its own action caused the change");
            }
        }
        let (condition_result, output) = run.check_conditions(input, &house, self.now);
        drop(house);
        self.apply_run_output(key, output);
        match condition_result {
            Poll::Pending => {}
            Poll::Ready(Ok(outcome)) if outcome.holds => self.admit(key),
            Poll::Ready(Ok(outcome)) => {
                self.discard(key, &format!("its conditions do not hold: {}", outcome.explanation))
            }
            Poll::Ready(Err(error)) => {
                self.record_run_start(key);
                self.end_run_with_error(
                    key,
                    RunEnding::Failed,
                    format!("its variables cannot be set: {error}"),
                );
            }
        }
    }

    /// Applies the mode to a firing whose conditions hold.
    fn admit(&mut self, key: RunKey) {
        let Some(run) = self.runs.get_mut(&key) else { return };
        let (definition, run_id, is_from_queue) =
            (run.definition.clone(), run.id.clone(), run.state.is_from_queue);
        let (id, active_run_count) = (&definition.id, self.run_count(&definition.id));
        if definition.job.is_some()
            && !is_from_queue
            && (!definition.cooldown.is_zero()
                || active_run_count > 0
                || self.backlogged_triggers.contains(id))
        {
            return self.send_to_queue(key);
        }
        let suppression_reason = match definition.mode {
            Mode::Single if active_run_count > 0 => Some(SuppressionReason::AlreadyRunning),
            Mode::Queued(max) | Mode::Parallel(max) if active_run_count >= max => {
                Some(SuppressionReason::MaxRuns)
            }
            _ => None,
        };
        if let Some(reason) = suppression_reason {
            self.record_dropped_firing(&definition, reason);
            return self.discard(key, reason.describe());
        }

        let list = self.runs_by_automation.entry(id.clone()).or_default();
        list.awaiting_conditions.retain(|other| *other != key);
        let runs_to_cancel =
            if definition.mode == Mode::Restart { list.active.clone() } else { BTreeSet::new() };
        list.active.insert(key);
        if !list.awaiting_conditions.is_empty() {
            self.follow_ups.push_back(FollowUp::NextRun(id.clone()));
        }
        for other in runs_to_cancel {
            self.end_run_with_error(
                other,
                RunEnding::Cancelled,
                "its automation was triggered again, and its mode is restart".into(),
            );
        }
        self.record_run_start(key);
        if let Some(run) = self.runs.get_mut(&key) {
            run.admit(if matches!(definition.mode, Mode::Queued(_)) && active_run_count > 0 {
                Phase::Queued
            } else {
                Phase::Running
            });
        }
        self.unsaved_runs.insert(key);
        if let Some(entity_id) = &definition.entity_id {
            let now = self.now;
            self.update_status(id, |status| status.last_triggered = Some(now));
            self.update_automation_entity(id, Some(&run_id));
            // An automation can be triggered by another's entity, and so be in a loop that makes no call.
            if !self.listener_index.listeners_of_entity(entity_id).is_empty() {
                self.record_cause(&run_id, run_id.to_string());
            }
        }
        self.deliver_to_run(key, &RunInput::TICK);
    }

    fn send_to_queue(&mut self, key: RunKey) {
        let Some(run) = self.remove_run(key) else { return };
        let event = run.variables().get("event").map(value::to_json).unwrap_or_default();
        self.run_cause_chains.remember_queued(run.id.clone(), run.cause.unwrap_or_default());
        self.backlogged_triggers.insert(run.definition.id.clone());
        self.effects.push(Effect::Enqueue {
            id: run.id,
            definition: run.definition,
            due_at: run.state.due_at,
            event,
        });
    }

    /// Begins its trace, and writes `trigger.fired` unless the queue has.
    fn record_run_start(&mut self, key: RunKey) {
        let Some(event) = self.runs.get(&key).map(|run| firing_event(run)) else { return };
        self.trace_start(key, &event);
        let run = &self.runs[&key];
        if run.state.is_from_queue || run.kind() != RunKind::Real {
            return;
        }
        self.effects.push(Effect::Audit(Event::RunStarted(RunStarted {
            trigger_id: run.definition.id.clone(),
            attribution: attribution(run),
            due_at: run.state.due_at,
            event,
        })));
    }

    /// Forgets a firing that is not to run. One from the queue has been announced, and so gets a final row.
    pub(super) fn discard(&mut self, key: RunKey, why: &str) {
        self.trace_not_run(key, why);
        if self.runs.get(&key).is_some_and(|run| run.state.is_from_queue) {
            self.end_run_with_error(key, RunEnding::Cancelled, why.to_owned());
        } else {
            self.remove_run(key);
        }
    }

    pub(super) fn record_dropped_firing(&mut self, definition: &Definition, reason: SuppressionReason) {
        if self.kind_of_next_run(&definition.id) != RunKind::Real {
            return;
        }
        let is_silent = definition.is_max_exceeded_silent
            && matches!(reason, SuppressionReason::AlreadyRunning | SuppressionReason::MaxRuns);
        self.effects.push(Effect::FiringDropped { id: definition.id.clone(), reason, is_silent });
    }

    /// Counts a possible loss for each automation that listens to Home Assistant, after changes were missed.
    pub fn record_possibly_dropped_firings(&mut self) {
        let listens_to_home_assistant = |definition: &&Arc<Definition>| {
            definition
                .triggers
                .iter()
                .any(|trigger| !matches!(trigger.kind, TriggerKind::Time(_) | TriggerKind::Webhook(_)))
        };
        for definition in self
            .automations
            .values()
            .map(|automation| &automation.definition)
            .filter(listens_to_home_assistant)
            .filter(|definition| self.is_on(&definition.id))
            .cloned()
            .collect::<Vec<_>>()
        {
            self.record_dropped_firing(&definition, SuppressionReason::EventsDropped);
        }
    }

    pub(super) fn start_next_run(&mut self, id: &TriggerId) {
        let Some(list) = self.runs_by_automation.get(id) else { return };
        let (first_active, first_unchecked) =
            (list.active.first().copied(), list.awaiting_conditions.front().copied());
        if let Some(key) = first_active
            && let Some(run) = self.runs.get_mut(&key).filter(|run| run.state.phase == Phase::Queued)
        {
            run.state.phase = Phase::Running;
            self.unsaved_runs.insert(key);
            self.deliver_to_run(key, &RunInput::TICK);
        }
        if let Some(key) = first_unchecked {
            self.deliver_to_run(key, &RunInput::TICK);
        }
    }

    /// How many of its runs are running or queued.
    pub fn run_count(&self, id: &str) -> usize {
        self.runs_by_automation.get(id).map_or(0, |list| list.active.len())
    }

    pub fn has_run(&self, run: &RunId) -> bool {
        self.run_keys.contains_key(run)
    }

    /// The entries of `triggers.yaml` whose next run must stay in the queue, because one is in progress.
    pub fn busy_triggers(&self) -> Vec<TriggerId> {
        let has_active_job =
            |list: &RunList| list.active.first().is_some_and(|key| self.runs[key].definition.job.is_some());
        self.runs_by_automation
            .iter()
            .filter(|(_, list)| has_active_job(list))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Whether the queue holds a run that could begin now.
    pub fn can_take_from_queue(&self) -> bool {
        self.backlogged_triggers.iter().any(|id| {
            self.run_count(id) == 0 || self.definition(id).is_some_and(|definition| definition.job.is_none())
        })
    }

    fn apply_run_output(
        &mut self,
        key: RunKey,
        RunOutput { effects, wake_conditions, needs_save }: RunOutput,
    ) {
        let Some(run) = self.runs.get(&key) else { return };
        if needs_save {
            self.unsaved_runs.insert(key);
        }
        self.listener_index.set(Listener::Run(key), wake_conditions);
        let refused = self
            .listener_index
            .subscriptions_of(Listener::Run(key))
            .find(|subscription| matches!(self.subscription_results.get(subscription), Some(Err(_))));
        self.follow_ups
            .extend(refused.map(|subscription| FollowUp::SubscriptionRefused(key, subscription.clone())));
        let (run_id, definition, kind) = (run.id.clone(), run.definition.clone(), run.kind());
        let call_id = |number| CallId { run: run_id.clone(), number };
        for effect in effects {
            let effect = match effect {
                RunEffect::Call { number, call, time_limit } => Effect::Call(CallRequest {
                    id: call_id(number),
                    definition: definition.clone(),
                    call,
                    time_limit,
                }),
                RunEffect::Delegate { number, request } => Effect::Delegate(call_id(number), request),
                RunEffect::AwaitButton { number, approval_id } => {
                    Effect::AwaitButton(call_id(number), approval_id)
                }
                RunEffect::AwaitApproval { number, approval_id, waits_for_script } => {
                    Effect::AwaitApproval { id: call_id(number), approval_id, waits_for_script }
                }
                RunEffect::WarnOwner(_) if kind != RunKind::Real => continue,
                RunEffect::WarnOwner(warning) => Effect::Audit(Event::RunWarning(RunWarning {
                    trigger_id: definition.id.clone(),
                    attribution: attribution(&self.runs[&key]),
                    warning,
                })),
                RunEffect::Trace(step) => {
                    self.trace_step(&definition.id, &run_id, step);
                    continue;
                }
            };
            self.effects.push(effect);
        }
    }
}

fn attribution(run: &Run) -> Attribution {
    Attribution::for_run(&run.id, run.definition.options.caller.clone())
}
