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

/// Changed only under its lock, so the caller's cancel and the writer's begin cannot both succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WriteState {
    Queued,
    InTransaction,
    Cancelled,
}

/// A change with its type erased.
pub(crate) trait QueuedWrite: Send {
    /// Takes the write into a transaction. False if its caller has cancelled it.
    fn begin(&self) -> bool;

    /// After a rollback, lets its caller cancel it again.
    fn requeue(&self);

    fn apply<'a>(&'a mut self, tx: &'a mut Tx<'_>) -> BoxFuture<'a, sqlx::Result<()>>;

    fn if_abandoned(&self) -> IfAbandoned;

    /// Sends the result to the caller. Only the first call does anything.
    fn finish(&mut self, committed: Result<(), StoreError>);
}

/// Wraps a change for the writer's queue, and gives the handle on which its caller waits.
pub(crate) fn queued_write<C: Change>(
    change: C,
    if_abandoned: IfAbandoned,
) -> (Box<dyn QueuedWrite>, WriteHandle<C::Output>) {
    let (reply, result) = oneshot::channel();
    let state = Arc::new(Mutex::new(WriteState::Queued));
    let queued_write =
        QueuedChange { change, if_abandoned, state: state.clone(), output: None, reply: Some(reply) };
    (Box::new(queued_write), WriteHandle { result, state, if_abandoned })
}

/// The caller's end of a write. Dropping it abandons the write.
pub(crate) struct WriteHandle<T> {
    result: oneshot::Receiver<Result<T, StoreError>>,
    state: Arc<Mutex<WriteState>>,
    if_abandoned: IfAbandoned,
}

impl<T> WriteHandle<T> {
    /// After `deadline` the write is cancelled if it can be. If it is being committed, this waits for a
    /// second `deadline`.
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

    /// True if the write will never be written.
    fn cancel(&self) -> bool {
        let mut state = self.state.lock();
        if self.if_abandoned == IfAbandoned::Cancel && *state == WriteState::Queued {
            *state = WriteState::Cancelled;
        }
        *state == WriteState::Cancelled
    }
}

impl<T> Drop for WriteHandle<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

struct QueuedChange<C: Change> {
    change: C,
    if_abandoned: IfAbandoned,
    state: Arc<Mutex<WriteState>>,
    output: Option<C::Output>,
    reply: Option<oneshot::Sender<Result<C::Output, StoreError>>>,
}

impl<C: Change> QueuedWrite for QueuedChange<C> {
    fn begin(&self) -> bool {
        let caller_has_left = self.reply.as_ref().is_none_or(oneshot::Sender::is_closed);
        let mut state = self.state.lock();
        if *state == WriteState::Cancelled || (caller_has_left && self.if_abandoned == IfAbandoned::Cancel) {
            return false;
        }
        *state = WriteState::InTransaction;
        true
    }

    fn requeue(&self) {
        let mut state = self.state.lock();
        if *state == WriteState::InTransaction {
            *state = WriteState::Queued;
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
