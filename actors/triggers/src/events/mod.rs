//! `triggers.ha_events`. After any gap (a dropped link, a restart, a burst too fast to follow) it
//! compares Home Assistant's states with its saved ones, so a change in the gap fires once.

mod index;
mod pending;
mod saved;
mod unknown;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use caesar_config::triggers::{Trigger, TriggerFile};
use caesar_home::{ChangeContext, EntityState, Event, Home, Update};
use caesar_store::Memo;
use caesar_store::runs::Run;
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::SuppressionReason;
use caesar_types::{EntityId, to_json};
use chrono::Utc;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use self::index::{Firing, Index, event_filter_of};
use self::pending::PendingRun;
use self::saved::WatchKey;
use self::unknown::warn_of_unknown_entities;
use crate::queue::RunQueue;
use crate::triggers::TriggerFileReceiver;

/// Changes that fire nothing are saved together after this long.
const SAVE_DELAY: Duration = Duration::from_millis(250);
const MAX_PENDING_RUNS: usize = 2048;
/// Timers do not follow the wall clock, so it is read this often to notice a jump.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Home Assistant answers before all of its entities have loaded. One that takes longer is forgotten.
const ENTITY_LOAD_TIME: Duration = Duration::from_secs(3600);

pub(crate) fn child(queue: RunQueue, trigger_file: TriggerFileReceiver, home: Home) -> Child {
    Child::task(
        "triggers.ha_events",
        (queue, trigger_file, home),
        async |(queue, trigger_file, home), heartbeat| {
            let stored = saved::load(queue.store.reader()).await.map_err(Fault::waiting)?;
            let mut driver = EventDriver {
                queue,
                updates: home.updates(),
                home,
                trigger_file,
                index: Index::new(stored),
                pending_runs: FuturesUnordered::new(),
                retry_lock: Arc::default(),
                unknown_entity_check: JoinSet::new(),
                save_at: None,
                forget_missing_at: None,
            };
            driver.run(&heartbeat).await
        },
    )
}

/// The `event` that a state trigger's run is given.
#[derive(Serialize)]
struct StateChange<'a> {
    entity_id: &'a EntityId,
    name: &'a str,
    from: &'a str,
    to: &'a str,
    attributes: &'a Map<String, Value>,
}

struct EventDriver {
    queue: RunQueue,
    home: Home,
    trigger_file: TriggerFileReceiver,
    updates: Receiver<Update>,
    index: Index,
    /// Runs on their way to the queue. Each gives the key of the watch that fired it, if one did.
    pending_runs: FuturesUnordered<BoxFuture<'static, Option<WatchKey>>>,
    /// Held by the run that is retrying a failed write, so that runs are queued in order.
    retry_lock: Arc<Mutex<()>>,
    unknown_entity_check: JoinSet<()>,
    save_at: Option<Instant>,
    /// When to forget the watches of entities that are still missing since the last snapshot.
    forget_missing_at: Option<Instant>,
}

impl EventDriver {
    async fn run(&mut self, heartbeat: &Heartbeat) -> Result<(), Fault> {
        self.load_current_file();
        // While disconnected the cached states are stale. A fresh snapshot arrives on reconnecting.
        if self.home.is_connected() {
            self.resynchronise();
        }
        heartbeat.ready();
        loop {
            for firing in self.index.take_firings() {
                self.fire_on_state(firing);
            }
            if self.save_at.is_none() && self.index.unsaved.has_any_to_save() {
                self.save_at = Some(Instant::now() + SAVE_DELAY);
            }
            heartbeat.wait(self.handle_next()).await?;
            if self.index.next_timer().is_some() && self.home.is_connected() {
                self.index.fire_elapsed(Utc::now());
            }
        }
    }

    async fn handle_next(&mut self) -> Result<(), Fault> {
        let timer_check_at = self.next_timer_check();
        tokio::select! {
            biased;
            Some(key) = self.pending_runs.next() => {
                if let Some(key) = key {
                    self.index.unsaved.release(&key);
                }
            }
            Ok(()) = self.trigger_file.changed() => self.load_current_file(),
            Some(()) = sleep_until_some(self.save_at) => self.save(),
            update = self.updates.recv() => match update {
                Ok(Update::State(state)) => self.index.observe(&state, Utc::now()),
                Ok(Update::Removed(entity_id)) => self.index.remove(&entity_id),
                Ok(Update::Event(event)) => self.fire_on_event(&event),
                Ok(Update::Reloaded(states)) => self.observe_snapshot(states),
                Err(RecvError::Lagged(_)) => self.recover_from_overrun(),
                Err(RecvError::Closed) => return Err(Fault::error("Home Assistant's updates ended")),
            },
            Some(()) = sleep_until_some(self.forget_missing_at) => {
                self.forget_missing_at = None;
                if self.home.is_connected() {
                    self.index.forget_missing_entities();
                }
            }
            Some(()) = sleep_until_some(timer_check_at) => {}
        }
        Ok(())
    }

