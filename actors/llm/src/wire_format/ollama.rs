//! Ollama's own `POST /api/chat`, the only one of its routes that can set the context size.

use caesar_config::settings::Thinking;
use serde_json::{Value, json};

use super::{WireFormat, arguments_as_object, array_items, function_tool};
use crate::completion_builder::{CompletionBuilder, ToolCallBuilder};
use crate::provider_attempt::RequestAttempt;
use crate::request_workaround::Workaround;
use crate::tool_schema::wire_name;
use crate::{StopReason, ToolUse};

pub(crate) struct Ollama;

impl WireFormat for Ollama {
    fn path(&self) -> &'static str {
        "api/chat"
    }

    fn request_body(&self, attempt: &RequestAttempt<'_>) -> Value {
        let mut body = json!({
            // Otherwise Ollama would silently drop the start of a long prompt, where the safety rules are.
            "truncate": false,
            "options": {"num_ctx": attempt.settings.ollama_num_ctx, "num_predict": attempt.max_tokens()},
        });
        body["messages"] = encode_messages(attempt).into();
        body["tools"] = attempt.tools().map(function_tool).collect();
        match attempt.thinking() {
            None => {}
            Some(Thinking::Off) => body["think"] = false.into(),
            Some(_) if attempt.has_workaround(Workaround::NoThinkingLevels) => body["think"] = true.into(),
            Some(level) => body["think"] = level.name().into(),
        }
        if let Some(schema) = attempt.answer_schema() {
            body["format"] = schema.clone();
        }
        body
    }

    fn apply_event(&self, event: &Value, partial: &mut CompletionBuilder) {
        partial.push_text(&event["message"]["content"]);
        partial.push_reasoning("thinking", &event["message"]["thinking"]);
        for call in array_items(&event["message"]["tool_calls"]) {
            let partial_call =
                partial.calls.push_mut(ToolCallBuilder::new(None, &call["id"], &call["function"]["name"]));
            partial_call.push_arguments(&call["function"]["arguments"]);
        }
        if event["done"] == true {
            partial.set_stop_reason(if event["done_reason"] == "length" {
                StopReason::HitTokenLimit
            } else {
                StopReason::Complete
            });
            partial.usage.input_tokens = event["prompt_eval_count"].as_u64().unwrap_or(0);
            partial.usage.output_tokens = event["eval_count"].as_u64().unwrap_or(0);
        }
    }
}

fn encode_messages(attempt: &RequestAttempt<'_>) -> Vec<Value> {
    let mut encoded_messages = vec![json!({"role": "system", "content": attempt.request.system.full_text()})];
    let mut calls: &[ToolUse] = &[];
    for message in attempt.request.messages {
        for result in &message.tool_results {
            let name =
                calls.iter().find(|call| call.id == result.tool_use_id).map(|call| wire_name(&call.name));
            encoded_messages.push(json!({
                "role": "tool",
                "tool_name": name,
                "tool_call_id": result.tool_use_id,
                "content": result.content,
            }));
        }
        calls = &message.tool_uses;
        if message.content.is_empty() && message.images.is_empty() && calls.is_empty() {
            continue;
        }
        let calls = calls.iter().map(|call| {
            json!({"id": call.id, "function": {"name": wire_name(&call.name), "arguments": arguments_as_object(call)}})
        });
        let mut encoded = json!({
            "role": message.role,
            "content": message.content,
            "tool_calls": calls.collect::<Value>(),
            "images": message.images.iter().map(|image| &*image.base64).collect::<Value>(),
        });
        for (name, value) in
            attempt.reasoning_to_send_back(message).iter().flat_map(|reasoning| &reasoning.fields)
        {
            encoded[name] = value.clone();
        }
        encoded_messages.push(encoded);
    }
    encoded_messages
}
