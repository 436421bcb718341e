//! The bounded queue behind an address.
//!
//! Messages wait here and not in ractor's mailbox, which is unbounded and dies with its actor.
//! The actor is only told that there is something to take.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::node::Node;
use crate::runner::RunnerMessage;

/// Names one queued message, so that its sender can take it back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MessageId(u64);

pub(crate) struct Mailbox<M> {
    pub(crate) node: Arc<Node>,
    pub(crate) free_slots: Semaphore,
    inner: Mutex<Inner<M>>,
}

struct Inner<M> {
    queue: VecDeque<(MessageId, M)>,
    last_id: u64,
    /// The actor, while it has nothing to do and needs waking.
    idle_actor: Option<ActorRef<RunnerMessage>>,
}

impl<M> Mailbox<M> {
    pub(crate) fn new(name: &str, capacity: usize) -> Self {
        let inner = Inner { queue: VecDeque::new(), last_id: 0, idle_actor: None };
        Self { node: Node::new(name), free_slots: Semaphore::new(capacity), inner: Mutex::new(inner) }
    }

    pub(crate) fn push(&self, permit: SemaphorePermit<'_>, message: M) -> MessageId {
        permit.forget();
        let mut inner = self.inner.lock();
        inner.last_id += 1;
        let id = MessageId(inner.last_id);
        inner.queue.push_back((id, message));
        self.node.mailbox_depth.fetch_add(1, Relaxed);
        if let Some(actor) = inner.idle_actor.take() {
            // If it has died, its successor looks at the queue when it starts.
            let _ = actor.cast(RunnerMessage::Wake);
        }
        id
    }

    pub(crate) fn pop(&self) -> Option<M> {
        let (_, message) = self.inner.lock().queue.pop_front()?;
        Some(self.release_slot(message))
    }

    /// Takes a message back, unless the actor has already taken it.
    pub(crate) fn withdraw(&self, id: MessageId) -> Option<M> {
        let mut inner = self.inner.lock();
        let position = inner.queue.iter().position(|(queued, _)| *queued == id)?;
        inner.queue.remove(position).map(|(_, message)| self.release_slot(message))
    }

    /// Wakes `actor` as soon as there is a message, which may be now.
    pub(crate) fn wake_on_next_message(&self, actor: &ActorRef<RunnerMessage>) {
        let mut inner = self.inner.lock();
        if inner.queue.is_empty() {
            inner.idle_actor = Some(actor.clone());
        } else {
            inner.idle_actor = None;
            let _ = actor.cast(RunnerMessage::Wake);
        }
    }

    /// Gives back the room that `message` took in the queue, and passes it on.
    fn release_slot(&self, message: M) -> M {
        self.node.mailbox_depth.fetch_sub(1, Relaxed);
        self.free_slots.add_permits(1);
        message
    }
}
