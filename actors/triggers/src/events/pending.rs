//! Takes the runs that events have fired to the queue. While the database fails, they wait in memory.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::triggers::Trigger;
use caesar_home::{ChangeContext, Home};
use caesar_store::runs::{Enqueue, Run};
use caesar_store::{Memo, StoreError};
use caesar_types::event::SuppressionReason;
use chrono::Utc;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::queue::RunQueue;

/// How long after its event a run may still begin.
const MAX_START_DELAY: Duration = Duration::from_secs(3600);
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(super) struct PendingRun {
    pub(super) trigger: Arc<Trigger>,
    pub(super) run: Run,
    /// Home Assistant's context for the event, which shows whether the trigger's own action caused it.
    pub(super) context: ChangeContext,
    /// The watch that fired, to be saved with the run.
    pub(super) memo: Option<Memo>,
}

impl PendingRun {
    /// Runs that must wait for the database take `retry_lock` in turn, so they are queued in order.
    pub(super) async fn enqueue(self, queue: &RunQueue, home: &Home, retry_lock: Arc<Mutex<()>>) {
        // A trigger is not fired by its own action.
        if home.was_caused_by(&self.trigger.id, &self.context).await {
            return;
        }
        let others_are_waiting = retry_lock.try_lock().is_err();
        if !others_are_waiting && self.try_enqueue(queue).await {
            return;
        }
        let _turn = retry_lock.lock().await;
        while Utc::now() < self.run.due_at + MAX_START_DELAY {
            if self.try_enqueue(queue).await {
                return;
            }
            sleep(RETRY_DELAY).await;
        }
        queue.count_dropped(&self.trigger, SuppressionReason::DatabaseFailed);
    }

    /// False if the run is certainly not stored, and may be tried again.
    async fn try_enqueue(&self, queue: &RunQueue) -> bool {
        let run = Enqueue::new(self.run.clone(), MAX_START_DELAY);
        matches!(
            queue.enqueue(&self.trigger, run, self.memo.clone()).await,
            Ok(_) | Err(StoreError::Unconfirmed)
        )
    }
}
