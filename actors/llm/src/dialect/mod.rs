//! The providers' wire formats. Each turns a request into JSON, and JSON into part of an answer.

mod anthropic;
mod ollama;
mod openai;

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::partial::PartialCompletion;
use crate::{Request, ToolDefinition, ToolUse};

pub(crate) trait Dialect: Sync {
    /// `None` when the server must be asked which models it has.
    fn default_model(&self, connection: &Connection) -> Option<&'static str>;
    fn list_models_request(&self, connection: &Connection) -> RequestBuilder;
    fn completion_request(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder;
    /// Takes one event of a stream, or a whole answer.
    fn apply_event(&self, event: &Value, partial: &mut PartialCompletion);
}

pub(crate) fn of(provider: Provider) -> &'static dyn Dialect {
    match provider {
        Provider::Anthropic => &anthropic::Anthropic,
        Provider::OpenAi => &openai::OpenAi,
        Provider::Ollama => &ollama::Ollama,
    }
}

fn function_tool(tool: &ToolDefinition<'_>) -> Value {
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.input_schema},
    })
}

/// Servers refuse a history whose arguments are not an object, even if their own model wrote it.
fn object_input(call: &ToolUse) -> Value {
    if call.input.is_object() { call.input.clone() } else { json!({}) }
}

fn array_items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
