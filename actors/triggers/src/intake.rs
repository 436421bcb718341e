//! The drivers' one way into the queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::triggers::Trigger;
use caesar_store::runs::{Enqueue, Enqueued};
use caesar_store::{Memo, Store, StoreError};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::tally::Tally;

/// How long the store's refusal is repeated without asking it again, so that a flood costs no writes.
const REFUSAL_MEMORY: Duration = Duration::from_secs(5);
const FULL_MEMORY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) store: Store,
    pub(crate) tally: Tally,
    refusals: Arc<Mutex<HashMap<String, Refusal>>>,
}

struct Refusal {
    holds_until: Instant,
    /// `None` when the queue was full.
    cool_at: Option<Instant>,
}

impl Intake {
    pub(crate) fn new(store: &Store) -> Self {
        Self { store: store.clone(), tally: Tally::new(store), refusals: Arc::default() }
    }

    /// `memo` is written in the same transaction, so that a driver cannot both fire and forget that it has.
    pub(crate) async fn offer(
        &self,
        trigger: &Trigger,
        run: Enqueue,
        memo: Option<Memo>,
    ) -> Result<Enqueued, StoreError> {
        let outcome = self.store.record((Enqueue { cooldown: trigger.cooldown, ..run }, memo)).await?.0;
        let now = Instant::now();
        let refusal = match outcome {
            Enqueued::Cooling { remaining } => {
                Refusal { holds_until: now + remaining.min(REFUSAL_MEMORY), cool_at: Some(now + remaining) }
            }
            Enqueued::Full => Refusal { holds_until: now + FULL_MEMORY, cool_at: None },
            _ => return Ok(outcome),
        };
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, refusal| refusal.holds_until > now);
        refusals.insert(trigger.id.clone(), refusal);
        self.suppress(trigger, &outcome);
        Ok(outcome)
    }

    /// What [`offer`](Self::offer) is known to answer. It counts as that offer.
    pub(crate) fn refuse_early(&self, trigger: &Trigger) -> Option<Enqueued> {
        let now = Instant::now();
        let cool_at =
            self.refusals.lock().get(&trigger.id).filter(|refusal| refusal.holds_until > now)?.cool_at;
        let refusal = cool_at.map_or(Enqueued::Full, |at| Enqueued::Cooling { remaining: at - now });
        self.suppress(trigger, &refusal);
        Some(refusal)
    }

    pub(crate) fn suppress(&self, trigger: &Trigger, refusal: &Enqueued) {
        let reason = if *refusal == Enqueued::Full { "queue_full" } else { "cooldown" };
        self.tally.count(
            "trigger.suppressed",
            &trigger.id,
            || serde_json::json!({"trigger_id": trigger.id, "reason": reason}),
        );
    }
}
