//! All the automations and their runs, as one state machine.

mod adoption;
mod automations;
mod backtest;
mod comparison;
mod dry_run;
mod ending;
mod index;
mod inputs_and_effects;
mod loop_detection;
mod runs;
mod saving;
mod starting;
mod summary;
mod tracing;
mod visibility;
mod watch_writes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use caesar_config::Policy;
use caesar_types::{EntityId, EntityState, RunId, TriggerId};
use chrono::{DateTime, Utc};

use self::adoption::Originals;
pub use self::adoption::ShadowSummary;
use self::automations::{Automation, StoredStatus};
pub use self::automations::{SwitchError, SwitchedBy};
pub use self::backtest::{Backtest, BacktestReport};
pub use self::comparison::Agreement;
use self::comparison::RunComparison;
pub use self::dry_run::DryRun;
use self::index::{Listener, ListenerIndex};
pub use self::inputs_and_effects::{CallId, CallRequest, Effect, FinishedRun, Input, QueuedRun};
use self::loop_detection::CauseTracker;
use self::runs::RunList;
pub use self::saving::{Memos, PendingWrites, SavedRun};
pub use self::starting::MAX_EVENT_DELAY;
pub use self::summary::{AutomationState, AutomationSummary};
use self::watch_writes::WatchWrites;
use crate::run::{Run, RunInput, RunKind};
use crate::trace::{TraceLimits, TraceLog};
use crate::trigger::{Change, Topic, TriggerInput};
use crate::{House, LinkState, Registries, Subscription};

/// What one call may do of the work that it sets off. The rest is left for the next.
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
    originals: Originals,
    /// The automations whose runs make no calls, because they are not adopted or Home Assistant runs them.
    shadows: HashSet<TriggerId>,
    /// Shadow runs and Home Assistant's own runs that are yet to be compared, the oldest first.
    comparisons: VecDeque<RunComparison>,
    traces: TraceLog,
    /// In a dry run or a backtest, the kind of every run.
    simulation_kind: Option<RunKind>,
    automations: BTreeMap<AutomationIndex, Automation>,
    automation_indexes: HashMap<TriggerId, AutomationIndex>,
    /// The entities that stand for CAESAR's automations. They hide Home Assistant's of the same name.
    own_entities: HashMap<EntityId, TriggerId>,
    statuses: HashMap<TriggerId, StoredStatus>,
    runs: BTreeMap<RunKey, Box<Run>>,
    run_keys: HashMap<RunId, RunKey>,
    last_run_key: RunKey,
    run_lists: HashMap<TriggerId, RunList>,
    /// The entries of `triggers.yaml` that have runs waiting in the queue.
    backlog: HashSet<TriggerId>,
    index: ListenerIndex,
    subscriptions: HashMap<Subscription, Result<(), String>>,
    causes: CauseTracker,
    /// The latest `last_updated` in the house at the last connection, by Home Assistant's clock.
    newest_state_at: Option<DateTime<Utc>>,
    follow_ups: VecDeque<FollowUp>,
    effects: Vec<Effect>,
    watch_writes: WatchWrites,
    unsaved_runs: BTreeSet<RunKey>,
    unsaved: PendingWrites,
    /// While this is set, firings are dropped for this reason.
    pub suppression_reason: Option<caesar_types::event::SuppressionReason>,
}

/// Work that is put off until the current piece is over, so that no run is advanced from inside itself.
enum FollowUp {
    /// One of the automations' own entities changed.
    Change(Change),
    /// The automation's next firing may be checked, and its next queued run begun.
    NextRun(TriggerId),
    /// A run waits for a subscription that Home Assistant has already refused.
    Refused(RunKey, Subscription),
}

impl Engine {
    /// Call [`load`](Self::load) next, and then [`recover`](Self::recover).
    pub fn new(link: LinkState, now: DateTime<Utc>, memos: Memos) -> Self {
        let mut engine = Self {
            now,
            house: House::new(link).into(),
            visible_house: None,
            policy: Arc::default(),
            originals: Originals::default(),
            shadows: HashSet::new(),
            comparisons: VecDeque::new(),
            traces: TraceLog::new(TraceLimits::LIVE),
            simulation_kind: None,
            automations: BTreeMap::new(),
            automation_indexes: HashMap::new(),
            own_entities: HashMap::new(),
            statuses: HashMap::new(),
            runs: BTreeMap::new(),
            run_keys: HashMap::new(),
            last_run_key: 0,
            run_lists: HashMap::new(),
            backlog: HashSet::new(),
            index: ListenerIndex::default(),
            subscriptions: HashMap::new(),
            causes: CauseTracker::default(),
            newest_state_at: None,
            follow_ups: VecDeque::new(),
            effects: Vec::new(),
            watch_writes: WatchWrites::default(),
            unsaved_runs: BTreeSet::new(),
            unsaved: PendingWrites::default(),
            suppression_reason: None,
        };
        engine.restore_memos(memos);
        engine
    }

