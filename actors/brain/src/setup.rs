//! All that a model is given besides the conversation, and how that is kept for a replay.

use std::sync::Arc;

use caesar_config::settings::ModelTask;
use caesar_gate::{Effect, Origin, ToolSpec};
use caesar_llm::{SystemPrompt, ToolDefinition};
use caesar_store::{Reader, Store, StoreError};
use caesar_types::event::StoredSetup;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that a model is given besides the conversation: its prompt, its tools and its limits.
pub(crate) struct ModelSetup {
    /// The kind of model request, such as a chat. It selects the default model and labels the token use.
    pub(crate) task: ModelTask,
    /// Overrides the task's default model.
    pub(crate) model: Option<String>,
    pub(crate) system: SystemPrompt,
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    pub(crate) max_iterations: u32,
    /// The size of the model's context window.
    pub(crate) context_tokens: u32,
    /// A JSON Schema that the reply must fit.
    pub(crate) answer_schema: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct StoredTool<Text, Schema> {
    name: Text,
    description: Text,
    input_schema: Schema,
    /// Whether the tool is read-only.
    #[serde(rename = "reads")]
    is_read_only: bool,
}

impl ModelSetup {
    pub(crate) fn tool_definitions(&self) -> Vec<ToolDefinition<'_>> {
        let specs = self.tools.iter();
        specs
            .map(|spec| ToolDefinition {
                name: &spec.name,
                description: &spec.description,
                input_schema: spec.input_schema.json(),
            })
            .collect()
    }

    pub(crate) fn is_read_only(&self, tool: &str) -> bool {
        self.tools.iter().any(|spec| spec.name == tool && spec.effect == Effect::Reads)
    }

    pub(crate) fn tools_json(&self) -> String {
        let tools = self.tools.iter().map(|spec| StoredTool {
            name: &spec.name,
            description: &spec.description,
            input_schema: spec.input_schema.json(),
            is_read_only: spec.effect == Effect::Reads,
        });
        serde_json::to_string(&tools.collect::<Vec<_>>()).unwrap_or_default()
    }

    /// Stores its long texts, and gives the `setup` field of the decision's final row.
    pub(crate) fn store(&self, store: &Store, origin: &Origin) -> StoredSetup {
        StoredSetup {
            prompt_hash: store.store_prompt(&self.system.stable),
            tools_hash: store.store_prompt(&self.tools_json()),
            // The part of the system prompt that changes each turn is stored in the row itself.
            volatile_prompt: self.system.volatile.clone(),
            max_iterations: self.max_iterations,
            initiator: origin.policy_context.initiator.clone(),
            limits: origin.policy_context.limits.clone(),
            audience: origin.audience(),
        }
    }
}

/// A decision's system prompt. `None` if retention has removed it.
pub(crate) async fn stored_prompt_parts(
    reader: &Reader,
    setup: &StoredSetup,
) -> Result<Option<SystemPrompt>, StoreError> {
    Ok(reader
        .prompt(&setup.prompt_hash)
        .await?
        .map(|stable| SystemPrompt { stable, volatile: setup.volatile_prompt.clone() }))
}

pub(crate) async fn stored_tools(
    reader: &Reader,
    setup: &StoredSetup,
) -> Result<Option<Vec<Arc<ToolSpec>>>, StoreError> {
    let spec = |tool: StoredTool<String, Value>| {
        let effect = if tool.is_read_only { Effect::Reads } else { Effect::Acts };
        Arc::new(ToolSpec::new(&tool.name, effect, &tool.description, tool.input_schema))
    };
    let tools =
        reader.prompt(&setup.tools_hash).await?.and_then(|json| serde_json::from_str::<Vec<_>>(&json).ok());
    Ok(tools.map(|tools| tools.into_iter().map(spec).collect()))
}

/// The whole system prompt of a decision.
pub async fn stored_system_prompt(
    reader: &Reader,
    setup: &StoredSetup,
) -> Result<Option<String>, StoreError> {
    Ok(stored_prompt_parts(reader, setup).await?.map(|system| system.full_text()))
}
