//! Conversations, in no provider's dialect.

use std::ops::AddAssign;

use caesar_config::settings::Task;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub content: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub tool_uses: Vec<ToolUse>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub tool_results: Vec<ToolResult>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), tool_uses: Vec::new(), tool_results: Vec::new() }
    }

    /// Whether the next thing that a person says may be only an answer to it.
    pub fn is_a_question(&self) -> bool {
        self.role == Role::Assistant && self.content.trim_end().ends_with('?')
    }

    pub fn results(tool_results: Vec<ToolResult>) -> Self {
        Self { tool_results, ..Self::new(Role::User, "") }
    }
}

fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub name: String,
    /// An object, unless the model wrote something that could not be mended.
    #[serde(default)]
    pub input: Value,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub tool_use_id: String,
    pub content: String,
    #[serde(default)]
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct ToolDefinition<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub input_schema: &'a Value,
}

/// In two parts, so that what changes from turn to turn does not spoil a provider's prompt cache.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SystemPrompt {
    pub stable: String,
    pub volatile: String,
}

impl SystemPrompt {
    pub fn whole(&self) -> String {
        format!("{}\n\n{}", self.stable, self.volatile).trim().to_owned()
    }
}

/// Receives the reply piece by piece.
pub type TextSink<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub task: Task,
    /// Replaces the model of the task's route, but not those of the fallbacks.
    pub model: Option<&'a str>,
    pub system: &'a SystemPrompt,
    pub messages: &'a [Message],
    pub tools: &'a [ToolDefinition<'a>],
    /// With a sink, the answer is streamed.
    pub sink: Option<TextSink<'a>>,
}

impl<'a> Request<'a> {
    pub fn new(task: Task, system: &'a SystemPrompt, messages: &'a [Message]) -> Self {
        Self { task, model: None, system, messages, tools: &[], sink: None }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    pub message: Message,
    pub model: String,
    pub usage: Usage,
    /// It hit the token limit. Its tool calls, which may be incomplete, have been dropped.
    pub cut_off: bool,
    /// The model that was asked for failed, and this one stood in.
    pub is_fallback: bool,
}
