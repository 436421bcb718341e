//! Conversations, in no provider's format.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Message {
    pub role: Role,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub content: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub tool_uses: Vec<ToolUse>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub tool_results: Vec<ToolResult>,
    /// They go to the model, and are never stored.
    #[serde(skip)]
    pub images: Vec<Image>,
    /// It is stored with the conversation, and never shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(ignore)]
    pub reasoning: Option<Box<Reasoning>>,
}

/// What a model thought before it wrote a message, in its provider's format. Servers want it back unchanged.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Reasoning {
    /// The model that it came from, as `provider:model`. No other model can read it.
    pub model: String,
    /// Items that come before the message, such as Anthropic's thinking blocks.
    pub blocks: Vec<Value>,
    /// Fields of the message, such as DeepSeek's `reasoning_content`.
    pub fields: Map<String, Value>,
    /// Gemini's `extra_content`, by the id of its tool call.
    pub call_signatures: BTreeMap<String, Value>,
}

impl Reasoning {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty() && self.fields.is_empty() && self.call_signatures.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    /// Such as `image/jpeg`.
    pub media_type: String,
    pub base64: std::sync::Arc<str>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            tool_uses: Vec::new(),
            tool_results: Vec::new(),
            images: Vec::new(),
            reasoning: None,
        }
    }

    /// The message that carries tool results back to the model.
    pub fn results(tool_results: Vec<ToolResult>) -> Self {
        Self { tool_results, ..Self::new(Role::User, "") }
    }
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    /// An object, unless the model wrote something that could not be mended.
    #[serde(default)]
    pub input: Value,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ToolResult {
    pub tool_use_id: String,
    pub content: String,
    #[serde(default)]
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}
