//! A place in the tree: the name, state and counters that outlive each instance of an actor.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use ractor::ActorCell;
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::{CallError, CrashCause, Heartbeat, NotSentReason};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Starting,
    /// It has said that it is ready, and its heartbeat has not stopped.
    Running,
    Waiting,
    Restarting,
    Parked,
    Quarantined,
    Stopped,
}

impl State {
    /// Whether a caller should wait for the actor rather than be told that it is unavailable.
    fn is_worth_waiting_for(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Restarting)
    }
}

impl Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One actor, as it was when the snapshot was taken.
#[derive(Debug, Clone)]
pub struct ActorSnapshot {
    pub name: Arc<str>,
    pub parent: Option<Arc<str>>,
    pub state: State,
    /// Starts that followed a crash. Retries of a dependency and requested restarts do not count.
    pub restarts: u64,
    pub failures: BTreeMap<CrashCause, u64>,
    pub last_error: Option<String>,
    /// How long ago that was.
    pub last_error_age: Option<Duration>,
    /// While it is quarantined: how long until it is tried again.
    pub quarantine_left: Option<Duration>,
    /// Messages not yet taken; for a pool, its live actors.
    pub mailbox_depth: usize,
}

/// One start of a child.
#[derive(Clone)]
pub(crate) struct Instance {
    pub(crate) cell: ActorCell,
    pub(crate) heartbeat: Heartbeat,
}

pub(crate) struct Node {
    pub(crate) name: Arc<str>,
    /// Messages not yet taken; for a pool, its live actors.
    pub(crate) mailbox_depth: AtomicUsize,
    instance: Mutex<Option<Instance>>,
    state: watch::Sender<State>,
    last_error: Mutex<Option<(String, Instant)>>,
    quarantine_ends_at: Mutex<Option<Instant>>,
    restarts: AtomicU64,
    failures: [AtomicU64; CrashCause::ALL.len()],
}

impl Node {
    pub(crate) fn new(name: &str) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            mailbox_depth: AtomicUsize::new(0),
            instance: Mutex::new(None),
            state: watch::Sender::new(State::Starting),
            last_error: Mutex::new(None),
            quarantine_ends_at: Mutex::new(None),
            restarts: AtomicU64::new(0),
            failures: Default::default(),
        })
    }

    pub(crate) fn cell(&self) -> Option<ActorCell> {
        self.instance().map(|instance| instance.cell)
    }

    pub(crate) fn instance(&self) -> Option<Instance> {
        self.instance.lock().clone()
    }

    pub(crate) fn set_instance(&self, instance: Option<Instance>) {
        *self.instance.lock() = instance;
    }

    pub(crate) fn state(&self) -> State {
        *self.state.borrow()
    }

    pub(crate) fn set_state(&self, state: State) {
        self.state.send_replace(state);
    }

    async fn wait_for_state(&self, wanted: impl Fn(State) -> bool) -> State {
        self.state.subscribe().wait_for(|&state| wanted(state)).await.map_or(State::Stopped, |state| *state)
    }

    pub(crate) async fn ready(&self, deadline: Duration) -> Result<(), CallError> {
        let settled = self.wait_for_state(|state| !matches!(state, State::Starting | State::Restarting));
        match timeout(deadline, settled).await {
            Ok(State::Running) => Ok(()),
            Ok(state) => Err(self.not_sent_error(self.unavailable_reason(state))),
            Err(_) => Err(self.not_sent_error(self.unavailable_reason(self.state()))),
        }
    }

    /// Resolves, with the reason, once callers should stop waiting.
    pub(crate) async fn until_unavailable(&self) -> NotSentReason {
        self.unavailable_reason(self.wait_for_state(|state| !state.is_worth_waiting_for()).await)
    }

    pub(crate) fn unavailable_reason(&self, state: State) -> NotSentReason {
        let why = if state == State::Stopped {
            None
        } else {
            self.last_error.lock().clone().map(|(error, _)| error)
        };
        NotSentReason::Unavailable { state, why }
    }

    pub(crate) fn not_sent_error(&self, why: NotSentReason) -> CallError {
        CallError::NotSent { actor: self.name.clone(), why }
    }

    pub(crate) fn set_last_error(&self, error: impl Display) {
        *self.last_error.lock() = Some((error.to_string(), Instant::now()));
    }

    pub(crate) fn set_quarantine_length(&self, length: Duration) {
        *self.quarantine_ends_at.lock() = Instant::now().checked_add(length);
    }

    pub(crate) fn count_failure(&self, cause: CrashCause) {
        self.failures[cause as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn count_restart(&self) {
        self.restarts.fetch_add(1, Relaxed);
    }

    pub(crate) fn snapshot(&self, parent: Option<&Node>) -> ActorSnapshot {
        let (state, (last_error, failed_at)) = (self.state(), self.last_error.lock().clone().unzip());
        let quarantine_ends_at =
            if state == State::Quarantined { *self.quarantine_ends_at.lock() } else { None };
        ActorSnapshot {
            name: self.name.clone(),
            parent: parent.map(|parent| parent.name.clone()),
            state,
            restarts: self.restarts.load(Relaxed),
            failures: CrashCause::ALL
                .map(|cause| (cause, self.failures[cause as usize].load(Relaxed)))
                .into(),
            last_error,
            last_error_age: failed_at.map(|at| at.elapsed()),
            quarantine_left: quarantine_ends_at.map(|end| end - Instant::now()),
            mailbox_depth: self.mailbox_depth.load(Relaxed),
        }
    }
}
