//! How a child shows that it is not hung, and how its supervisor checks.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ractor::{ActorRef, Message};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Several beats fit in one timeout, so that one late beat is not taken for a hang.
const BEATS_PER_TIMEOUT: u32 = 4;

/// A [task](crate::Child::task) uses this to say that it is ready, that it is making progress, and
/// that it is waiting. One that neither [beats](Self::beat) nor [waits](Self::wait) within its
/// [`heartbeat_timeout`](crate::RestartPolicy::heartbeat_timeout) is killed and restarted.
///
/// Each start of a child gets a new one.
#[derive(Clone)]
pub struct Heartbeat(Arc<Inner>);

struct Inner {
    interval: Duration,
    is_dependency_retry: bool,
    has_beaten: AtomicBool,
    is_frozen: AtomicBool,
    /// A latch: cancelling it means that the task has become ready.
    ready: CancellationToken,
    stop: CancellationToken,
}

impl Heartbeat {
    /// `is_dependency_retry` means that the child's last start ended with a dependency down.
    pub(crate) fn new(heartbeat_timeout: Duration, is_dependency_retry: bool) -> Self {
        Self(Arc::new(Inner {
            interval: heartbeat_timeout / BEATS_PER_TIMEOUT,
            is_dependency_retry,
            has_beaten: AtomicBool::new(true),
            is_frozen: AtomicBool::new(false),
            ready: CancellationToken::new(),
            stop: CancellationToken::new(),
        }))
    }

    /// Marks the task as `running`. Calling it again does nothing.
    pub fn ready(&self) {
        self.0.ready.cancel();
    }

    /// Like [`ready`](Self::ready), unless the last start ended in [`Fault::Waiting`](crate::Fault::Waiting).
    ///
    /// It is for a task that learns whether its dependency is up only by using it. Such a task calls
    /// this when it starts and `ready` after each success, so it stays `waiting` through an outage.
    pub fn ready_unless_retrying(&self) {
        if !self.0.is_dependency_retry {
            self.ready();
        }
    }

    /// Reports progress. After a [freeze](crate::Supervisor::freeze), it never returns.
    pub async fn beat(&self) {
        if self.0.is_frozen.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        self.0.has_beaten.store(true, Relaxed);
    }

    /// Awaits `future`, and keeps beating meanwhile. Use it for what may rightly take long: the next
    /// piece of work, or a call that has a timeout of its own.
    ///
    /// It is cancel safe if `future` is.
    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            self.beat().await;
            if let Ok(output) = timeout(self.0.interval, &mut future).await {
                return output;
            }
        }
    }

    /// Resolves when the supervisor asks the task to stop. Only a task that was given a
    /// [`stop_deadline`](crate::Child::stop_deadline) has time to act on it.
    pub async fn stop_requested(&self) {
        self.0.stop.cancelled().await;
    }

    pub(crate) async fn until_ready(&self) {
        self.0.ready.cancelled().await;
    }

    pub(crate) fn request_stop(&self) {
        self.0.stop.cancel();
    }

    pub(crate) fn is_stop_requested(&self) -> bool {
        self.0.stop.is_cancelled()
    }

    pub(crate) fn freeze(&self) {
        self.0.is_frozen.store(true, Relaxed);
    }

    pub(crate) fn interval(&self) -> Duration {
        self.0.interval
    }

    /// Whether there has been a beat since the last call.
    pub(crate) fn take_beat(&self) -> bool {
        self.0.has_beaten.swap(false, Relaxed)
    }

    /// Sends an actor `tick` at each interval, so that it beats while its mailbox is empty.
    ///
    /// Missed ticks are not made up for: a process that was suspended must not look hung.
    pub(crate) fn spawn_ticker<M: Message>(
        &self,
        actor: ActorRef<M>,
        tick: fn() -> M,
    ) -> AbortOnDropHandle<()> {
        let interval = self.0.interval;
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                sleep(interval).await;
                let _ = actor.cast(tick());
            }
        }))
    }
}
