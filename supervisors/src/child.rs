//! Child specs: how to start one child, and its limits.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{ActorCell, SpawnErr};

use crate::harness::Harness;
use crate::node::Node;
use crate::tree::Shared;
use crate::{Actor, Address, State, Supervisor};

/// How long a killed actor may take to reach its next `.await`.
const KILL_DEADLINE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) start: Duration,
    pub(crate) message: Duration,
    pub(crate) stop: Duration,
    pub(crate) concurrency: usize,
}

type Spawned = BoxFuture<'static, Result<ActorCell, SpawnErr>>;
type Spawn = dyn Fn(ActorCell, Limits, &Shared) -> Spawned + Send + Sync;

/// A child of a [`Supervisor`]: an actor, a [`Pool`](crate::Pool) or another supervisor.
#[derive(Clone)]
pub struct Child {
    pub(crate) node: Arc<Node>,
    pub(crate) subtree: Option<Supervisor>,
    pub(crate) critical: bool,
    limits: Limits,
    spawn: Arc<Spawn>,
}

impl Child {
    /// An actor that takes its name and its messages from `address`.
    pub fn actor<A: Actor>(address: &Address<A::Message>, args: A::Args) -> Self {
        let address = address.clone();
        Self::new(address.0.node.clone(), move |limits, _| Harness::<A> {
            address: address.clone(),
            args: args.clone(),
            limits,
        })
    }

    pub(crate) fn new<R>(
        node: Arc<Node>,
        incarnate: impl Fn(Limits, &Shared) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: ractor::Actor<Arguments = ()>,
    {
        let spawn = move |parent, limits, shared: &Shared| {
            // Unnamed, because ractor's names are global to the process.
            let spawning = R::spawn_linked(None, incarnate(limits, shared), (), parent);
            async { Ok(spawning.await?.0.get_cell()) }.boxed()
        };
        let half_a_minute = Duration::from_secs(30);
        let limits = Limits {
            start: half_a_minute,
            message: half_a_minute,
            stop: Duration::from_secs(1),
            concurrency: 16,
        };
        Self { node, subtree: None, critical: false, limits, spawn: Arc::new(spawn) }
    }

    /// A start that takes longer is a crash. 30 s by default.
    pub fn start_deadline(mut self, deadline: Duration) -> Self {
        self.limits.start = deadline;
        self
    }

    /// A handler that takes longer is a crash. 30 s by default.
    pub fn message_deadline(mut self, deadline: Duration) -> Self {
        self.limits.message = deadline;
        self
    }

    /// How long an orderly stop may take before the child is killed. 1 s by default.
    pub fn stop_deadline(mut self, deadline: Duration) -> Self {
        self.limits.stop = deadline;
        self
    }

    /// How many [jobs](crate::Context::serve) may run at once. 16 by default.
    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.limits.concurrency = jobs.max(1);
        self
    }

    /// Quarantine of this child stops its supervisor. Under the root, that ends the tree.
    pub fn critical(mut self) -> Self {
        self.critical = true;
        self
    }

    pub fn name(&self) -> &str {
        &self.node.name
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    pub(crate) fn spawn(&self, parent: ActorCell, shared: &Shared) -> Spawned {
        (self.spawn)(parent, self.limits, shared)
    }

    /// Ask, wait, kill, confirm.
    pub(crate) async fn stop(&self) {
        let Some(cell) = self.node.cell() else { return };
        // ractor does not look at a stop request until the start has finished.
        if self.node.state() == State::Running {
            let _ = cell.stop_and_wait(None, Some(self.limits.stop)).await;
        }
        self.kill().await;
    }

    pub(crate) async fn kill(&self) {
        if let Some(cell) = self.node.cell() {
            cell.kill();
            let _ = cell.wait(Some(KILL_DEADLINE)).await;
        }
        *self.node.incarnation.lock() = None;
    }

    /// Sets the state of this child and of everything under it.
    pub(crate) fn enter(&self, state: State) {
        self.node.enter(state);
        for child in self.subtree.iter().flat_map(Supervisor::children) {
            child.enter(state);
        }
    }
}
