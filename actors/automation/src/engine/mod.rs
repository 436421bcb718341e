//! All the automations and their runs, as one state machine.

mod adoption;
mod automations;
mod backtest;
mod dry_run;
mod end_runs;
mod entity_visibility;
mod inputs_and_effects;
mod listener_index;
mod loop_detection;
mod runs;
mod save_and_restore;
mod shadow_comparison;
mod start_runs;
mod summary;
mod tracing;
mod watch_persistence;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use caesar_config::Policy;
use caesar_types::{EntityId, EntityState, RunId, TriggerId};
use chrono::{DateTime, Utc};

use self::adoption::OriginalAutomations;
pub use self::adoption::ShadowSummary;
use self::automations::{Automation, StoredStatus};
pub use self::automations::{SwitchError, SwitchedBy};
pub use self::backtest::{Backtest, BacktestReport};
pub use self::dry_run::DryRun;
pub use self::inputs_and_effects::{CallId, CallRequest, Effect, FinishedRun, Input, QueuedRun};
use self::listener_index::{Listener, ListenerIndex};
use self::loop_detection::CauseTracker;
use self::runs::RunList;
pub use self::save_and_restore::{Memos, PendingWrites, SavedRun};
pub use self::shadow_comparison::Agreement;
use self::shadow_comparison::RunComparison;
pub use self::start_runs::MAX_EVENT_DELAY;
pub use self::summary::{AutomationState, AutomationSummary};
use self::watch_persistence::WatchPersistence;
use crate::run::{Run, RunInput, RunKind};
use crate::trace::{TraceLimits, TraceLog};
use crate::trigger::{Change, Topic, TriggerInput};
use crate::{House, LinkState, Registries, Subscription};

/// How many follow-ups one input may set off before the rest are left for the next.
const MAX_FOLLOW_UPS_AT_ONCE: usize = 1000;

/// An automation's place among those in force.
type AutomationIndex = u32;
/// Rises with each run.
type RunKey = u64;

pub struct Engine {
    now: DateTime<Utc>,
    house: Arc<House>,
    /// The part of the house that the model may see. It is made when an automation first needs it.
    visible_house: Option<Arc<House>>,
    policy: Arc<Policy>,
    original_automations: OriginalAutomations,
    /// The automations whose runs make no calls, because they are not adopted or Home Assistant runs them.
    automations_in_shadow: HashSet<TriggerId>,
    /// Shadow runs and Home Assistant's own runs that are yet to be compared, the oldest first.
    comparisons: VecDeque<RunComparison>,
    traces: TraceLog,
    /// In a dry run or a backtest, the kind of every run.
    simulation_kind: Option<RunKind>,
    automations: BTreeMap<AutomationIndex, Automation>,
    automation_indexes: HashMap<TriggerId, AutomationIndex>,
    /// The entities that stand for CAESAR's automations. They hide Home Assistant's of the same name.
    automation_entities: HashMap<EntityId, TriggerId>,
    statuses: HashMap<TriggerId, StoredStatus>,
    runs: BTreeMap<RunKey, Box<Run>>,
    run_keys: HashMap<RunId, RunKey>,
    last_run_key: RunKey,
    runs_by_automation: HashMap<TriggerId, RunList>,
    /// The entries of `triggers.yaml` that have runs waiting in the queue.
    backlogged_triggers: HashSet<TriggerId>,
    listener_index: ListenerIndex,
    subscription_results: HashMap<Subscription, Result<(), String>>,
    run_cause_chains: CauseTracker,
    /// The latest `last_updated` in the house at the last connection, by Home Assistant's clock.
    newest_state_at: Option<DateTime<Utc>>,
    follow_ups: VecDeque<FollowUp>,
    effects: Vec<Effect>,
    watch_persistence: WatchPersistence,
    unsaved_runs: BTreeSet<RunKey>,
    pending_writes: PendingWrites,
    /// While this is set, firings are dropped for this reason.
    pub suppression_reason: Option<caesar_types::event::SuppressionReason>,
}

/// Work that is put off until the current piece is over, so that no run is advanced from inside itself.
enum FollowUp {
    /// One of the automations' own entities changed.
    AutomationEntityChanged(Change),
    /// The automation's next firing may be checked, and its next queued run begun.
    NextRun(TriggerId),
    /// A run waits for a subscription that Home Assistant has already refused.
    SubscriptionRefused(RunKey, Subscription),
}

