//! A running tree, and the events that it publishes.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorCell};

use crate::node::Node;
use crate::supervision::Supervision;
use crate::{Child, Crash, Fault, RestartPolicy, State, Supervisor};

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
}

/// What every supervisor of one tree has in common.
#[derive(Clone)]
pub(crate) struct Shared {
    pub(crate) policy: RestartPolicy,
    observer: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Shared {
    pub(crate) fn publish(&self, node: &Node, kind: EventKind) {
        (self.observer)(Event { actor: node.name.clone(), kind });
    }
}

/// Owns the root. Dropping it kills the tree.
pub struct Tree {
    root: Child,
    cell: ActorCell,
}

impl Tree {
    /// Starts the root without waiting for any child.
    ///
    /// `observer` runs inside the supervisors, so it must not block.
    pub async fn start(
        root: &Supervisor,
        policy: RestartPolicy,
        observer: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let shared = Shared { policy, observer: Arc::new(observer) };
        let supervision = Supervision { supervisor: root.clone(), shared };
        let (actor, _) = Supervision::spawn(None, supervision, ()).await.map_err(Fault::error)?;
        root.node.enter(State::Running);
        Ok(Self { root: root.clone().into(), cell: actor.get_cell() })
    }

    /// Resolves, with the reason, if the root gives up because of a [critical](Child::critical) child.
    pub async fn collapse(&self) -> String {
        let _ = self.cell.wait(None).await;
        self.root.node.snapshot(None).last_error.unwrap_or_else(|| format!("{} stopped", self.root.name()))
    }

    /// Stops the children from last to first, and kills whatever is left after `deadline`.
    pub async fn shut_down(self, deadline: Duration) {
        self.root.clone().stop_deadline(deadline).stop().await;
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.cell.kill();
        self.root.enter(State::Stopped);
    }
}
