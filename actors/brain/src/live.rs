//! The real model and the real gate, on one origin's behalf.

use std::sync::Arc;

use caesar_config::settings::Task;
use caesar_gate::{Done, GateError, Origin};
use caesar_llm::{Completion, LlmError, Message, Request};
use serde_json::Value;

use crate::Brain;
use crate::session::World;
use crate::setup::Setup;

pub(crate) struct Live<'a> {
    pub(crate) brain: &'a Brain,
    pub(crate) origin: Arc<Origin>,
}

impl Live<'_> {
    pub(crate) async fn setup(&self, task: Task, model: Option<String>, given: &[Message]) -> Setup {
        let Self { brain, origin } = self;
        Setup {
            task,
            model,
            system: brain.prompt(origin, given).await,
            tools: brain.gate.offered(origin),
            max_iterations: brain.llm.settings().max_iterations,
            window: brain.llm.settings().window(task),
        }
    }
}

impl World for Live<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        self.brain.llm.complete(request).await
    }

    async fn call(&self, tool: &str, input: Value) -> Result<Done, GateError> {
        self.brain.gate.call(&self.origin, tool, input).await
    }
}
