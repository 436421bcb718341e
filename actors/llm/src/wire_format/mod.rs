//! The providers' wire formats. Each turns a request into JSON, and JSON into part of an answer.

mod anthropic;
mod chat_completions;
mod ollama;
mod responses;

use caesar_config::settings::Thinking;
use caesar_types::Image;
use serde_json::{Value, json};

pub(crate) use self::anthropic::Anthropic;
pub(crate) use self::chat_completions::ChatCompletions;
pub(crate) use self::ollama::Ollama;
pub(crate) use self::responses::Responses;
use crate::ToolUse;
use crate::completion_builder::CompletionBuilder;
use crate::provider_attempt::RequestAttempt;
use crate::tool_schema::WireTool;

/// Filler for a server that requires the roles to alternate.
const PLACEHOLDER_TEXT: &str = "…";

pub(crate) trait WireFormat: Sync {
    /// Where requests go, under the provider's address.
    fn path(&self) -> &'static str;
    /// The request, but for its `model` and `stream`.
    fn request_body(&self, attempt: &RequestAttempt<'_>) -> Value;
    /// Takes one event of a stream, or a whole answer.
    fn apply_event(&self, event: &Value, partial: &mut CompletionBuilder);
}

fn function_tool(tool: WireTool<'_>) -> Value {
    let mut encoded =
        json!({"type": "function", "function": {"name": tool.name, "description": tool.description}});
    encoded["function"]["parameters"] = tool.schema;
    encoded
}

/// Servers refuse a history whose arguments are not an object, even if their own model wrote it.
fn arguments_as_object(call: &ToolUse) -> Value {
    if call.input.is_object() { call.input.clone() } else { json!({}) }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

fn openai_effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.name() }
}

pub(crate) fn array_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
