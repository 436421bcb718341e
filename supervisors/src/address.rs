//! How others reach an actor.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use crate::State;
use crate::mailbox::{Mailbox, MessageId};

/// Where an actor puts its answer to a [`call`](Address::call).
pub type Reply<T> = oneshot::Sender<T>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The actor never saw the message and never will, so it is safe to send again.
    #[error("{actor} {why}")]
    NotSent { actor: Arc<str>, why: NotSentReason },
    /// The actor took the message, then crashed or ran out of time. It may have acted on it.
    #[error("{actor} took the request but did not answer it")]
    Unknown { actor: Arc<str> },
}

/// Why a message did not reach its actor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NotSentReason {
    Full,
    TimedOut,
    Unavailable { state: State, why: Option<String> },
}

impl Display for NotSentReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => f.write_str("is too busy"),
            Self::TimedOut => f.write_str("did not get to the request in time"),
            Self::Unavailable { state, why: Some(why) } => write!(f, "is {state}: {why}"),
            Self::Unavailable { state, why: None } => write!(f, "is {state}"),
        }
    }
}

/// An actor's name and bounded mailbox. It is made before the actor and outlives it: messages that
/// one instance did not take go to the next.
pub struct Address<M>(pub(crate) Arc<Mailbox<M>>);

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Address<M> {
    pub fn new(name: &str, capacity: usize) -> Self {
        Self(Arc::new(Mailbox::new(name, capacity)))
    }

    pub fn name(&self) -> &str {
        &self.0.node.name
    }

    pub fn state(&self) -> State {
        self.0.node.state()
    }

    /// How many messages are waiting.
    pub fn mailbox_depth(&self) -> usize {
        self.0.node.mailbox_depth.load(Ordering::Relaxed)
    }

    /// Queues a message if there is room right now, even while the actor is unavailable.
    pub fn try_send(&self, message: M) -> Result<(), CallError> {
        let permit =
            self.0.free_slots.try_acquire().map_err(|_| self.0.node.not_sent_error(NotSentReason::Full))?;
        self.0.push(permit, message);
        Ok(())
    }

    /// Queues a message, waiting up to `deadline` for room.
    pub async fn send(&self, message: M, deadline: Duration) -> Result<(), CallError> {
        self.enqueue(message, Instant::now() + deadline).await.map(drop)
    }

    /// Sends a message and waits for its answer, through a start or a restart if need be.
    ///
    /// A call that times out or is dropped takes its message back unless the actor already has it.
    pub async fn call<T>(
        &self,
        message: impl FnOnce(Reply<T>) -> M,
        deadline: Duration,
    ) -> Result<T, CallError> {
        let node = &self.0.node;
        let expires_at = Instant::now() + deadline;
        let (reply, mut answer) = oneshot::channel();
        let queued = WithdrawOnDrop { mailbox: &self.0, id: self.enqueue(message(reply), expires_at).await? };
        let unknown = || CallError::Unknown { actor: node.name.clone() };
        let why = tokio::select! {
            biased;
            answer = &mut answer => return answer.map_err(|_| unknown()),
            why = node.until_unavailable() => why,
            () = sleep_until(expires_at) => NotSentReason::TimedOut,
        };
        match self.0.withdraw(queued.id) {
            Some(_) => Err(node.not_sent_error(why)),
            None => answer.try_recv().map_err(|_| unknown()),
        }
    }

    /// Waits until the actor is running. Like a call, it waits through a start or a restart.
    pub async fn ready(&self, deadline: Duration) -> Result<(), CallError> {
        self.0.node.ready(deadline).await
    }

    async fn enqueue(&self, message: M, expires_at: Instant) -> Result<MessageId, CallError> {
        let node = &self.0.node;
        tokio::select! {
            biased;
            why = node.until_unavailable() => Err(node.not_sent_error(why)),
            Ok(permit) = self.0.free_slots.acquire() => Ok(self.0.push(permit, message)),
            () = sleep_until(expires_at) => Err(node.not_sent_error(NotSentReason::Full)),
        }
    }
}

/// Withdraws a call's message when its caller stops waiting.
struct WithdrawOnDrop<'a, M> {
    mailbox: &'a Mailbox<M>,
    id: MessageId,
}

impl<M> Drop for WithdrawOnDrop<'_, M> {
    fn drop(&mut self) {
        self.mailbox.withdraw(self.id);
    }
}
