//! A request to a model and its answer, in no provider's format.

use caesar_config::settings::Task;
use caesar_types::{Message, Usage};
use serde_json::Value;

#[derive(Debug, Clone, Copy)]
pub struct ToolDefinition<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub input_schema: &'a Value,
}

/// A system prompt in two parts, so that the part that changes does not spoil a provider's prompt cache.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SystemPrompt {
    /// The start, which is the same in every turn.
    pub stable: String,
    /// The rest, such as the time.
    pub volatile: String,
}

impl SystemPrompt {
    /// Both parts as one text.
    pub fn full_text(&self) -> String {
        format!("{}\n\n{}", self.stable, self.volatile).trim().to_owned()
    }
}

/// Receives the reply piece by piece.
pub type TextSink<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// What the request is for, which selects the provider and the model.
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

#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    pub message: Message,
    pub model: String,
    pub usage: Usage,
    /// It hit the token limit. Its tool calls, which may be incomplete, have been dropped.
    pub cut_off: bool,
    /// The model that was asked for failed, and a fallback model answered.
    pub is_fallback: bool,
}
