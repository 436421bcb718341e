//! A running tree, and the events that it publishes.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorCell};

use crate::node::Node;
use crate::supervisor_actor::SupervisorActor;
use crate::{Child, Crash, Fault, Heartbeat, RestartPolicy, State, Supervisor};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub actor: Arc<str>,
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventKind {
    Running,
    Waiting(String),
    Parked(String),
    Crashed(Crash),
    /// It is being started again after this crash.
    Restarted(Crash),
    Quarantined(Crash),
    /// It was killed and has not ended, so it is blocking its thread. Any successor starts anyway.
    StopUnconfirmed,
}

/// The callback that receives a tree's events.
#[derive(Clone)]
pub(crate) struct Observer(Arc<dyn Fn(Event) + Send + Sync>);

impl Observer {
    pub(crate) fn publish(&self, node: &Node, kind: EventKind) {
        (self.0)(Event { actor: node.name.clone(), kind });
    }
}

/// Owns the root. Dropping it kills the tree.
pub struct Tree {
    root: Child,
    cell: ActorCell,
    observer: Observer,
}

impl Tree {
    /// Starts the root without waiting for any child.
    ///
    /// `policy` is for each child that has none of its own.
    /// `observer` runs inside the supervisors, so it must not block.
    pub async fn start(
        root: &Supervisor,
        policy: RestartPolicy,
        observer: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let observer = Observer(Arc::new(observer));
        let is_dependency_retry = false;
        let heartbeat = Heartbeat::new(policy.heartbeat_timeout, is_dependency_retry);
        let root_actor =
            SupervisorActor { supervisor: root.clone(), policy, observer: observer.clone(), heartbeat };
        let (actor, _) = SupervisorActor::spawn(None, root_actor, ()).await.map_err(Fault::error)?;
        root.node.set_state(State::Running);
        Ok(Self { root: root.clone().into(), cell: actor.get_cell(), observer })
    }

    /// Resolves, with the reason, if the root gives up because of a [critical](Child::critical) child.
    pub async fn wait_for_failure(&self) -> String {
        let _ = self.cell.wait(None).await;
        self.root.node.snapshot(None).last_error.unwrap_or_else(|| format!("{} stopped", self.root.name()))
    }

    /// Stops the children from last to first, and kills whatever is left after `deadline`.
    pub async fn shut_down(self, deadline: Duration) {
        self.root.clone().stop_deadline(deadline).stop(&self.observer).await;
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.cell.kill();
        self.root.set_state(State::Stopped);
    }
}
