//! Ollama's own `POST /api/chat`, the only one of its routes that can set the context size.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Dialect, array_items, function_tool, object_input};
use crate::partial::{PartialCall, PartialCompletion, StopReason};
use crate::{Message, Request};

pub(super) struct Ollama;

impl Dialect for Ollama {
    fn default_model(&self, _: &Connection) -> Option<&'static str> {
        None
    }

    fn list_models_request(&self, connection: &Connection) -> RequestBuilder {
        caesar_net::client().get(connection.base_url.join("api/tags"))
    }

    fn completion_request(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let body = json!({
            "model": model,
            "messages": encode_messages(request.system.full_text(), request.messages),
            "tools": request.tools.iter().map(function_tool).collect::<Value>(),
            "stream": request.sink.is_some(),
            // Otherwise Ollama would silently drop the start of a long prompt, where the safety rules are.
            "truncate": false,
            "options": {"num_ctx": settings.ollama_num_ctx, "num_predict": settings.max_tokens},
        });
        caesar_net::client().post(settings.connection(Provider::Ollama).base_url.join("api/chat")).json(&body)
    }

    fn apply_event(&self, event: &Value, partial: &mut PartialCompletion) {
        partial.push_text(&event["message"]["content"]);
        for call in array_items(&event["message"]["tool_calls"]) {
            let mut whole = PartialCall::new(None, &call["id"], &call["function"]["name"]);
            whole.push_arguments(&call["function"]["arguments"]);
            partial.calls.push(whole);
        }
        if event["done"] == true {
            partial.stop_reason = Some(if event["done_reason"] == "length" {
                StopReason::CutOff
            } else {
                StopReason::Complete
            });
            partial.usage.input_tokens = event["prompt_eval_count"].as_u64().unwrap_or(0);
            partial.usage.output_tokens = event["eval_count"].as_u64().unwrap_or(0);
        }
    }
}

fn encode_messages(system: String, messages: &[Message]) -> Vec<Value> {
    let mut encoded_messages = vec![json!({"role": "system", "content": system})];
    let mut calls = [].as_slice();
    for message in messages {
        for result in &message.tool_results {
            let name = calls
                .iter()
                .find(|call: &&crate::ToolUse| call.id == result.tool_use_id)
                .map(|call| &call.name);
            encoded_messages.push(json!({
                "role": "tool",
                "tool_name": name,
                "tool_call_id": result.tool_use_id,
                "content": result.content,
            }));
        }
        calls = &message.tool_uses;
        if !message.content.is_empty() || !calls.is_empty() {
            let calls = calls.iter().map(|call| {
                json!({
                    "id": call.id,
                    "function": {"name": call.name, "arguments": object_input(call)},
                })
            });
            encoded_messages.push(json!({
                "role": message.role,
                "content": message.content,
                "tool_calls": calls.collect::<Value>(),
                "images": message.images.iter().map(|image| &*image.base64).collect::<Value>(),
            }));
        }
    }
    encoded_messages
}
