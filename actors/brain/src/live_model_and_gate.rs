//! The real model and the real gate, on one origin's behalf.

use std::sync::Arc;

use caesar_config::agents::Agent;
use caesar_config::settings::ModelTask;
use caesar_gate::{CallResult, GateError, Origin};
use caesar_llm::{Completion, LlmError, Message, Request};
use serde_json::Value;

use crate::session::Backend;
use crate::setup::ModelSetup;
use crate::{Brain, BrainError};

pub(crate) struct LiveBackend<'a> {
    pub(crate) brain: &'a Brain,
    pub(crate) origin: Arc<Origin>,
}

impl LiveBackend<'_> {
    /// An agent's own model wins over `model`.
    pub(crate) async fn setup(
        &self,
        task: ModelTask,
        agent: Option<&Agent>,
        model: Option<String>,
        new_messages: &[Message],
    ) -> Result<ModelSetup, BrainError> {
        let Self { brain, origin } = self;
        let (agent_prompt, audience_recorded) =
            tokio::join!(brain.agent_prompt(agent, origin), brain.memory.record_audience(origin));
        audience_recorded?;
        Ok(ModelSetup {
            task,
            model: agent.and_then(|agent| agent.model.clone()).or(model),
            system: brain.build_system_prompt(origin, agent_prompt?, new_messages).await,
            tools: brain.gate.applicable_tools(&origin.policy_context).await,
            answer_schema: None,
            max_iterations: brain.llm.settings().max_iterations,
            context_tokens: brain.llm.settings().context_tokens(task),
        })
    }
}

impl Backend for LiveBackend<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        self.brain.llm.complete(request).await
    }

    async fn call(&self, tool: &str, input: Value) -> Result<CallResult, GateError> {
        self.brain.gate.call(&self.origin, tool, input).await
    }
}