impl Engine {
    /// Call [`load`](Self::load) next, and then [`recover`](Self::recover).
    pub fn new(link: LinkState, now: DateTime<Utc>, memos: Memos) -> Self {
        let mut engine = Self {
            now,
            house: House::new(link).into(),
            visible_house: None,
            policy: Arc::default(),
            original_automations: OriginalAutomations::default(),
            automations_in_shadow: HashSet::new(),
            comparisons: VecDeque::new(),
            traces: TraceLog::new(TraceLimits::LIVE),
            simulation_kind: None,
            automations: BTreeMap::new(),
            automation_indexes: HashMap::new(),
            automation_entities: HashMap::new(),
            statuses: HashMap::new(),
            runs: BTreeMap::new(),
            run_keys: HashMap::new(),
            last_run_key: 0,
            runs_by_automation: HashMap::new(),
            backlogged_triggers: HashSet::new(),
            listener_index: ListenerIndex::default(),
            subscription_results: HashMap::new(),
            run_cause_chains: CauseTracker::default(),
            newest_state_at: None,
            follow_ups: VecDeque::new(),
            effects: Vec::new(),
            watch_persistence: WatchPersistence::default(),
            unsaved_runs: BTreeSet::new(),
            pending_writes: PendingWrites::default(),
            suppression_reason: None,
        };
        engine.restore_memos(memos);
        engine
    }

    /// First does whatever has fallen due by `now`.
    pub fn handle(&mut self, now: DateTime<Utc>, input: Input) {
        self.now = now;
        self.deliver_to_listeners(self.listener_index.due_listeners(now), &TriggerInput::Tick);
        match input {
            Input::Tick => {}
            Input::Connected { states, registries } => self.handle_connected(states, registries),
            Input::Disconnected => {
                if self.house.link == LinkState::Connected {
                    Arc::make_mut(&mut self.house).link = LinkState::Disconnected;
                    self.visible_house = None;
                    self.comparisons.clear();
                }
            }
            Input::PolicyChanged(policy) => {
                self.policy = policy;
                if self.visible_house.take().is_some() && !self.house.is_link_down() {
                    self.resync(false);
                }
            }
            Input::RegistriesChanged(registries) => {
                let old =
                    std::mem::replace(&mut Arc::make_mut(&mut self.house).registries, registries.clone());
                self.visible_house = None;
                if (old.time_zone(), old.location()) != (registries.time_zone(), registries.location())
                    && !self.house.is_link_down()
                {
                    self.resync(false);
                }
            }
            Input::StateChanged(state) => self.apply_state_change(state.entity_id.clone(), Some(state)),
            Input::EntityRemoved(entity_id) => self.apply_state_change(entity_id, None),
            Input::Event(event) => self.deliver_to_subscribers(
                Subscription::Events(event.event_type.as_str().into()),
                &TriggerInput::Event(&event),
            ),
            Input::DelegatedTriggerFired { subscription, trigger, context } => self.deliver_to_subscribers(
                subscription.clone(),
                &TriggerInput::DelegatedTriggerFired {
                    subscription: &subscription,
                    trigger: &trigger,
                    context: &context,
                },
            ),
            Input::SubscriptionResults(subscriptions) => {
                let old = std::mem::replace(&mut self.subscription_results, subscriptions.clone());
                for (subscription, result) in subscriptions
                    .iter()
                    .filter(|(subscription, result)| old.get(subscription) != Some(result))
                {
                    self.deliver_to_subscribers(
                        subscription.clone(),
                        &TriggerInput::Subscribed(subscription, result),
                    );
                }
            }
            Input::CallSent(run) => self.run_cause_chains.call_sent(run.trigger_id()),
            Input::CallNoLongerInFlight(run, context_id) => self.call_answered(&run, context_id),
            Input::CallUpdate(call, update) => {
                self.deliver_to_run_by_id(&call.run, &RunInput::CallUpdate(call.number, &update))
            }
            Input::DelegatedResult(call, answer) => {
                self.deliver_to_run_by_id(&call.run, &RunInput::DelegatedResult(call.number, answer.as_ref()))
            }
            Input::FromQueue { runs, backlog } => self.take_from_queue(runs, backlog),
        }
        self.process_follow_ups();
    }

