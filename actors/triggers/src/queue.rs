//! How every driver adds a run to the queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_store::runs::{Enqueue, EnqueueOutcome};
use caesar_store::{Memo, Store, StoreError};
use caesar_types::TriggerId;
use caesar_types::event::{Suppression, SuppressionReason};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::flood_counter::{FloodCounter, FloodEvent};

/// How long a refusal is repeated without asking the store again, so that a flood costs no writes.
const COOLDOWN_CACHE_TIME: Duration = Duration::from_secs(5);
/// The same, when the refusal was for a full queue.
const QUEUE_FULL_CACHE_TIME: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct RunQueue {
    pub(crate) store: Store,
    pub(crate) flood_counter: FloodCounter,
    cached_refusals: Arc<Mutex<HashMap<TriggerId, CachedRefusal>>>,
}

struct CachedRefusal {
    expires_at: Instant,
    /// `None` when the queue was full.
    cooldown_ends_at: Option<Instant>,
}

impl RunQueue {
    pub(crate) fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            flood_counter: FloodCounter::new(store),
            cached_refusals: Arc::default(),
        }
    }

    /// `memo` is the driver's note that it has fired, and shares the run's transaction.
    pub(crate) async fn enqueue(
        &self,
        run: Enqueue,
        memo: Option<Memo>,
    ) -> Result<EnqueueOutcome, StoreError> {
        let trigger = run.run.trigger_id.clone();
        let (enqueue_outcome, _) = self.store.write((run, memo)).await?;
        self.record_if_refused(&trigger, &enqueue_outcome);
        Ok(enqueue_outcome)
    }

    /// Counts a run that the queue refused, and remembers the refusal.
    pub(crate) fn record_if_refused(&self, trigger: &TriggerId, enqueue_outcome: &EnqueueOutcome) {
        let now = Instant::now();
        let refusal = match *enqueue_outcome {
            EnqueueOutcome::Accepted(_) | EnqueueOutcome::Duplicate(_) => return,
            EnqueueOutcome::InCooldown { remaining } => {
                self.count_dropped(trigger, SuppressionReason::Cooldown);
                CachedRefusal {
                    expires_at: now + remaining.min(COOLDOWN_CACHE_TIME),
                    cooldown_ends_at: Some(now + remaining),
                }
            }
            EnqueueOutcome::Full => {
                self.count_dropped(trigger, SuppressionReason::QueueFull);
                CachedRefusal { expires_at: now + QUEUE_FULL_CACHE_TIME, cooldown_ends_at: None }
            }
        };
        let mut cached_refusals = self.cached_refusals.lock();
        cached_refusals.retain(|_, refusal| refusal.expires_at > now);
        cached_refusals.insert(trigger.clone(), refusal);
    }

    /// Repeats this trigger's last refusal if it still applies, and counts the event as dropped.
    pub(crate) fn refuse_from_cache(&self, trigger: &TriggerId) -> Option<EnqueueOutcome> {
        let now = Instant::now();
        let cooldown_ends_at = self
            .cached_refusals
            .lock()
            .get(trigger)
            .filter(|refusal| refusal.expires_at > now)?
            .cooldown_ends_at;
        let (reason, refusal) = match cooldown_ends_at {
            Some(end) => (SuppressionReason::Cooldown, EnqueueOutcome::InCooldown { remaining: end - now }),
            None => (SuppressionReason::QueueFull, EnqueueOutcome::Full),
        };
        self.count_dropped(trigger, reason);
        Some(refusal)
    }

    pub(crate) fn count_dropped(&self, trigger: &TriggerId, reason: SuppressionReason) {
        crate::runner::increment_dropped_metric(trigger, reason);
        self.flood_counter.count(FloodEvent::Suppressed(Suppression { trigger_id: trigger.clone(), reason }));
    }
}
