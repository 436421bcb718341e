//! Ollama's own `POST /api/chat`, the only one of its routes that can set the context size.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Dialect, function, items, object_input};
use crate::draft::{Draft, DraftCall, Ending};
use crate::{Message, Request};

pub(super) struct Ollama;

impl Dialect for Ollama {
    fn default_model(&self, _: &Connection) -> Option<&'static str> {
        None
    }

    fn list_models(&self, connection: &Connection) -> RequestBuilder {
        caesar_net::client().get(connection.base_url.join("api/tags"))
    }

    fn complete(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let body = json!({
            "model": model,
            "messages": encode(request.system.whole(), request.messages),
            "tools": request.tools.iter().map(function).collect::<Value>(),
            "stream": request.sink.is_some(),
            // Or it would silently drop the start of a long prompt, where the safety rules are.
            "truncate": false,
            "options": {"num_ctx": settings.ollama_num_ctx, "num_predict": settings.max_tokens},
        });
        caesar_net::client().post(settings.connection(Provider::Ollama).base_url.join("api/chat")).json(&body)
    }

    fn absorb(&self, event: &Value, draft: &mut Draft) {
        draft.push_text(&event["message"]["content"]);
        for call in items(&event["message"]["tool_calls"]) {
            let mut whole = DraftCall::new(None, &call["id"], &call["function"]["name"]);
            whole.push_arguments(&call["function"]["arguments"]);
            draft.calls.push(whole);
        }
        if event["done"] == true {
            draft.ending =
                Some(if event["done_reason"] == "length" { Ending::CutOff } else { Ending::Complete });
            draft.usage.input_tokens = event["prompt_eval_count"].as_u64().unwrap_or(0);
            draft.usage.output_tokens = event["eval_count"].as_u64().unwrap_or(0);
        }
    }
}

fn encode(system: String, messages: &[Message]) -> Vec<Value> {
    let mut wire = vec![json!({"role": "system", "content": system})];
    let mut calls = [].as_slice();
    for message in messages {
        for result in &message.tool_results {
            let name = calls
                .iter()
                .find(|call: &&crate::ToolUse| call.id == result.tool_use_id)
                .map(|call| &call.name);
            wire.push(json!({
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
            wire.push(json!({
                "role": message.role,
                "content": message.content,
                "tool_calls": calls.collect::<Value>(),
            }));
        }
    }
    wire
}
