//! The actor that a worker runs in, and the tool that leads to it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_gate::{Failure, Permit, Tool, ToolError};
use caesar_supervisors::{Actor, Address, Child, Context, Fault, Reply};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MAILBOX: usize = 1024;
/// Beyond any worker's own timeout, so that the worker is the one to explain a delay.
const CALL_DEADLINE: Duration = Duration::from_secs(120);

/// Serves calls side by side. A panic restarts it, and fails only the calls that it held.
#[async_trait]
pub trait Worker: Send + Sync + 'static {
    async fn work(&self, input: Value) -> Result<Value, ToolError>;

    /// Tries the service behind the worker without changing anything. `None` if there is none.
    async fn probe(&self) -> Option<Result<String, ToolError>> {
        None
    }
}

pub(crate) fn parse<T: DeserializeOwned>(input: Value) -> Result<T, ToolError> {
    serde_json::from_value(input).map_err(|error| Failure::Invalid.because(error))
}

pub(crate) struct Call {
    input: Value,
    reply: Reply<Result<Value, ToolError>>,
}

/// Makes each incarnation's worker, or names the setting that it lacks.
pub(crate) type Factory = Arc<dyn Fn() -> Result<Arc<dyn Worker>, String> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct WorkerHandle(Address<Call>);

impl WorkerHandle {
    pub(crate) fn new(worker_id: &str, factory: Factory) -> (Self, Child) {
        let address = Address::new(&format!("legion.{worker_id}"), MAILBOX);
        let child = Child::actor::<Host>(&address, factory);
        (Self(address), child)
    }
}

#[async_trait]
impl Tool for WorkerHandle {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        self.0.call(|reply| Call { input: permit.input().clone(), reply }, CALL_DEADLINE).await?
    }
}

struct Host(Arc<dyn Worker>);

impl Actor for Host {
    type Args = Factory;
    type Message = Call;

    async fn start(factory: Factory, _: &mut Context<Self>) -> Result<Self, Fault> {
        factory().map(Self).map_err(Fault::parked)
    }

    async fn handle(
        &mut self,
        Call { input, reply }: Call,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let worker = self.0.clone();
        context.serve(async move {
            let _ = reply.send(worker.work(input).await);
            Ok(())
        });
        Ok(())
    }
}
