//! A change in the writer's queue, and the caller who waits for it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::{Change, StoreError, Tx};

/// What happens to a queued change when its caller stops waiting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfAbandoned {
    /// It records something that did happen, so it is worth writing late.
    Keep,
    /// The caller will report a failure, so it must never be written.
    Cancel,
}

/// The caller and the writer each move this on under its lock, so exactly one of them wins.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    InTransaction,
    Cancelled,
}

/// A change with its type erased.
pub(crate) trait Job: Send {
    /// Takes the job into a transaction. False if its caller has cancelled it.
    fn begin(&self) -> bool;

    /// After a rollback, lets its caller cancel it again.
    fn requeue(&self);

    fn apply<'a>(&'a mut self, tx: &'a mut Tx<'_>) -> BoxFuture<'a, sqlx::Result<()>>;

    fn if_abandoned(&self) -> IfAbandoned;

    /// Tells whoever is waiting. Only the first call does anything.
    fn finish(&mut self, committed: Result<(), StoreError>);
}

pub(crate) fn job<C: Change>(change: C, if_abandoned: IfAbandoned) -> (Box<dyn Job>, Receipt<C::Output>) {
    let (reply, result) = oneshot::channel();
    let stage = Arc::new(Mutex::new(Stage::Queued));
    let job = ChangeJob { change, if_abandoned, stage: stage.clone(), output: None, reply: Some(reply) };
    (Box::new(job), Receipt { result, stage, if_abandoned })
}

/// The caller's end of a job. Dropping it abandons the job.
pub(crate) struct Receipt<T> {
    result: oneshot::Receiver<Result<T, StoreError>>,
    stage: Arc<Mutex<Stage>>,
    if_abandoned: IfAbandoned,
}

impl<T> Receipt<T> {
    /// After `deadline` the job is cancelled if it can be. One that is being committed gets as long again.
    pub(crate) async fn wait(mut self, deadline: Duration) -> Result<T, StoreError> {
        let mut answer = timeout(deadline, &mut self.result).await;
        if answer.is_err() && self.if_abandoned == IfAbandoned::Cancel {
            if self.cancel() {
                return Err(StoreError::TimedOut);
            }
            answer = timeout(deadline, &mut self.result).await;
        }
        match answer {
            Ok(Ok(result)) => result,
            _ if self.cancel() => Err(StoreError::TimedOut),
            _ => Err(StoreError::Unconfirmed),
        }
    }

    /// True if the job will never be written.
    fn cancel(&self) -> bool {
        let mut stage = self.stage.lock();
        if self.if_abandoned == IfAbandoned::Cancel && *stage == Stage::Queued {
            *stage = Stage::Cancelled;
        }
        *stage == Stage::Cancelled
    }
}

impl<T> Drop for Receipt<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

struct ChangeJob<C: Change> {
    change: C,
    if_abandoned: IfAbandoned,
    stage: Arc<Mutex<Stage>>,
    output: Option<C::Output>,
    reply: Option<oneshot::Sender<Result<C::Output, StoreError>>>,
}

impl<C: Change> Job for ChangeJob<C> {
    fn begin(&self) -> bool {
        let caller_has_left = self.reply.as_ref().is_none_or(oneshot::Sender::is_closed);
        let mut stage = self.stage.lock();
        if *stage == Stage::Cancelled || (caller_has_left && self.if_abandoned == IfAbandoned::Cancel) {
            return false;
        }
        *stage = Stage::InTransaction;
        true
    }

    fn requeue(&self) {
        let mut stage = self.stage.lock();
        if *stage == Stage::InTransaction {
            *stage = Stage::Queued;
        }
    }

    fn apply<'a>(&'a mut self, tx: &'a mut Tx<'_>) -> BoxFuture<'a, sqlx::Result<()>> {
        async {
            // A panic is caught, or the same change would crash each new writer in turn.
            let applied = AssertUnwindSafe(self.change.apply(tx)).catch_unwind().await;
            self.output = Some(applied.map_err(|_| sqlx::Error::Protocol("a write panicked".into()))??);
            Ok(())
        }
        .boxed()
    }

    fn if_abandoned(&self) -> IfAbandoned {
        self.if_abandoned
    }

    fn finish(&mut self, committed: Result<(), StoreError>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(committed.and(self.output.take().ok_or(StoreError::Unconfirmed)));
        }
    }
}
