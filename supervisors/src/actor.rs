//! What a supervised actor implements, and what it is given.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use ractor::ActorRef;
use tokio::task::JoinSet;

use crate::runner::RunnerMessage;
use crate::{Address, Fault};

pub trait Actor: Sized + Send + 'static {
    /// What every instance starts from. Whatever must survive a crash is shared through here.
    type Args: Clone + Send + Sync + 'static;
    /// [`Infallible`](std::convert::Infallible) for an actor that only owns tasks.
    type Message: Send + 'static;

    /// Creates an instance, within the start deadline. Only the actor's own callers wait for it.
    fn start(
        args: Self::Args,
        context: &mut Context<Self>,
    ) -> impl Future<Output = Result<Self, Fault>> + Send;

    /// Handles one message while the others wait, so slow work belongs in [`Context::spawn_job`].
    fn handle(
        &mut self,
        message: Self::Message,
        context: &mut Context<Self>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    /// Runs on an orderly stop, once the mailbox is empty and every job has ended.
    /// A crash skips it: clean up in `Drop`.
    fn stop(self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// One instance's tasks. They end with it, and a task that fails or panics takes it down.
pub struct Context<A: Actor> {
    pub(crate) address: Address<A::Message>,
    pub(crate) myself: ActorRef<RunnerMessage>,
    pub(crate) jobs: JoinSet<()>,
    /// The jobs whose `JobDone` has not been handled. `jobs.len()` also counts those that have ended and are unjoined.
    pub(crate) running_jobs: usize,
    /// The tasks from [`Self::spawn`]. `jobs` holds those from [`Self::spawn_job`].
    background_tasks: JoinSet<()>,
}

impl<A: Actor> Context<A> {
    pub(crate) fn new(address: Address<A::Message>, myself: ActorRef<RunnerMessage>) -> Self {
        Self { address, myself, jobs: JoinSet::new(), running_jobs: 0, background_tasks: JoinSet::new() }
    }

    pub fn address(&self) -> &Address<A::Message> {
        &self.address
    }

    /// Takes the next queued message now, so that a handler can process a batch.
    pub fn next_message(&mut self) -> Option<A::Message> {
        self.address.0.pop()
    }

    /// Runs a task for as long as this instance lives.
    pub fn spawn(&mut self, task: impl Future<Output = Result<(), Fault>> + Send + 'static) {
        spawn_owned(&mut self.background_tasks, self.myself.clone(), task, None);
    }

    /// Runs a job beside the handler. An orderly stop waits for it, and no message is taken while
    /// [`concurrency`](crate::Child::concurrency) jobs are running.
    pub fn spawn_job(&mut self, job: impl Future<Output = Result<(), Fault>> + Send + 'static) {
        self.running_jobs += 1;
        spawn_owned(&mut self.jobs, self.myself.clone(), job, Some(RunnerMessage::JobDone));
    }
}

fn spawn_owned(
    tasks: &mut JoinSet<()>,
    owner: ActorRef<RunnerMessage>,
    task: impl Future<Output = Result<(), Fault>> + Send + 'static,
    on_success: Option<RunnerMessage>,
) {
    while tasks.try_join_next().is_some() {}
    tasks.spawn(async move {
        let runner_message = match AssertUnwindSafe(task).catch_unwind().await {
            Ok(Ok(())) => on_success,
            Ok(Err(fault)) => Some(RunnerMessage::Failed(fault)),
            Err(panic) => Some(RunnerMessage::Failed(Fault::from_panic(&*panic))),
        };
        if let Some(runner_message) = runner_message {
            let _ = owner.cast(runner_message);
        }
    });
}