    /// First does whatever has fallen due by `now`.
    pub fn handle(&mut self, now: DateTime<Utc>, input: Input) {
        self.now = now;
        self.notify(self.index.due(now), &TriggerInput::Tick);
        match input {
            Input::Tick => {}
            Input::Connected { states, registries } => self.connect(states, registries),
            Input::Disconnected => {
                if self.house.link == LinkState::Connected {
                    Arc::make_mut(&mut self.house).link = LinkState::Disconnected;
                    self.visible_house = None;
                    self.comparisons.clear();
                }
            }
            Input::Policy(policy) => {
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
            Input::State(state) => self.change(state.entity_id.clone(), Some(state)),
            Input::Removed(entity_id) => self.change(entity_id, None),
            Input::Event(event) => self.notify_subscribers(
                Subscription::Events(event.event_type.as_str().into()),
                &TriggerInput::Event(&event),
            ),
            Input::DelegatedTriggerFired { subscription, trigger, context } => self.notify_subscribers(
                subscription.clone(),
                &TriggerInput::DelegatedTriggerFired {
                    subscription: &subscription,
                    trigger: &trigger,
                    context: &context,
                },
            ),
            Input::Subscriptions(subscriptions) => {
                let old = std::mem::replace(&mut self.subscriptions, subscriptions.clone());
                for (subscription, result) in subscriptions
                    .iter()
                    .filter(|(subscription, result)| old.get(subscription) != Some(result))
                {
                    self.notify_subscribers(
                        subscription.clone(),
                        &TriggerInput::Subscribed(subscription, result),
                    );
                }
            }
            Input::CallSent(run) => self.causes.call_sent(run.trigger_id()),
            Input::CallAnswered(run, context_id) => self.call_answered(&run, context_id),
            Input::CallUpdate(call, answer) => {
                self.deliver_by_id(&call.run, &RunInput::CallUpdate(call.number, &answer))
            }
            Input::DelegatedResult(call, answer) => {
                self.deliver_by_id(&call.run, &RunInput::DelegatedResult(call.number, answer.as_ref()))
            }
            Input::FromQueue { runs, backlog } => self.take_from_queue(runs, backlog),
        }
        self.follow_up();
    }

    /// When [`handle`](Self::handle) must next be called, even with nothing but a tick.
    pub fn next_wake(&self) -> Option<DateTime<Utc>> {
        if self.follow_ups.is_empty() { self.index.next_timer() } else { Some(self.now) }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// All that Home Assistant must be subscribed to, if that has changed since the last call.
    pub fn take_new_subscriptions(&mut self) -> Option<HashSet<Subscription>> {
        if std::mem::take(&mut self.index.has_new_subscriptions) {
            Some(self.index.subscriptions().cloned().collect())
        } else {
            None
        }
    }

    fn follow_up(&mut self) {
        for _ in 0..MAX_FOLLOW_UPS_AT_ONCE {
            match self.follow_ups.pop_front() {
                None => return,
                Some(FollowUp::Change(change)) => self.notify(
                    self.index.listeners_of_entity(&change.entity_id),
                    &TriggerInput::Change(&change),
                ),
                Some(FollowUp::NextRun(id)) => self.next_run(&id),
                Some(FollowUp::Refused(key, subscription)) => {
                    if let Some(refusal) = self.subscriptions.get(&subscription).cloned() {
                        self.deliver(
                            key,
                            &RunInput::TriggerInput(&TriggerInput::Subscribed(&subscription, &refusal)),
                        );
                    }
                }
            }
        }
    }

    fn connect(&mut self, states: Vec<Arc<EntityState>>, registries: Arc<dyn Registries>) {
        // Home Assistant has restarted if every state was updated since the last connection.
        let times = || states.iter().filter_map(|state| state.last_updated.parse::<DateTime<Utc>>().ok());
        let home_assistant_restarted = self
            .newest_state_at
            .zip(times().min())
            .is_some_and(|(newest_then, oldest_now)| oldest_now > newest_then);
        self.remember_newest_state(times().max());
        self.originals = Originals::among(&states);
        let own = self.own_entities.keys().filter_map(|entity_id| self.house.states.get(entity_id).cloned());
        self.house = House::connected(states.into_iter().chain(own), registries).into();
        self.visible_house = None;
        self.comparisons.clear();
        self.update_shadows();
        self.causes.forget_calls_in_flight();
        self.resync(home_assistant_restarted);
        self.follow_ups.extend(self.run_lists.keys().cloned().map(FollowUp::NextRun));
    }

    fn resync(&mut self, home_assistant_restarted: bool) {
        let triggers = self.automations.iter().flat_map(|(&automation_index, automation)| {
            (0..automation.definition.triggers.len())
                .map(move |index| Listener::Trigger(automation_index, index))
        });
        // Runs go first here, because they began before whatever a trigger finds.
        let listeners = self.index.listeners_of(&Topic::LinkRestored).into_iter().chain(triggers).collect();
        self.notify(listeners, &TriggerInput::Resync { home_assistant_restarted });
    }

    fn change(&mut self, entity_id: EntityId, new: Option<Arc<EntityState>>) {
        // Until the house has been loaded afresh, a change could be compared with a state from before a gap.
        if self.house.is_link_down() {
            return;
        }
        if self.originals.update_state(&entity_id, new.as_ref()) {
            self.update_shadows();
        }
        if self.own_entities.contains_key(&entity_id) {
            return;
        }
        let change = self.put_state(entity_id, new);
        self.notify(self.index.listeners_of_entity(&change.entity_id), &TriggerInput::Change(&change));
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

    fn notify_subscribers(&mut self, subscription: Subscription, trigger_input: &TriggerInput<'_>) {
        self.notify(self.index.listeners_of(&Topic::Subscription(subscription)), trigger_input);
    }

    fn notify(&mut self, listeners: Vec<Listener>, trigger_input: &TriggerInput<'_>) {
        for listener in listeners {
            match listener {
                Listener::Trigger(automation_index, index) => {
                    self.deliver_to_trigger(automation_index, index, trigger_input)
                }
                Listener::WaitSubscriptions(_) => {}
                Listener::Comparison => self.compare(trigger_input),
                Listener::Run(key) => self.deliver(key, &RunInput::TriggerInput(trigger_input)),
            }
        }
    }
}
