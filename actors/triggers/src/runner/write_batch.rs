//! All that the runner writes at one time. It shares a commit with the intent rows of the calls that follow.

use std::sync::Arc;
use std::time::Duration;

use caesar_automation::{CallRequest, Definition, FinishedRun, MAX_EVENT_DELAY, PendingWrites};
use caesar_store::runs::{
    ClaimDueRuns, ClaimedRuns, Enqueue, EnqueueOutcome, PruneDefinitions, RemoveRunState, Run, SaveRunState,
    WriteFinalRunRow,
};
use caesar_store::{Change, Memo, NewAuditRow, Store, StoreError, Tx};
use caesar_types::{Event, RunId, TriggerId};
use chrono::{DateTime, Utc};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

/// How long a batch waits for an intent row to share its commit. A call that is refused writes none.
const INTENT_WAIT: Duration = Duration::from_millis(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Batch {
    /// In the order in which they happened.
    rows: Vec<Row>,
    saved_runs: Vec<SaveRunState>,
    removed_runs: Vec<RemoveRunState>,
    memos: Vec<Memo>,
    pub(super) runs_to_enqueue: Vec<Enqueue>,
    pub(super) claim: Option<ClaimDueRuns>,
    /// This alone is not worth a commit.
    pub(super) should_prune_definitions: bool,
    /// Something else waits for the next commit, so there must be one even if the batch is empty.
    pub(super) needs_commit: bool,
    /// The calls that may be made once it is in the writer's queue.
    pub(super) calls: Vec<CallRequest>,
    /// Each is told once the batch is on disk.
    pub(super) on_saved: Vec<oneshot::Sender<()>>,
}

enum Row {
    Audit(NewAuditRow),
    Final(Box<WriteFinalRunRow>),
}

pub(super) struct Committed {
    pub(super) enqueue_outcomes: Vec<(TriggerId, EnqueueOutcome)>,
    pub(super) claimed: Option<ClaimedRuns>,
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.rows.len() + self.runs_to_enqueue.len() + self.calls.len()
    }

    pub(super) fn has_work(&self) -> bool {
        self.needs_commit
            || self.claim.is_some()
            || self.len() + self.saved_runs.len() + self.removed_runs.len() + self.memos.len() > 0
    }

    pub(super) fn add_row(&mut self, event: Event) {
        self.rows.push(Row::Audit(NewAuditRow::new(event)));
    }

    pub(super) fn add_finished(
        &mut self,
        FinishedRun { id, trigger_id, caller, ending, report, is_from_queue, .. }: FinishedRun,
    ) {
        self.should_prune_definitions |= trigger_id.is_one_time();
        self.rows.push(Row::Final(
            WriteFinalRunRow { run: id, trigger_id, caller, ending, report, is_in_queue: is_from_queue }
                .into(),
        ));
    }

    pub(super) fn add_enqueue(
        &mut self,
        id: RunId,
        definition: &Definition,
        due_at: DateTime<Utc>,
        event: Value,
    ) {
        let run = Run {
            id,
            trigger_id: definition.id.clone(),
            due_at,
            job: definition.job.as_deref().cloned().unwrap_or_default(),
            event,
        };
        self.runs_to_enqueue.push(Enqueue {
            cooldown: definition.cooldown,
            ..Enqueue::new(run, MAX_EVENT_DELAY.to_std().unwrap_or_default())
        });
    }

    pub(super) fn add_pending_writes(&mut self, PendingWrites { runs, removed_runs, memos }: PendingWrites) {
        self.saved_runs.extend(runs.into_iter().map(|run| SaveRunState {
            id: run.id,
            definition_hash: run.definition_hash,
            definition_source: if run.is_new { Some(run.definition_source) } else { None },
            state_json: run.state,
            call_numbers: run.tracked_call_numbers,
        }));
        self.removed_runs.extend(removed_runs.into_iter().map(RemoveRunState));
        self.memos.extend(memos.into_iter().map(|((topic, key), value)| match value {
            Some(value) => Memo::set(topic, key, value),
            None => Memo::remove(topic, key),
        }));
    }

    /// Takes its place in the writer's queue at once. If the write fails, it is tried again until it works.
    pub(super) fn commit(
        mut self,
        store: &Store,
        expects_intent: bool,
    ) -> BoxFuture<'static, Result<Committed, StoreError>> {
        let (store, on_saved) = (store.clone(), std::mem::take(&mut self.on_saved));
        let batch = Arc::new(self);
        let mut first_attempt = store.write_with_next_commit(batch.clone()).boxed();
        if !expects_intent {
            store.request_commit();
        }
        async move {
            let written_with_intent = if expects_intent {
                timeout(INTENT_WAIT, &mut first_attempt).await.inspect_err(|_| store.request_commit()).ok()
            } else {
                None
            };
            let mut written = match written_with_intent {
                Some(written) => written,
                None => first_attempt.await,
            };
            while written.as_ref().is_err_and(|error| !matches!(error, StoreError::Unconfirmed)) {
                sleep(RETRY_INTERVAL).await;
                written = store.write(batch.clone()).await;
            }
            if written.is_ok() {
                on_saved.into_iter().for_each(|waiter| _ = waiter.send(()));
            }
            written
        }
        .boxed()
    }
}

impl Change for Batch {
    type Output = Committed;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Committed> {
        for row in &self.rows {
            match row {
                Row::Audit(row) => _ = row.apply(tx).await?,
                Row::Final(final_row) => final_row.apply(tx).await?,
            }
        }
        self.saved_runs.apply(tx).await?;
        self.removed_runs.apply(tx).await?;
        self.memos.apply(tx).await?;
        if self.should_prune_definitions {
            PruneDefinitions.apply(tx).await?;
        }
        let mut enqueued = Vec::new();
        for enqueue in &self.runs_to_enqueue {
            enqueued.push((enqueue.run.trigger_id.clone(), enqueue.apply(tx).await?));
        }
        Ok(Committed { enqueue_outcomes: enqueued, claimed: self.claim.apply(tx).await? })
    }
}
