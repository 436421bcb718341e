//! `brain.runner`: the one task that owns the engine. It gives it every input, and carries out its effects.
//!
//! It never waits for a call, a model or the disk: each is a future beside its loop.

mod executor;
mod messages;
mod metrics;
mod model_steps;
mod write_batch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::{
    AutomationState, Definition, Effect, Engine, Input, LinkState, Memos, QueuedRun, SavedRun,
};
use caesar_home::{Home, Update};
use caesar_store::runs::{ClaimDueRuns, ClaimedRuns, RecoverRuns, StoredRunState};
use caesar_store::{Reader, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::SuppressionReason;
use caesar_types::{Event, RunId};
use chrono::{DateTime, Utc};
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use self::executor::StepExecutor;
pub use self::executor::StepHandles;
pub(crate) use self::metrics::increment_dropped_metric;
use self::write_batch::{Batch, Committed};
use crate::Automations;
use crate::automations::{EngineRequest, LoadedAutomations};
use crate::queue::RunQueue;
use crate::subscriptions::Subscriptions;
use crate::triggers::{TriggerFileReceiver, is_removed_or_disabled};
use crate::unknown_entities::warn_of_unknown_entities;

/// Timers do not follow the wall clock, so it is read this often to notice a jump.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// While this many effects wait for the database, firings are dropped.
const MAX_UNSAVED_EFFECTS: usize = 2048;

/// What the runner is started with.
#[derive(Clone)]
pub(crate) struct RunnerArgs {
    pub(crate) queue: RunQueue,
    pub(crate) home: Option<Home>,
    pub(crate) step_handles: StepHandles,
    pub(crate) automations: Automations,
    pub(crate) trigger_file: TriggerFileReceiver,
    pub(crate) subscriptions: Subscriptions,
}

/// A call that outlasts the stop deadline is recovered at the next start.
pub(crate) fn child(args: RunnerArgs) -> Child {
    let run = async |args: RunnerArgs, heartbeat: Heartbeat| {
        heartbeat.ready_unless_retrying();
        let mut requests = args.automations.request_receiver.clone().lock_owned().await;
        let mut runner = heartbeat.wait(Runner::start(args)).await.map_err(Fault::waiting)?;
        heartbeat.ready();
        runner.run(&mut requests, &heartbeat).await
    };
    Child::task("brain.runner", args, run).stop_deadline(Duration::from_secs(1))
}

struct Runner {
    args: RunnerArgs,
    engine: Engine,
    loaded: watch::Receiver<Arc<LoadedAutomations>>,
    /// `None` if Home Assistant is not set up.
    updates: Option<broadcast::Receiver<Update>>,
    executor: StepExecutor,
    /// What the tasks in `tasks` have to report.
    task_results: mpsc::Receiver<Input>,
    tasks: JoinSet<()>,
    tasks_by_run: HashMap<RunId, Vec<AbortHandle>>,
    /// What goes into the next commit.
    next_batch: Batch,
    /// One at a time, so that they land in order.
    commit_in_flight: Option<BoxFuture<'static, Result<Committed, StoreError>>>,
    /// When the queue must next be looked at.
    next_claim_at: Option<DateTime<Utc>>,
}

impl Runner {
    async fn start(args: RunnerArgs) -> Result<Self, StoreError> {
        let store = args.queue.store.clone();
        let (snapshot, updates) = args.home.as_ref().map(Home::snapshot_and_updates).unzip();
        store.write(RecoverRuns).await?;
        let (memos, saved_runs) = (read_memos(store.reader()).await?, store.reader().run_states().await?);
        let link = if args.home.is_some() { LinkState::NotYetConnected } else { LinkState::NotSetUp };
        let (engine_inputs, task_results) = mpsc::channel(1024);
        let mut runner = Self {
            engine: Engine::new(link, Utc::now(), memos),
            loaded: args.automations.loaded.subscribe(),
            updates,
            executor: StepExecutor::new(args.step_handles.clone(), store, args.home.clone(), engine_inputs),
            task_results,
            tasks: JoinSet::new(),
            tasks_by_run: HashMap::new(),
            next_batch: Batch::default(),
            commit_in_flight: None,
            next_claim_at: Some(Utc::now()),
            args,
        };
        runner.engine.handle(Utc::now(), Input::PolicyChanged(runner.args.step_handles.gate.policy()));
        runner.load();
        runner.engine.recover(saved_runs.into_iter().map(
            |StoredRunState { id, definition_hash, definition_source, state_json: state, sent_calls }| {
                (
                    SavedRun {
                        id,
                        definition_hash,
                        definition_source,
                        state,
                        tracked_call_numbers: 0..=0,
                        is_new: false,
                    },
                    sent_calls,
                )
            },
        ));
        metrics::reset_runs_in_progress(&runner.engine.automations());
        if let Some(snapshot) = snapshot.flatten() {
            runner.handle_update(snapshot);
        }
        runner
            .args
            .subscriptions
            .wanted
            .send_replace(Some(runner.engine.take_subscriptions_if_changed().unwrap_or_default()));
        Ok(runner)
    }

    async fn run(
        &mut self,
        requests: &mut mpsc::Receiver<EngineRequest>,
        heartbeat: &Heartbeat,
    ) -> Result<(), Fault> {
        let mut subscription_results = self.args.subscriptions.results.subscribe();
        subscription_results.mark_changed();
        let mut policy = self.args.step_handles.gate.watch_policy();
        policy.mark_changed();
        let store = self.args.queue.store.clone();
        loop {
            self.carry_out_effects(false);
            let until_wake = self.time_until_wake();
            tokio::select! {
                biased;
                () = heartbeat.stop_requested() => return self.stop().await,
                Some(committed) = OptionFuture::from(self.commit_in_flight.as_mut()) => self.handle_commit_result(committed)?,
                Ok(()) = self.args.trigger_file.changed() => self.load(),
                Ok(()) = self.loaded.changed() => self.load(),
                Ok(()) = policy.changed() => {
                    let policy = policy.borrow_and_update().clone();
                    self.handle_after_pending_updates(Input::PolicyChanged(policy));
                }
                Ok(()) = subscription_results.changed() => {
                    let results = subscription_results.borrow_and_update().clone();
                    self.handle_after_pending_updates(Input::SubscriptionResults(results));
                    self.publish_automation_states();
                }
                Some(task_result) = self.task_results.recv() => self.handle_task_result(task_result),
                Some(request) = requests.recv() => self.handle_request(request),
                Some(ended) = self.tasks.join_next() => {
                    if let Err(error) = ended && error.is_panic() {
                        return Err(Fault::error(error));
                    }
                }
                () = store.wait_for_queued_run() => self.next_claim_at = Some(Utc::now()),
                Some(update) = OptionFuture::from(self.updates.as_mut().map(|updates| updates.recv())) => {
                    match update {
                        Ok(update) => self.handle_update(update),
                        Err(RecvError::Lagged(_)) => self.resync_after_lag(),
                        Err(RecvError::Closed) => return Err(Fault::error("Home Assistant's updates ended")),
                    }
                }
                () = heartbeat.wait(sleep(until_wake)) => self.engine.handle(Utc::now(), Input::Tick),
            }
            heartbeat.beat().await;
        }
    }

    /// Lets the calls that are under way end, takes no new firing, and saves everything.
    async fn stop(&mut self) -> Result<(), Fault> {
        (self.updates, self.next_claim_at) = (None, None);
        loop {
            self.carry_out_effects(true);
            tokio::select! {
                biased;
                Some(committed) = OptionFuture::from(self.commit_in_flight.as_mut()) => self.handle_commit_result(committed)?,
                Some(task_result) = self.task_results.recv(), if !self.tasks.is_empty() || !self.task_results.is_empty() => {
                    self.handle_task_result(task_result);
                }
                Some(_) = self.tasks.join_next() => {}
                else => return Ok(()),
            }
        }
    }

    fn time_until_wake(&self) -> Duration {
        let commit_due_times = if self.commit_in_flight.is_some() {
            [None; 2]
        } else {
            [self.engine.next_save(), self.next_claim_at]
        };
        match commit_due_times.into_iter().chain([self.engine.next_wake()]).flatten().min() {
            Some(time) => (time - Utc::now()).to_std().unwrap_or_default().min(CLOCK_CHECK_INTERVAL),
            None => Duration::MAX,
        }
    }

    /// Puts the current files in force.
    fn load(&mut self) {
        let (file, loaded) =
            (self.args.trigger_file.borrow_and_update().clone(), self.loaded.borrow_and_update().clone());
        let trigger_file_definitions = file
            .iter()
            .flat_map(|file| &file.triggers)
            .map(|trigger| Arc::new(Definition::from_trigger_entry(trigger)));
        let definitions = loaded
            .in_force
            .iter()
            .flat_map(|entry| entry.definition.clone())
            .chain(trigger_file_definitions)
            .collect();
        let may_be_loaded_again = |id: &str| {
            !loaded.files.broken_files.is_empty()
                || loaded.files.entries.iter().any(|entry| *entry.id == *id)
                || file.as_ref().is_none_or(|file| !is_removed_or_disabled(file, id))
        };
        self.handle_after_pending_updates(Input::Tick);
        self.engine.load(definitions, may_be_loaded_again);
        self.next_batch.should_prune_definitions = true;
        metrics::reset_runs_in_progress(&self.engine.automations());
        self.publish_automation_states();
        if let Some((Some(Update::StatesReloaded(states, _)), _)) =
            self.args.home.as_ref().map(Home::snapshot_and_updates)
        {
            self.spawn_unknown_entity_check(states);
        }
    }

    fn spawn_unknown_entity_check(&mut self, states: Arc<[Arc<caesar_home::EntityState>]>) {
        let (file, loaded) =
            (self.args.trigger_file.borrow().clone().unwrap_or_default(), self.loaded.borrow().clone());
        if !file.triggers.is_empty() || !loaded.in_force.is_empty() {
            self.tasks.spawn_blocking(move || warn_of_unknown_entities(&file, &loaded, &states));
        }
    }

    /// Tells the drivers and `/healthz` which automations are stopped.
    fn publish_automation_states(&self) {
        let automations = self.engine.automations();
        metrics::set_quarantined(&automations);
        self.args.automations.ids_in_shadow.send_replace(self.engine.automations_in_shadow().clone());
        let stopped = automations
            .into_iter()
            .filter(|summary| !matches!(summary.state, AutomationState::Armed | AutomationState::Waiting));
        self.args
            .automations
            .stopped_states
            .send_replace(stopped.map(|summary| (summary.id, summary.state)).collect());
        self.args.automations.are_stopped_states_known.send_replace(true);
    }

    fn handle_update(&mut self, update: Update) {
        let input = match update {
            Update::StateChanged(state) => Input::StateChanged(state),
            Update::EntityRemoved(entity_id) => Input::EntityRemoved(entity_id),
            Update::StatesReloaded(states, registries) => {
                self.spawn_unknown_entity_check(states.clone());
                Input::Connected { states: states.to_vec(), registries }
            }
            Update::RegistriesChanged(registries) => Input::RegistriesChanged(registries),
            Update::Disconnected => Input::Disconnected,
            Update::Event(event) => Input::Event(event),
            Update::Triggered { subscription, trigger, context } => {
                Input::DelegatedTriggerFired { subscription, trigger: Arc::unwrap_or_clone(trigger), context }
            }
            Update::CallSent(run) => Input::CallSent(run),
            Update::CallNoLongerInFlight(run, context_id) => Input::CallNoLongerInFlight(run, context_id),
        };
        self.engine.handle(Utc::now(), input);
    }

    /// Discards the queued updates, and continues from a snapshot of the house.
    fn resync_after_lag(&mut self) {
        let Some((snapshot, updates)) = self.args.home.as_ref().map(Home::snapshot_and_updates) else {
            return;
        };
        self.updates = Some(updates);
        self.engine.record_possibly_dropped_firings();
        self.handle_update(snapshot.unwrap_or(Update::Disconnected));
    }

    /// Handles an input after the updates that came before it, so that a step sees what its last call
    /// changed.
    fn handle_after_pending_updates(&mut self, input: Input) {
        for _ in 0..self.updates.as_ref().map_or(0, broadcast::Receiver::len) {
            match self.updates.as_mut().map(broadcast::Receiver::try_recv) {
                Some(Ok(update)) => self.handle_update(update),
                Some(Err(TryRecvError::Lagged(_))) => self.resync_after_lag(),
                _ => break,
            }
        }
        self.engine.handle(Utc::now(), input);
    }

    fn handle_task_result(&mut self, task_result: Input) {
        // The call's result row waits for the next commit.
        self.next_batch.needs_commit |= matches!(task_result, Input::CallUpdate(..));
        self.handle_after_pending_updates(task_result);
    }

    fn handle_request(&mut self, EngineRequest { work, on_saved }: EngineRequest) {
        self.handle_after_pending_updates(Input::Tick);
        work(&mut self.engine);
        self.next_batch.needs_commit |= on_saved.is_some();
        self.next_batch.on_saved.extend(on_saved);
    }

    fn handle_commit_result(&mut self, committed: Result<Committed, StoreError>) -> Result<(), Fault> {
        self.commit_in_flight = None;
        // Only recovery can find out whether a commit that gave no answer was written.
        let Committed { enqueue_outcomes: enqueued, claimed } = committed.map_err(Fault::waiting)?;
        for (id, enqueued) in enqueued {
            self.args.queue.record_if_refused(&id, &enqueued);
        }
        let Some(ClaimedRuns { runs, triggers_with_backlog: mut backlog, next_due }) = claimed else {
            return Ok(());
        };
        self.next_claim_at = self.next_claim_at.into_iter().chain(next_due).min();
        backlog.extend(self.next_batch.runs_to_enqueue.iter().map(|enqueue| enqueue.run.trigger_id.clone()));
        let runs = runs.into_iter().map(|(run, expires_at)| QueuedRun {
            id: run.id,
            trigger_id: run.trigger_id,
            due_at: run.due_at,
            expires_at,
            job: run.job,
            event: run.event,
        });
        let runs: Vec<_> = runs.collect();
        let ids: Vec<_> = runs.iter().map(|run| run.trigger_id.clone()).collect();
        self.handle_after_pending_updates(Input::FromQueue { runs, backlog });
        ids.iter().for_each(|id| metrics::set_runs_in_progress(id, &self.engine));
        Ok(())
    }

    /// Does at once what needs nothing on disk. The rest goes with a commit, which begins if none is
    /// under way.
    fn carry_out_effects(&mut self, is_stopping: bool) {
        let mut automation_state_changed = false;
        for effect in self.engine.take_effects() {
            automation_state_changed |= matches!(
                effect,
                Effect::Audit(
                    Event::TriggerSwitched(_) | Event::TriggerQuarantined(_) | Event::TriggerHandedOver(_)
                )
            );
            self.handle_effect(effect);
        }
        if automation_state_changed {
            self.publish_automation_states();
        }
        if let Some(wanted) = self.engine.take_subscriptions_if_changed() {
            self.args.subscriptions.wanted.send_replace(Some(wanted));
        }
        self.engine.suppression_reason = match self.args.queue.store.fault() {
            _ if self.commit_in_flight.is_none() || self.next_batch.len() < MAX_UNSAVED_EFFECTS => None,
            Some(_) => Some(SuppressionReason::DatabaseFailed),
            None => Some(SuppressionReason::QueueFull),
        };
        if self.commit_in_flight.is_none() {
            self.begin_commit(is_stopping);
        }
    }

    fn handle_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Call(request) => self.next_batch.calls.push(request),
            // A firing that turns out to be no run gets no `RunFinished`, so its question is not listed
            // under it.
            Effect::Delegate(id, request) => {
                _ = self.tasks.spawn(self.executor.clone().evaluate_in_home_assistant(id, request))
            }
            Effect::AwaitApproval { id, approval_id, waits_for_script } => self.spawn(
                id.run.clone(),
                self.executor.clone().resume_approval(id, approval_id, waits_for_script),
            ),
            Effect::AwaitButton(id, approval_id) => {
                self.spawn(id.run.clone(), self.executor.clone().resume_button_wait(id, approval_id))
            }
            Effect::Audit(event) => {
                metrics::observe_audit_event(&event, &self.engine);
                self.next_batch.add_row(event);
            }
            Effect::RunFinished(run) => {
                self.tasks_by_run.remove(&run.id).into_iter().flatten().for_each(|task| task.abort());
                run.approval_ids
                    .iter()
                    .for_each(|id| self.args.step_handles.gate.withdraw_approval(id.clone()));
                metrics::count_finished(&run, &self.engine);
                self.next_batch.add_finished(run);
            }
            Effect::Enqueue { id, definition, due_at, event } => {
                if self.args.queue.refuse_from_cache(&definition.id).is_none() {
                    self.next_batch.add_enqueue(id, &definition, due_at, event);
                }
            }
            Effect::FiringDropped { id, reason, is_silent: true } => increment_dropped_metric(&id, reason),
            Effect::FiringDropped { id, reason, is_silent: false } => {
                self.args.queue.count_dropped(&id, reason)
            }
        }
    }

    fn begin_commit(&mut self, is_stopping: bool) {
        let now = Utc::now();
        let is_claim_due = self.next_claim_at.is_some_and(|time| time <= now)
            || !self.next_batch.runs_to_enqueue.is_empty()
            || self.engine.can_take_from_queue();
        let should_claim = is_claim_due && !is_stopping;
        if !(should_claim
            || is_stopping
            || self.next_batch.has_work()
            || self.engine.next_save().is_some_and(|time| time <= now))
        {
            return;
        }
        let mut batch = std::mem::take(&mut self.next_batch);
        batch.add_pending_writes(self.engine.take_pending_writes(is_stopping));
        if should_claim {
            self.next_claim_at = None;
            batch.claim = Some(ClaimDueRuns { now, busy_triggers: self.engine.busy_triggers() });
        }
        if !batch.has_work() {
            return;
        }
        let calls = std::mem::take(&mut batch.calls);
        // The batch takes its place in the writer's queue here, ahead of the calls' intent rows.
        self.commit_in_flight =
            Some(batch.commit(&self.args.queue.store, calls.iter().any(executor::writes_intent_at_once)));
        for request in calls {
            if self.engine.has_run(&request.id.run) {
                self.spawn(request.id.run.clone(), self.executor.clone().execute(request));
            }
        }
    }

    fn spawn(&mut self, run: RunId, work: impl Future<Output = ()> + Send + 'static) {
        let tasks = self.tasks_by_run.entry(run).or_default();
        tasks.retain(|task| !task.is_finished());
        tasks.push(self.tasks.spawn(work));
    }
}

/// What an [`Engine`] starts from.
pub async fn read_memos(reader: &Reader) -> Result<Memos, StoreError> {
    let mut memos = Memos::new();
    for topic in Engine::MEMO_TOPICS {
        memos.extend(reader.memos(topic).await?.into_iter().map(|(key, json)| ((topic, key), json)));
    }
    Ok(memos)
}
