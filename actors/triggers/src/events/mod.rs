//! `triggers.ha_events`. After any gap (a dropped link, a restart, a burst too fast to follow) it
//! compares the mirror with what it remembers, so a change in the gap fires once.

mod index;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::triggers::{Trigger, TriggerFile};
use caesar_home::{Cause, EntityState, Event, Home, Update};
use caesar_store::runs::{Enqueue, Enqueued, Run};
use caesar_store::{Memo, StoreError};
use caesar_supervisors::{Actor, Context, Fault};
use chrono::Utc;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep, sleep_until};

use self::index::{Firing, Index, WATCHES, filter_of, split_key};
use crate::intake::Intake;
use crate::triggers::{InForce, is_retired};

/// An event older than this is no longer news.
const PATIENCE: Duration = Duration::from_secs(3600);
/// Changes that fire nothing are saved together after this long.
const SAVE_DELAY: Duration = Duration::from_millis(250);
const MAX_OFFERS_IN_FLIGHT: usize = 2048;
const GLANCE: Duration = Duration::from_secs(1);

pub(crate) struct HaEvents;

impl Actor for HaEvents {
    type Args = ((Intake, InForce), Home);
    type Message = Infallible;

    async fn start(
        ((intake, mut in_force), home): Self::Args,
        context: &mut Context<Self>,
    ) -> Result<Self, Fault> {
        let (mut updates, mut firings) = (home.updates(), Vec::new());
        let mut driver = Driver {
            intake,
            home,
            file: Arc::default(),
            index: Index::default(),
            offers: FuturesUnordered::new(),
        };
        driver.arm(&mut in_force).await.map_err(Fault::waiting)?;
        // With the link down the mirror is stale, and the link's next start sends a fresh one.
        if driver.home.is_connected() {
            updates = driver.resynchronise(&mut firings);
        }
        firings.into_iter().for_each(|firing| driver.fire(firing));
        context.spawn(async move { driver.follow(in_force, updates).await.map_err(Fault::waiting) });
        Ok(Self)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}

struct Driver {
    intake: Intake,
    home: Home,
    file: Arc<TriggerFile>,
    index: Index,
    offers: FuturesUnordered<BoxFuture<'static, ()>>,
}

impl Driver {
    async fn follow(
        &mut self,
        mut in_force: InForce,
        mut updates: Receiver<Update>,
    ) -> Result<(), StoreError> {
        let (mut firings, mut save_at) = (Vec::new(), None);
        loop {
            firings.drain(..).for_each(|firing| self.fire(firing));
            save_at = save_at.or_else(|| self.index.has_unsaved().then(|| Instant::now() + SAVE_DELAY));
            let hold = self
                .index
                .next_hold()
                .map(|until| (until - Utc::now()).to_std().unwrap_or_default().min(GLANCE));
            tokio::select! {
                biased;
                Some(()) = self.offers.next() => {}
                Ok(()) = in_force.changed() => {
                    self.arm(&mut in_force).await?;
                    if self.home.is_connected() {
                        updates = self.resynchronise(&mut firings);
                    }
                }
                Some(()) = async { sleep_until(save_at?).await; Some(()) } => {
                    self.save();
                    save_at = None;
                }
                update = updates.recv() => match update {
                    Ok(Update::State(state)) => self.index.see(&state, Utc::now(), &mut firings),
                    Ok(Update::Event(event)) => self.hear(&event),
                    Ok(Update::Reloaded(states)) => self.see_all(&states, &mut firings),
                    Err(RecvError::Lagged(_)) => updates = self.resynchronise(&mut firings),
                    Err(RecvError::Closed) => return Ok(()),
                },
                Some(()) = async { sleep(hold?).await; Some(()) } => {
                    if !self.home.is_connected() {
                        sleep(SAVE_DELAY).await;
                    }
                }
            }
            if hold.is_some() && self.home.is_connected() {
                self.index.ripen(Utc::now(), &mut firings);
            }
        }
    }

