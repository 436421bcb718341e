//! All that a model is given besides the conversation, and how that is kept for a replay.

use std::sync::Arc;

use caesar_config::settings::Task;
use caesar_gate::{Effect, Limits, Origin, ToolSpec};
use caesar_llm::{SystemPrompt, ToolDefinition};
use caesar_store::{Reader, Store, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) struct Setup {
    pub(crate) task: Task,
    pub(crate) model: Option<String>,
    pub(crate) system: SystemPrompt,
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    pub(crate) max_iterations: u32,
    /// In tokens.
    pub(crate) window: u32,
}

/// The `setup` field of a decision's final row.
#[derive(Serialize, Deserialize)]
pub(crate) struct Kept {
    /// A hash, as is `tools`.
    prompt: String,
    tools: String,
    /// The part of the prompt that changes with each turn.
    addendum: String,
    pub(crate) max_iterations: u32,
    /// What a call that was never made would have been judged on.
    pub(crate) trigger: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) audience: String,
}

#[derive(Serialize, Deserialize)]
struct KeptTool<Text, Schema> {
    name: Text,
    description: Text,
    input_schema: Schema,
    reads: bool,
}

impl Setup {
    pub(crate) fn definitions(&self) -> Vec<ToolDefinition<'_>> {
        let specs = self.tools.iter();
        specs
            .map(|spec| ToolDefinition {
                name: &spec.name,
                description: &spec.description,
                input_schema: spec.input.json(),
            })
            .collect()
    }

    pub(crate) fn only_reads(&self, tool: &str) -> bool {
        self.tools.iter().any(|spec| spec.name == tool && spec.effect == Effect::Reads)
    }

    pub(crate) fn tools_json(&self) -> String {
        let tools = self.tools.iter().map(|spec| KeptTool {
            name: &spec.name,
            description: &spec.description,
            input_schema: spec.input.json(),
            reads: spec.effect == Effect::Reads,
        });
        serde_json::to_string(&tools.collect::<Vec<_>>()).unwrap_or_default()
    }

    pub(crate) fn keep(&self, store: &Store, origin: &Origin) -> Value {
        json!(Kept {
            prompt: store.keep_prompt(&self.system.stable),
            tools: store.keep_prompt(&self.tools_json()),
            addendum: self.system.volatile.clone(),
            max_iterations: self.max_iterations,
            trigger: origin.trigger.clone(),
            limits: origin.limits.clone(),
            audience: origin.audience().0,
        })
    }
}

impl Kept {
    pub(crate) async fn system(&self, reader: &Reader) -> Result<Option<SystemPrompt>, StoreError> {
        Ok(reader
            .prompt(&self.prompt)
            .await?
            .map(|stable| SystemPrompt { stable, volatile: self.addendum.clone() }))
    }

    pub(crate) async fn tools(&self, reader: &Reader) -> Result<Option<Vec<Arc<ToolSpec>>>, StoreError> {
        let spec = |tool: KeptTool<String, Value>| {
            let effect = if tool.reads { Effect::Reads } else { Effect::Acts };
            Arc::new(ToolSpec::new(&tool.name, effect, &tool.description, tool.input_schema))
        };
        let tools =
            reader.prompt(&self.tools).await?.and_then(|json| serde_json::from_str::<Vec<_>>(&json).ok());
        Ok(tools.map(|tools| tools.into_iter().map(spec).collect()))
    }
}

/// The whole system prompt of a decision, given the payload of its final row.
pub async fn prompt_of(reader: &Reader, payload: &Value) -> Result<Option<String>, StoreError> {
    let Ok(kept) = Kept::deserialize(&payload["setup"]) else { return Ok(None) };
    Ok(kept.system(reader).await?.map(|system| system.whole()))
}
