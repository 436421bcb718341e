//! A request to a model and its answer, in no provider's format.

use caesar_config::settings::ModelTask;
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
    pub task: ModelTask,
    /// Replaces the model of the task's route, but not those of the fallbacks.
    pub model: Option<&'a str>,
    pub system: &'a SystemPrompt,
    pub messages: &'a [Message],
    pub tools: &'a [ToolDefinition<'a>],
    /// A JSON Schema that the server is asked to hold the answer to. Not every server can.
    pub answer_schema: Option<&'a Value>,
    /// Receives the reply while it is being written.
    pub sink: Option<TextSink<'a>>,
}

impl<'a> Request<'a> {
    pub fn new(task: ModelTask, system: &'a SystemPrompt, messages: &'a [Message]) -> Self {
        Self { task, model: None, system, messages, tools: &[], answer_schema: None, sink: None }
    }

    pub(crate) fn has_images(&self) -> bool {
        self.messages.iter().any(|message| !message.images.is_empty())
    }
}

/// Why a model stopped writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Complete,
    /// It hit the token limit.
    HitTokenLimit,
    /// The model declined, or the provider's filter stopped it.
    Refused,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Completion {
    pub message: Message,
    pub model: String,
    pub usage: Usage,
    /// Only a complete answer has tool calls. Those of any other have been dropped.
    pub stop_reason: StopReason,
    /// The model that was asked for failed, and a fallback model answered.
    pub is_fallback: bool,
}
