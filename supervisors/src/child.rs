//! Child specs: how to start one child, and its limits.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{ActorCell, SpawnErr};

use crate::node::{Instance, Node};
use crate::runner::ActorRunner;
use crate::task::TaskRunner;
use crate::tree::Observer;
use crate::{Actor, Address, EventKind, Fault, Heartbeat, RestartPolicy, State, Supervisor};

/// How long a killed actor may take to reach its next `.await`.
const KILL_DEADLINE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) struct ChildLimits {
    pub(crate) start_deadline: Duration,
    pub(crate) message_deadline: Duration,
    pub(crate) stop_deadline: Duration,
    pub(crate) concurrency: usize,
}

/// What one start of a child is given.
pub(crate) struct StartArgs {
    pub(crate) limits: ChildLimits,
    pub(crate) policy: RestartPolicy,
    pub(crate) heartbeat: Heartbeat,
    pub(crate) observer: Observer,
}

type SpawnFn = dyn Fn(ActorCell, StartArgs) -> BoxFuture<'static, Result<ActorCell, SpawnErr>> + Send + Sync;

/// A child of a [`Supervisor`]: an actor, a task, a [`Pool`](crate::Pool) or another supervisor.
#[derive(Clone)]
pub struct Child {
    pub(crate) node: Arc<Node>,
    /// `Some` if this child is itself a supervisor.
    pub(crate) subtree: Option<Supervisor>,
    pub(crate) critical: bool,
    /// `None` inherits the supervisor's policy.
    pub(crate) policy: Option<RestartPolicy>,
    limits: ChildLimits,
    spawn: Arc<SpawnFn>,
}

impl Child {
    /// An actor that takes its name and its messages from `address`.
    pub fn actor<A: Actor>(address: &Address<A::Message>, args: A::Args) -> Self {
        let address = address.clone();
        Self::new(address.0.node.clone(), move |start_args| ActorRunner::<A> {
            address: address.clone(),
            args: args.clone(),
            limits: start_args.limits,
            heartbeat: start_args.heartbeat,
        })
    }

    /// A loop with no mailbox. Each start calls `run` with a clone of `args`.
    ///
    /// It is `running` once it has called [`Heartbeat::ready`]. It must not return unless it fails or
    /// is asked to stop. At a stop it is dropped, unless it has a [`stop_deadline`](Self::stop_deadline).
    pub fn task<A, F>(name: &str, args: A, run: impl Fn(A, Heartbeat) -> F + Send + Sync + 'static) -> Self
    where
        A: Clone + Send + Sync + 'static,
        F: Future<Output = Result<(), Fault>> + Send + 'static,
    {
        let run = Arc::new(move |heartbeat| run(args.clone(), heartbeat).boxed());
        Self::new(Node::new(name), move |start_args| TaskRunner {
            run: run.clone(),
            heartbeat: start_args.heartbeat,
        })
        .stop_deadline(Duration::ZERO)
    }

    pub(crate) fn new<R>(node: Arc<Node>, build: impl Fn(StartArgs) -> R + Send + Sync + 'static) -> Self
    where
        R: ractor::Actor<Arguments = ()>,
    {
        let spawn = move |parent, start_args| {
            // Unnamed, because ractor's names are global to the process.
            let spawning = R::spawn_linked(None, build(start_args), (), parent);
            async { Ok(spawning.await?.0.get_cell()) }.boxed()
        };
        let limits = ChildLimits {
            start_deadline: Duration::from_secs(30),
            message_deadline: Duration::from_secs(30),
            stop_deadline: Duration::from_secs(1),
            concurrency: 16,
        };
        Self { node, subtree: None, critical: false, policy: None, limits, spawn: Arc::new(spawn) }
    }

    /// Replaces the policy that it would inherit. A supervisor's own children inherit this one.
    pub fn restart_policy(mut self, policy: RestartPolicy) -> Self {
        self.policy = Some(policy);
        self
    }

    /// An actor's start that takes longer is a crash. 30 s by default.
    pub fn start_deadline(mut self, deadline: Duration) -> Self {
        self.limits.start_deadline = deadline;
        self
    }

    /// A handler that takes longer is a crash. 30 s by default.
    pub fn message_deadline(mut self, deadline: Duration) -> Self {
        self.limits.message_deadline = deadline;
        self
    }

    /// How long an orderly stop may take before the child is killed. By default 1 s, and no time for a task.
    pub fn stop_deadline(mut self, deadline: Duration) -> Self {
        self.limits.stop_deadline = deadline;
        self
    }

    /// How many [jobs](crate::Context::spawn_job) may run at once. 16 by default.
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

    pub(crate) fn is_same_child(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    pub(crate) async fn start(
        &self,
        parent: ActorCell,
        policy: RestartPolicy,
        observer: &Observer,
    ) -> Result<(), SpawnErr> {
        let heartbeat = Heartbeat::new(policy.heartbeat_timeout, self.node.state() == State::Waiting);
        let args = StartArgs {
            limits: self.limits,
            policy,
            heartbeat: heartbeat.clone(),
            observer: observer.clone(),
        };
        let cell = (self.spawn)(parent, args).await?;
        self.node.set_instance(Some(Instance { cell, heartbeat }));
        Ok(())
    }

    /// Asks the child to stop, waits for its stop deadline, and then [kills](Self::kill) it.
    pub(crate) async fn stop(&self, observer: &Observer) {
        let Some(Instance { cell, heartbeat }) = self.node.instance() else { return };
        // ractor does not look at a stop request until the start has finished.
        if self.node.state() == State::Running && !self.limits.stop_deadline.is_zero() {
            heartbeat.request_stop();
            let _ = cell.stop_and_wait(None, Some(self.limits.stop_deadline)).await;
        }
        self.kill(observer).await;
    }

    /// Kills the child and waits for it to end. If it does not, that is reported.
    pub(crate) async fn kill(&self, observer: &Observer) {
        if let Some(cell) = self.node.cell() {
            cell.kill();
            if cell.wait(Some(KILL_DEADLINE)).await.is_err() {
                self.node.set_last_error("it was killed and has not ended; it is blocking its thread");
                observer.publish(&self.node, EventKind::StopUnconfirmed);
            }
        }
        self.node.set_instance(None);
    }

    /// Sets the state of this child and of everything under it.
    pub(crate) fn set_state(&self, state: State) {
        self.node.set_state(state);
        for child in self.subtree.iter().flat_map(Supervisor::children) {
            child.set_state(state);
        }
    }
}
