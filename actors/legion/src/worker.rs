//! What a built-in worker implements, and the actor that it runs in.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_gate::{Failure, Origin, ToolError};
use caesar_supervisors::{Actor, Context, Fault};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::roster::Call;

/// Serves calls side by side. A panic restarts it, and fails only the calls that it held.
#[async_trait]
pub trait Worker: Send + Sync + 'static {
    async fn work(&self, input: Value) -> Result<Value, ToolError>;

    /// For a worker whose answer depends on who asks.
    async fn work_for(&self, input: Value, _: Option<&Origin>) -> Result<Value, ToolError> {
        self.work(input).await
    }

    /// Tries the service behind the worker without changing anything. `None` if there is none.
    async fn probe(&self) -> Option<Result<String, ToolError>> {
        None
    }
}

pub(crate) fn parse<T: DeserializeOwned>(input: Value) -> Result<T, ToolError> {
    serde_json::from_value(input).map_err(|error| Failure::Invalid.because(error))
}

/// Makes each incarnation's worker, or names the setting that it lacks.
pub(crate) type Factory = Arc<dyn Fn() -> Result<Arc<dyn Worker>, String> + Send + Sync>;

pub(crate) struct BuiltinActor(Arc<dyn Worker>);

impl Actor for BuiltinActor {
    type Args = Factory;
    type Message = Call;

    async fn start(factory: Factory, _: &mut Context<Self>) -> Result<Self, Fault> {
        factory().map(Self).map_err(Fault::parked)
    }

    async fn handle(
        &mut self,
        Call { input, origin, reply, .. }: Call,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let worker = self.0.clone();
        context.serve(async move {
            let _ = reply.send(worker.work_for(input, origin.as_deref()).await);
            Ok(())
        });
        Ok(())
    }
}