    async fn arm(&mut self, in_force: &mut InForce) -> Result<(), StoreError> {
        let Some(file) = in_force.borrow_and_update().clone() else { return Ok(()) };
        let store = self.intake.store.clone();
        self.save();
        store.flush().await?;
        let mut stored = store.reader().memos(WATCHES).await?;
        let is_stale = |key: &String| {
            let (id, entity_id) = split_key(key);
            let filter = |file: &TriggerFile| file.get(id).and_then(|trigger| filter_of(trigger).cloned());
            let (old, new) = (filter(&self.file), filter(&file));
            is_retired(&file, id)
                || new.is_some_and(|new| !new.covers(entity_id) || old.is_some_and(|old| old != new))
        };
        let stale: Vec<_> =
            stored.extract_if(|key, _| is_stale(key)).map(|(key, _)| Memo::remove(WATCHES, key)).collect();
        if !stale.is_empty() {
            store.note(stale);
        }
        let filters = file.triggers.iter().filter_map(|trigger| filter_of(trigger));
        self.home.follow_events(
            filters.filter(|filter| !filter.is_about_states()).map(|filter| filter.event_type.clone()),
        );
        (self.index, self.file) = (Index::new(&file, stored), file);
        Ok(())
    }

    /// Gives a feed that starts where the mirror stands. Older updates would replay the past.
    fn resynchronise(&mut self, firings: &mut Vec<Firing>) -> Receiver<Update> {
        let (states, updates) = self.home.states_and_updates();
        self.see_all(&states, firings);
        updates
    }

    fn see_all(&mut self, states: &[Arc<EntityState>], firings: &mut Vec<Firing>) {
        states.iter().for_each(|state| self.index.see_after_gap(state, Utc::now(), firings));
        for (trigger, filter) in
            self.file.triggers.iter().filter_map(|trigger| Some((trigger, filter_of(trigger)?)))
        {
            for pattern in filter
                .entities
                .iter()
                .filter(|pattern| !states.iter().any(|state| pattern.matches(&state.entity_id)))
            {
                let near = caesar_config::nearest(
                    pattern.as_str(),
                    states.iter().map(|state| state.entity_id.as_str()),
                    3,
                );
                tracing::warn!(
                    trigger_id = trigger.id,
                    entity_id = %pattern,
                    ?near,
                    "Home Assistant has no such entity",
                );
            }
        }
    }

    fn hear(&mut self, event: &Event) {
        let entity_id = event.data["entity_id"].as_str().unwrap_or_default();
        for trigger in self.file.clone().triggers.iter() {
            let is_wanted = filter_of(trigger).is_some_and(|filter| {
                let has_data = filter.event_data.iter().all(|(key, wanted)| event.data[key] == *wanted);
                filter.event_type == event.event_type && filter.covers(entity_id) && has_data
            });
            if is_wanted {
                let mut data = if event.data.is_object() { event.data.clone() } else { json!({}) };
                data["event_type"] = event.event_type.as_str().into();
                self.offer(trigger.clone(), || data, event.context.clone(), None);
            }
        }
    }

    fn fire(&mut self, Firing { trigger, from, state, memo }: Firing) {
        let event = || {
            json!({
                "entity_id": state.entity_id,
                "name": state.name(),
                "from": from,
                "to": state.state,
                "attributes": state.attributes,
            })
        };
        self.offer(trigger, event, state.context.clone(), Some(memo));
    }

    fn offer(
        &mut self,
        trigger: Arc<Trigger>,
        event: impl FnOnce() -> Value,
        cause: Cause,
        memo: Option<Memo>,
    ) {
        let now = Utc::now();
        let window = filter_of(&trigger).and_then(|filter| filter.window);
        let is_in_window =
            window.is_none_or(|window| window.contains(now.with_timezone(&trigger.timezone).time()));
        if !is_in_window || self.intake.refuse_early(&trigger).is_some() {
            return;
        }
        if self.offers.len() >= MAX_OFFERS_IN_FLIGHT {
            return self.intake.suppress(&trigger, &Enqueued::Full);
        }
        let run = Enqueue::new(Run::new(&trigger.id, now, trigger.job.clone(), event()), PATIENCE);
        let (intake, home) = (self.intake.clone(), self.home.clone());
        let offer = async move {
            if !home.was_caused_by(&trigger.id, &cause).await
                && let Err(error) = intake.offer(&trigger, run, memo).await
            {
                tracing::error!(trigger_id = trigger.id, %error, "an event could not be queued");
            }
        };
        self.offers.push(offer.boxed());
    }

    fn save(&mut self) {
        if self.index.has_unsaved() {
            self.intake.store.note(self.index.take_unsaved());
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.save();
    }
}
