//! Runs an async function as a ractor actor.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::{Fault, Heartbeat};

pub(crate) type TaskFuture = BoxFuture<'static, Result<(), Fault>>;

pub(crate) struct TaskRunner {
    pub(crate) run: Arc<dyn Fn(Heartbeat) -> TaskFuture + Send + Sync>,
    pub(crate) heartbeat: Heartbeat,
}

impl TaskRunner {
    fn handle_exit(
        &self,
        myself: &ActorRef<TaskFuture>,
        result: Result<(), Fault>,
    ) -> Result<(), ActorProcessingErr> {
        result?;
        if !self.heartbeat.is_stop_requested() {
            return Err(Fault::error("it ended without being asked to").into());
        }
        myself.stop(None);
        Ok(())
    }
}

impl Actor for TaskRunner {
    type Msg = TaskFuture;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<TaskFuture>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    /// Runs the task until it is ready. ractor tells the supervisor of the start when this returns.
    async fn post_start(&self, myself: ActorRef<TaskFuture>, (): &mut ()) -> Result<(), ActorProcessingErr> {
        let mut task = (self.run)(self.heartbeat.clone());
        tokio::select! {
            biased;
            result = &mut task => self.handle_exit(&myself, result),
            () = self.heartbeat.until_ready() => {
                myself.cast(task).map_err(|_| Fault::error("it was stopped").into())
            }
        }
    }

    /// Runs the rest of the task.
    async fn handle(
        &self,
        myself: ActorRef<TaskFuture>,
        task: TaskFuture,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        self.handle_exit(&myself, task.await)
    }
}
