//! Runs an [`Actor`] as a ractor actor, under its deadlines.

use std::time::Duration;

use ractor::{ActorProcessingErr, ActorRef};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::child::ChildLimits;
use crate::{Actor, Address, Context, CrashCause, Fault, Heartbeat};

/// What the ractor actor receives. The messages of the [`Actor`] itself wait in its mailbox.
pub(crate) enum RunnerMessage {
    /// The mailbox has a message.
    Wake,
    /// A job ended without a fault.
    JobDone,
    /// It is time for a heartbeat.
    Tick,
    Failed(Fault),
}

pub(crate) struct ActorRunner<A: Actor> {
    pub(crate) address: Address<A::Message>,
    pub(crate) args: A::Args,
    pub(crate) limits: ChildLimits,
    pub(crate) heartbeat: Heartbeat,
}

pub(crate) struct RunnerState<A: Actor> {
    // Declared first so that tasks are aborted before what they work on is dropped.
    context: Context<A>,
    actor: Option<A>,
    /// A message is waiting for a job to end.
    at_capacity: bool,
    _ticker: AbortOnDropHandle<()>,
}

impl<A: Actor> ActorRunner<A> {
    /// Handles the next message, and says whether there was one.
    async fn handle_next_message(&self, state: &mut RunnerState<A>) -> Result<bool, Fault> {
        let Some(actor) = &mut state.actor else { return Ok(false) };
        let Some(message) = state.context.next_message() else { return Ok(false) };
        with_deadline(
            self.limits.message_deadline,
            "handle a message",
            actor.handle(message, &mut state.context),
        )
        .await?;
        Ok(true)
    }
}

impl<A: Actor> ractor::Actor for ActorRunner<A> {
    type Msg = RunnerMessage;
    type State = RunnerState<A>;
    type Arguments = ();

    // This runs inside the supervisor's handler, so the real start is left to `post_start`.
    async fn pre_start(
        &self,
        myself: ActorRef<RunnerMessage>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(RunnerState {
            _ticker: self.heartbeat.spawn_ticker(myself.clone(), || RunnerMessage::Tick),
            context: Context::new(self.address.clone(), myself),
            actor: None,
            at_capacity: false,
        })
    }

    async fn post_start(
        &self,
        myself: ActorRef<RunnerMessage>,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let starting = A::start(self.args.clone(), &mut state.context);
        state.actor =
            Some(self.heartbeat.wait(with_deadline(self.limits.start_deadline, "start", starting)).await?);
        self.address.0.wake_on_next_message(&myself);
        Ok(())
    }

    async fn handle(
        &self,
        myself: ActorRef<RunnerMessage>,
        runner_message: RunnerMessage,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match runner_message {
            RunnerMessage::Failed(fault) => return Err(fault.into()),
            RunnerMessage::Wake if state.context.running_jobs >= self.limits.concurrency => {
                state.at_capacity = true
            }
            RunnerMessage::Tick => self.heartbeat.beat().await,
            RunnerMessage::Wake => {
                self.heartbeat.wait(self.handle_next_message(state)).await?;
                self.address.0.wake_on_next_message(&myself);
            }
            RunnerMessage::JobDone => {
                state.context.running_jobs -= 1;
                if std::mem::take(&mut state.at_capacity) {
                    self.address.0.wake_on_next_message(&myself);
                }
            }
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<RunnerMessage>,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        loop {
            let has_room = state.context.jobs.len() < self.limits.concurrency;
            let took_a_message = has_room && self.handle_next_message(state).await?;
            if !took_a_message && state.context.jobs.join_next().await.is_none() {
                break;
            }
        }
        if let Some(actor) = state.actor.take() {
            actor.stop().await;
        }
        Ok(())
    }
}

async fn with_deadline<T>(
    limit: Duration,
    what: &str,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let to_deadline_fault =
        |_| Fault::crash(CrashCause::Deadline, format!("it did not {what} within {limit:?}"));
    timeout(limit, work).await.map_err(to_deadline_fault)?
}
