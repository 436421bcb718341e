//! A supervisor's list of children, and the operator's view of everything under it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::node::Node;
use crate::supervisor_actor::{Command, SupervisorActor};
use crate::{ActorSnapshot, Child, State};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no supervised actor named {0:?}")]
pub struct NoSuchActor(pub String);

/// Supervises its children one for one. They start in the order given and stop in reverse.
///
/// This handle outlives the supervising actor, so a restarted supervisor has the same children.
#[derive(Clone)]
pub struct Supervisor {
    pub(crate) node: Arc<Node>,
    children: Arc<Mutex<Vec<Child>>>,
}

impl Supervisor {
    pub fn new(name: &str) -> Self {
        Self { node: Node::new(name), children: Arc::default() }
    }

    pub fn with(self, child: impl Into<Child>) -> Self {
        self.add(child);
        self
    }

    /// Adds a child, and starts it if the tree is running.
    pub fn add(&self, child: impl Into<Child>) {
        let child = child.into();
        self.children.lock().push(child.clone());
        self.send(Command::Start(child));
    }

    /// Stops one of this supervisor's own children, within its stop deadline, and forgets it.
    pub async fn remove(&self, name: &str) -> Result<(), NoSuchActor> {
        let child = self.children.lock().extract_if(.., |child| child.name() == name).next();
        let child = child.ok_or_else(|| NoSuchActor(name.to_owned()))?;
        let (done, stopped) = oneshot::channel();
        self.send(Command::Remove(child.clone(), done));
        // No answer means that the supervisor is down, and so is the child.
        let _ = stopped.await;
        child.set_state(State::Stopped);
        Ok(())
    }

    /// This supervisor and everything under it, parents first.
    pub fn snapshot(&self) -> Vec<ActorSnapshot> {
        let below =
            self.descendants().into_iter().map(|(parent, child)| child.node.snapshot(Some(&parent.node)));
        std::iter::once(self.node.snapshot(None)).chain(below).collect()
    }

    /// Stops the actor if it runs, forgets its crashes and starts it. This lifts a quarantine.
    pub fn restart(&self, name: &str) -> Result<(), NoSuchActor> {
        let (parent, child) = self.find(name)?;
        parent.send(Command::Restart(child));
        Ok(())
    }

    /// Crashes the actor, as a drill.
    pub fn kill(&self, name: &str) -> Result<(), NoSuchActor> {
        if let Some(cell) = self.find(name)?.1.node.cell() {
            cell.kill();
        }
        Ok(())
    }

    /// Makes the child hang at its next heartbeat, as a drill.
    pub fn freeze(&self, name: &str) -> Result<(), NoSuchActor> {
        if let Some(instance) = self.find(name)?.1.node.instance() {
            instance.heartbeat.freeze();
        }
        Ok(())
    }

    /// Gives every parked actor another try, for when settings may have changed.
    pub fn restart_parked(&self) {
        for (parent, child) in self.descendants() {
            if child.node.state() == State::Parked {
                parent.send(Command::Restart(child));
            }
        }
    }

    pub(crate) fn children(&self) -> Vec<Child> {
        self.children.lock().clone()
    }

    fn descendants(&self) -> Vec<(Supervisor, Child)> {
        let mut found = Vec::new();
        for child in self.children() {
            let below = child.subtree.as_ref().map(Self::descendants);
            found.push((self.clone(), child));
            found.extend(below.into_iter().flatten());
        }
        found
    }

    fn find(&self, name: &str) -> Result<(Supervisor, Child), NoSuchActor> {
        let found = self.descendants().into_iter().find(|(_, child)| child.name() == name);
        found.ok_or_else(|| NoSuchActor(name.to_owned()))
    }

    /// A supervisor that is down misses nothing: its successor starts every listed child afresh.
    fn send(&self, command: Command) {
        if let Some(cell) = self.node.cell() {
            let _ = cell.send_message(command);
        }
    }
}

impl From<Supervisor> for Child {
    fn from(supervisor: Supervisor) -> Self {
        let handle = supervisor.clone();
        let mut child = Self::new(supervisor.node.clone(), move |start_args| SupervisorActor {
            supervisor: handle.clone(),
            policy: start_args.policy,
            observer: start_args.observer,
            heartbeat: start_args.heartbeat,
        });
        child.subtree = Some(supervisor);
        child.stop_deadline(Duration::from_secs(2))
    }
}
