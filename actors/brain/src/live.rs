//! The real model and the real gate, on one origin's behalf.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::Task;
use caesar_gate::{Done, GateError, Origin};
use caesar_llm::{Completion, LlmError, Message, Request};
use serde_json::Value;

use crate::session::Backend;
use crate::setup::Setup;
use crate::{Brain, BrainError};

pub(crate) struct LiveBackend<'a> {
    pub(crate) brain: &'a Brain,
    pub(crate) origin: Arc<Origin>,
}

impl LiveBackend<'_> {
    /// An agent's own model wins over `model`.
    pub(crate) async fn setup(
        &self,
        task: Task,
        agent: Option<&Agent>,
        model: Option<String>,
        given: &[Message],
    ) -> Result<Setup, BrainError> {
        let Self { brain, origin } = self;
        let (persona, confined) = tokio::join!(brain.persona(agent, origin), brain.memory.confine(origin));
        confined?;
        Ok(Setup {
            task,
            model: agent.and_then(|agent| agent.model.clone()).or(model),
            system: brain.prompt(origin, persona?, given).await,
            tools: brain.gate.offered(&origin.scope),
            max_iterations: brain.llm.settings().max_iterations,
            window: brain.llm.settings().window(task),
        })
    }
}

impl Backend for LiveBackend<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        self.brain.llm.complete(request).await
    }

    async fn call(&self, tool: &str, input: Value) -> Result<Done, GateError> {
        self.brain.gate.call(&self.origin, tool, input).await
    }
}