    /// When [`handle`](Self::handle) must next be called, even with nothing but a tick.
    pub fn next_wake(&self) -> Option<DateTime<Utc>> {
        if self.follow_ups.is_empty() { self.listener_index.next_timer() } else { Some(self.now) }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// All that Home Assistant must be subscribed to, if that has changed since the last call.
    pub fn take_subscriptions_if_changed(&mut self) -> Option<HashSet<Subscription>> {
        if std::mem::take(&mut self.listener_index.have_subscriptions_changed) {
            Some(self.listener_index.subscriptions().cloned().collect())
        } else {
            None
        }
    }

    fn process_follow_ups(&mut self) {
        for _ in 0..MAX_FOLLOW_UPS_AT_ONCE {
            match self.follow_ups.pop_front() {
                None => return,
                Some(FollowUp::AutomationEntityChanged(change)) => self.deliver_to_listeners(
                    self.listener_index.listeners_of_entity(&change.entity_id),
                    &TriggerInput::Change(&change),
                ),
                Some(FollowUp::NextRun(id)) => self.start_next_run(&id),
                Some(FollowUp::SubscriptionRefused(key, subscription)) => {
                    if let Some(refusal) = self.subscription_results.get(&subscription).cloned() {
                        self.deliver_to_run(
                            key,
                            &RunInput::TriggerInput(&TriggerInput::Subscribed(&subscription, &refusal)),
                        );
                    }
                }
            }
        }
    }

    fn handle_connected(&mut self, states: Vec<Arc<EntityState>>, registries: Arc<dyn Registries>) {
        // Home Assistant has restarted if every state was updated since the last connection.
        let update_times =
            || states.iter().filter_map(|state| state.last_updated.parse::<DateTime<Utc>>().ok());
        let home_assistant_restarted = self
            .newest_state_at
            .zip(update_times().min())
            .is_some_and(|(newest_then, oldest_now)| oldest_now > newest_then);
        self.remember_newest_state(update_times().max());
        self.original_automations = OriginalAutomations::from_states(&states);
        let automation_entity_states =
            self.automation_entities.keys().filter_map(|entity_id| self.house.states.get(entity_id).cloned());
        self.house = House::connected(states.into_iter().chain(automation_entity_states), registries).into();
        self.visible_house = None;
        self.comparisons.clear();
        self.update_shadows();
        self.run_cause_chains.forget_calls_in_flight();
        self.resync(home_assistant_restarted);
        self.follow_ups.extend(self.runs_by_automation.keys().cloned().map(FollowUp::NextRun));
    }

    /// Has every trigger, and every run that waits for the link, look at the house afresh.
    fn resync(&mut self, home_assistant_restarted: bool) {
        let triggers = self.automations.iter().flat_map(|(&automation_index, automation)| {
            (0..automation.definition.triggers.len())
                .map(move |index| Listener::Trigger(automation_index, index))
        });
        // Runs go first here, because they began before whatever a trigger finds.
        let listeners =
            self.listener_index.listeners_of(&Topic::LinkRestored).into_iter().chain(triggers).collect();
        self.deliver_to_listeners(listeners, &TriggerInput::Resync { home_assistant_restarted });
    }

    fn apply_state_change(&mut self, entity_id: EntityId, new: Option<Arc<EntityState>>) {
        // Until the house has been loaded afresh, a change could be compared with a state from before a gap.
        if self.house.is_link_down() {
            return;
        }
        if self.original_automations.update_state(&entity_id, new.as_ref()) {
            self.update_shadows();
        }
        if self.automation_entities.contains_key(&entity_id) {
            return;
        }
        let change = self.put_state(entity_id, new);
        self.deliver_to_listeners(
            self.listener_index.listeners_of_entity(&change.entity_id),
            &TriggerInput::Change(&change),
        );
    }

    fn put_state(&mut self, entity_id: EntityId, new: Option<Arc<EntityState>>) -> Change {
        self.put_visible_state(&entity_id, new.as_ref());
        let states = &mut Arc::make_mut(&mut self.house).states;
        let old = match &new {
            Some(state) => states.insert(entity_id.clone(), state.clone()),
            None => states.remove(&entity_id),
        };
        Change { entity_id, old, new }
    }

    fn deliver_to_subscribers(&mut self, subscription: Subscription, trigger_input: &TriggerInput<'_>) {
        self.deliver_to_listeners(
            self.listener_index.listeners_of(&Topic::Subscription(subscription)),
            trigger_input,
        );
    }

    fn deliver_to_listeners(&mut self, listeners: Vec<Listener>, trigger_input: &TriggerInput<'_>) {
        for listener in listeners {
            match listener {
                Listener::Trigger(automation_index, index) => {
                    self.deliver_to_trigger(automation_index, index, trigger_input)
                }
                Listener::SubscriptionsForWaitSteps(_) => {}
                Listener::Comparison => self.deliver_to_comparisons(trigger_input),
                Listener::Run(key) => self.deliver_to_run(key, &RunInput::TriggerInput(trigger_input)),
            }
        }
    }
}
