//! Rows for things that come in floods. Each stands for many, and a flood that goes on gets ever fewer.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use caesar_store::{Entry, Store};
use caesar_supervisors::{Actor, Context, Fault};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

const FIRST_WINDOW: Duration = Duration::from_millis(500);
const LONGEST_WINDOW: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Tally {
    store: Store,
    floods: Arc<Mutex<HashMap<(&'static str, String), Flood>>>,
    opened: Arc<Notify>,
}

struct Flood {
    window: Duration,
    /// When its row is due or, if there is nothing to write, when it is forgotten.
    due: Instant,
    unwritten: Option<Count>,
}

struct Count {
    /// Describes the first of them.
    payload: Value,
    count: u64,
    first: DateTime<Utc>,
    last: DateTime<Utc>,
}

impl Tally {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone(), floods: Arc::default(), opened: Arc::default() }
    }

    /// `key` must come from the configuration and never from a sender, or it would have no bound.
    pub(crate) fn count(&self, event_type: &'static str, key: &str, payload: impl FnOnce() -> Value) {
        let (mut floods, now) = (self.floods.lock(), Utc::now());
        let fresh = || Flood { window: FIRST_WINDOW, due: Instant::now(), unwritten: None };
        let flood = floods.entry((event_type, key.to_owned())).or_insert_with(fresh);
        let count = flood.unwritten.get_or_insert_with(|| {
            flood.due = Instant::now() + flood.window;
            self.opened.notify_one();
            Count { payload: payload(), count: 0, first: now, last: now }
        });
        count.count += 1;
        count.last = now;
    }

    /// Writes what is due by `until`, and says when more will be.
    fn write(&self, until: Instant) -> Option<Instant> {
        let mut floods = self.floods.lock();
        floods.retain(|(event_type, _), flood| {
            if flood.due > until {
                return true;
            }
            let Some(Count { mut payload, count, first, last }) = flood.unwritten.take() else {
                return false;
            };
            payload["count"] = count.into();
            payload["first_event_at"] = first.to_rfc3339().into();
            payload["last_event_at"] = last.to_rfc3339().into();
            self.store.note(Entry::new(*event_type, payload));
            flood.window = LONGEST_WINDOW.min(2 * flood.window);
            flood.due = until + LONGEST_WINDOW;
            true
        });
        floods.values().map(|flood| flood.due).min()
    }
}

/// `triggers.tally`
pub(crate) struct TallyKeeper(Tally);

impl Actor for TallyKeeper {
    type Args = Tally;
    type Message = Infallible;

    async fn start(tally: Tally, context: &mut Context<Self>) -> Result<Self, Fault> {
        let keeper = Self(tally.clone());
        context.spawn(async move {
            loop {
                match tally.write(Instant::now()) {
                    Some(due) => _ = timeout_at(due, tally.opened.notified()).await,
                    None => tally.opened.notified().await,
                }
            }
        });
        Ok(keeper)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }

    async fn stop(self) {
        self.0.write(Instant::now() + LONGEST_WINDOW);
    }
}
