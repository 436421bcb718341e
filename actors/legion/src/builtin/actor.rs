//! The actor that a built-in tool runs in. A panic restarts it, and fails only the calls that it held.

use std::sync::Arc;

use caesar_gate::{Tool, ToolErrorKind};
use caesar_supervisors::{Actor, Context, Fault};

use crate::local_workers::{WorkerCall, WorkerRequest};

/// Makes the tool at each start, or names the setting that it lacks.
pub(crate) type ToolFactory = Arc<dyn Fn() -> Result<Arc<dyn Tool>, String> + Send + Sync>;

pub(crate) struct BuiltinActor(Arc<dyn Tool>);

impl Actor for BuiltinActor {
    type Args = ToolFactory;
    type Message = WorkerCall;

    async fn start(factory: ToolFactory, _: &mut Context<Self>) -> Result<Self, Fault> {
        factory().map(Self).map_err(Fault::parked)
    }

    async fn handle(
        &mut self,
        WorkerCall { request, reply }: WorkerCall,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let tool = self.0.clone();
        context.spawn_job(async move {
            let result = match request {
                WorkerRequest::Tool { permit, .. } => tool.call(permit).await,
                WorkerRequest::Hook(_) => {
                    Err(ToolErrorKind::NotFound.because("a built-in worker has no hooks"))
                }
            };
            let _ = reply.send(result);
            Ok(())
        });
        Ok(())
    }
}
