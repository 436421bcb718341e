//! `triggers.tally`: counts events that come in floods, and writes one audit row for many of them.
//! The longer a flood lasts, the less often a row is written.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_store::Store;
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::{RepeatedEvents, Suppression, SuppressionReason, WebhookSender};
use caesar_types::{Event, TriggerId};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

const FIRST_WINDOW: Duration = Duration::from_millis(500);
const LONGEST_WINDOW: Duration = Duration::from_secs(3600);

pub(crate) enum FloodEvent {
    Suppressed(Suppression),
    Unauthorized(WebhookSender),
    UnknownTrigger(WebhookSender),
}

/// Events with the same key share a row. A sender cannot make up a key, so their number is bounded.
#[derive(PartialEq, Eq, Hash)]
enum FloodKey {
    Suppressed(TriggerId, SuppressionReason),
    Unauthorized(TriggerId),
    UnknownTrigger,
}

/// Counts events that may come in floods, and writes one audit row for many.
#[derive(Clone)]
pub(crate) struct FloodCounter {
    store: Store,
    floods: Arc<Mutex<HashMap<FloodKey, Flood>>>,
    /// Wakes the task when a flood gets its first unwritten event.
    first_event_counted: Arc<Notify>,
}

struct Flood {
    /// How long events are counted before a row is written. It doubles after each row.
    window: Duration,
    /// When its row is due or, if there is nothing to write, when it is forgotten.
    due_at: Instant,
    unwritten: Option<PendingCount>,
}

struct PendingCount {
    first_event: FloodEvent,
    event_count: u64,
    first_at: DateTime<Utc>,
    last_at: DateTime<Utc>,
}

impl FloodCounter {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone(), floods: Arc::default(), first_event_counted: Arc::default() }
    }

    pub(crate) fn child(&self) -> Child {
        Child::task("triggers.tally", self.clone(), Self::run).stop_deadline(Duration::from_secs(1))
    }

    pub(crate) fn count(&self, event: FloodEvent) {
        let key = match &event {
            FloodEvent::Suppressed(suppression) => {
                FloodKey::Suppressed(suppression.trigger_id.clone(), suppression.reason)
            }
            FloodEvent::Unauthorized(sender) => FloodKey::Unauthorized(sender.trigger_id.clone()),
            FloodEvent::UnknownTrigger(_) => FloodKey::UnknownTrigger,
        };
        let (mut floods, now) = (self.floods.lock(), Utc::now());
        let flood = floods.entry(key).or_insert_with(|| Flood {
            window: FIRST_WINDOW,
            due_at: Instant::now(),
            unwritten: None,
        });
        let count = flood.unwritten.get_or_insert_with(|| {
            flood.due_at = Instant::now() + flood.window;
            self.first_event_counted.notify_one();
            PendingCount { first_event: event, event_count: 0, first_at: now, last_at: now }
        });
        count.event_count += 1;
        count.last_at = now;
    }

    async fn run(self, heartbeat: Heartbeat) -> Result<(), Fault> {
        heartbeat.ready();
        loop {
            let next_due = self.write_due(Instant::now()).unwrap_or(Instant::now() + LONGEST_WINDOW);
            tokio::select! {
                _ = heartbeat.wait(timeout_at(next_due, self.first_event_counted.notified())) => {}
                () = heartbeat.stop_requested() => break,
            }
        }
        self.write_due(Instant::now() + LONGEST_WINDOW);
        Ok(())
    }

    /// Writes the rows that are due by `until`, and gives the time at which the next is due.
    fn write_due(&self, until: Instant) -> Option<Instant> {
        let mut floods = self.floods.lock();
        floods.retain(|_, flood| {
            if flood.due_at > until {
                return true;
            }
            let Some(count) = flood.unwritten.take() else { return false };
            self.store.audit(count.into_event());
            flood.window = LONGEST_WINDOW.min(2 * flood.window);
            flood.due_at = until + LONGEST_WINDOW;
            true
        });
        floods.values().map(|flood| flood.due_at).min()
    }
}

impl PendingCount {
    fn into_event(self) -> Event {
        let count = self.event_count;
        let (first_event_at, last_event_at) = (self.first_at.to_rfc3339(), self.last_at.to_rfc3339());
        match self.first_event {
            FloodEvent::Suppressed(first) => Event::TriggerSuppressed(RepeatedEvents {
                first_event: first,
                count,
                first_event_at,
                last_event_at,
            }),
            FloodEvent::Unauthorized(first) => Event::WebhookUnauthorized(RepeatedEvents {
                first_event: first,
                count,
                first_event_at,
                last_event_at,
            }),
            FloodEvent::UnknownTrigger(first) => Event::WebhookUnknownTrigger(RepeatedEvents {
                first_event: first,
                count,
                first_event_at,
                last_event_at,
            }),
        }
    }
}