    fn next_timer_check(&self) -> Option<Instant> {
        let remaining = (self.index.next_timer()? - Utc::now()).to_std().unwrap_or_default();
        // With the link down an elapsed timer cannot fire, and must not make the loop spin.
        let delay = if self.home.is_connected() { remaining.min(CLOCK_CHECK_INTERVAL) } else { SAVE_DELAY };
        Some(Instant::now() + delay)
    }

    /// Keeps the same receiver of updates, so that a reload loses none.
    fn load_current_file(&mut self) {
        let Some(file) = self.trigger_file.borrow_and_update().clone() else { return };
        self.home.follow_events(followed_event_types(&file));
        let states = self.index.set_file(file);
        if self.home.is_connected() && !states.is_empty() {
            self.observe_snapshot(states.into());
        }
    }

    /// Discards the queued updates, and continues from a snapshot of the current states.
    fn resynchronise(&mut self) {
        let (states, updates) = self.home.states_and_updates();
        self.updates = updates;
        self.observe_snapshot(states.into());
    }

    fn recover_from_overrun(&mut self) {
        for trigger in self.index.file().triggers.iter().filter(|trigger| event_filter_of(trigger).is_some())
        {
            self.queue.count_dropped(trigger, SuppressionReason::Overrun);
        }
        self.resynchronise();
    }

    fn observe_snapshot(&mut self, states: Arc<[Arc<EntityState>]>) {
        self.index.observe_snapshot(&states, Utc::now());
        self.forget_missing_at = Some(Instant::now() + ENTITY_LOAD_TIME);
        self.unknown_entity_check.try_join_next();
        if self.unknown_entity_check.is_empty() {
            let file = self.index.file().clone();
            self.unknown_entity_check.spawn_blocking(move || warn_of_unknown_entities(&file, &states));
        }
    }

    fn fire_on_event(&mut self, event: &Event) {
        let entity_id = event.data.get("entity_id").and_then(Value::as_str).unwrap_or_default();
        let has_field =
            |(key, wanted): (&String, &Value)| event.data.get(key).unwrap_or(&Value::Null) == wanted;
        for trigger in &self.index.file().clone().triggers {
            let matches_filter = event_filter_of(trigger).is_some_and(|filter| {
                filter.event_type == event.event_type
                    && filter.covers(entity_id)
                    && filter.event_data.iter().all(has_field)
            });
            if matches_filter && self.may_fire(trigger) {
                let mut data = event.data.clone();
                data.insert("event_type".into(), event.event_type.as_str().into());
                self.enqueue(trigger.clone(), data.into(), event.context.clone(), None);
            }
        }
    }

    fn fire_on_state(&mut self, Firing { trigger, from, state, key, memo }: Firing) {
        if !self.may_fire(&trigger) {
            return self.index.unsaved.release(&key);
        }
        let change = StateChange {
            entity_id: &state.entity_id,
            name: state.name(),
            from: &from,
            to: &state.state,
            attributes: &state.attributes,
        };
        self.enqueue(trigger, to_json(change), state.context.clone(), Some((key, memo)));
    }

    /// A refused event is counted as dropped, unless it is only outside the trigger's time window.
    fn may_fire(&self, trigger: &Trigger) -> bool {
        let time_of_day = Utc::now().with_timezone(&trigger.timezone).time();
        if event_filter_of(trigger)
            .and_then(|filter| filter.window)
            .is_some_and(|window| !window.contains(time_of_day))
        {
            return false;
        }
        if self.pending_runs.len() >= MAX_PENDING_RUNS {
            let reason = match self.queue.store.fault() {
                Some(_) => SuppressionReason::DatabaseFailed,
                None => SuppressionReason::QueueFull,
            };
            self.queue.count_dropped(trigger, reason);
            return false;
        }
        self.queue.refuse_from_cache(trigger).is_none()
    }

    fn enqueue(
        &mut self,
        trigger: Arc<Trigger>,
        event: Value,
        context: ChangeContext,
        watch: Option<(WatchKey, Memo)>,
    ) {
        let run = Run::new(&trigger.id, Utc::now(), trigger.job.clone(), event);
        let (key, memo) = watch.unzip();
        let (queue, home, retry_lock) = (self.queue.clone(), self.home.clone(), self.retry_lock.clone());
        let enqueue = async move {
            PendingRun { trigger, run, context, memo }.enqueue(&queue, &home, retry_lock).await;
            key
        };
        self.pending_runs.push(enqueue.boxed());
    }

    fn save(&mut self) {
        self.save_at = None;
        if self.index.unsaved.has_any_to_save() {
            self.queue.store.record_later(self.index.unsaved.take());
        }
    }
}

impl Drop for EventDriver {
    fn drop(&mut self) {
        self.save();
    }
}

/// State changes are always followed, so they are left out.
fn followed_event_types(file: &TriggerFile) -> impl Iterator<Item = String> {
    let filters = file.triggers.iter().filter_map(|trigger| event_filter_of(trigger));
    filters.filter(|filter| !filter.is_state_change()).map(|filter| filter.event_type.clone())
}

/// Gives `None` at once if there is no deadline, which turns off its branch of a `select!`.
async fn sleep_until_some(deadline: Option<Instant>) -> Option<()> {
    sleep_until(deadline?).await;
    Some(())
}
