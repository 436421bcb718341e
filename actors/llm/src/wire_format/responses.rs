//! OpenAI's `POST /responses`. Nothing is stored at OpenAI, so reasoning travels encrypted.

use serde_json::{Value, json};

use super::{WireFormat, arguments_as_object, array_items, data_url, openai_effort};
use crate::completion_builder::{CompletionBuilder, ToolCallBuilder};
use crate::provider_attempt::RequestAttempt;
use crate::request_workaround::Workaround;
use crate::tool_schema::{WireTool, wire_name};
use crate::{Message, Role, StopReason};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub(crate) struct Responses;

impl WireFormat for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn request_body(&self, attempt: &RequestAttempt<'_>) -> Value {
        let mut body = json!({
            "instructions": attempt.request.system.full_text(),
            "max_output_tokens": attempt.max_tokens().max(MIN_OUTPUT_TOKENS),
            "store": false,
        });
        let mut input = Vec::new();
        attempt.request.messages.iter().for_each(|message| encode_message(attempt, message, &mut input));
        body["input"] = input.into();
        if !attempt.request.tools.is_empty() {
            body["tools"] = attempt.tools().map(encode_tool).collect();
        }
        if let Some(level) = attempt.thinking() {
            body["reasoning"] = json!({"effort": openai_effort(level)});
        }
        if !attempt.has_workaround(Workaround::NoThinkingSetting) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(schema) = attempt.answer_schema() {
            body["text"] = json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
        body
    }

    fn apply_event(&self, event: &Value, partial: &mut CompletionBuilder) {
        match event["type"].as_str() {
            Some("response.output_text.delta") => partial.push_text(&event["delta"]),
            Some("response.refusal.delta") => partial.push_refusal(&event["delta"]),
            Some("response.output_item.done") => add_item(&event["item"], partial),
            Some("response.completed" | "response.incomplete" | "response.failed") => {
                finish(&event["response"], partial)
            }
            Some("error") => partial.failure = event["message"].as_str().map(Into::into),
            None if event["output"].is_array() => {
                for item in array_items(&event["output"]) {
                    add_item(item, partial);
                    // Reasoning items have content too.
                    for part in array_items(&item["content"]).iter().filter(|_| item["type"] == "message") {
                        partial.push_text(&part["text"]);
                        partial.push_refusal(&part["refusal"]);
                    }
                }
                finish(event, partial);
            }
            _ => {}
        }
    }
}

/// Takes all of a finished item but its text.
fn add_item(item: &Value, partial: &mut CompletionBuilder) {
    match item["type"].as_str() {
        Some("function_call") => {
            let call = partial.calls.push_mut(ToolCallBuilder::new(None, &item["call_id"], &item["name"]));
            call.push_arguments(&item["arguments"]);
        }
        Some("reasoning") => {
            partial.has_reasoning = true;
            if item["encrypted_content"].is_string() {
                partial.reasoning.blocks.push(item.clone());
            }
        }
        Some("message") if item["phase"].is_string() => {
            partial.reasoning.fields.insert("phase".into(), item["phase"].clone());
        }
        _ => {}
    }
}

fn finish(response: &Value, partial: &mut CompletionBuilder) {
    partial.usage.input_tokens = response["usage"]["input_tokens"].as_u64().unwrap_or(0);
    partial.usage.output_tokens = response["usage"]["output_tokens"].as_u64().unwrap_or(0);
    match response["status"].as_str() {
        Some("completed") => partial.set_stop_reason(StopReason::Complete),
        Some("incomplete") if response["incomplete_details"]["reason"] == "content_filter" => {
            partial.set_stop_reason(StopReason::Refused)
        }
        Some("incomplete") => partial.set_stop_reason(StopReason::HitTokenLimit),
        _ => partial.failure = Some(response["error"]["message"].as_str().unwrap_or("it failed").into()),
    }
}

fn encode_tool(tool: WireTool<'_>) -> Value {
    // A strict tool, which is the default, cannot have optional inputs.
    let mut encoded =
        json!({"type": "function", "name": tool.name, "description": tool.description, "strict": false});
    encoded["parameters"] = tool.schema;
    encoded
}

fn encode_message(attempt: &RequestAttempt<'_>, message: &Message, input: &mut Vec<Value>) {
    input.extend(message.tool_results.iter().map(|result| {
        json!({"type": "function_call_output", "call_id": result.tool_use_id, "output": result.content})
    }));
    if message.content.is_empty() && message.images.is_empty() && message.tool_uses.is_empty() {
        return;
    }
    let reasoning = attempt.reasoning_to_send_back(message);
    input.extend(reasoning.iter().flat_map(|reasoning| reasoning.blocks.iter().cloned()));
    let mut encoded = json!({"type": "message", "role": message.role, "content": message.content});
    if let Some(phase) = reasoning.and_then(|reasoning| reasoning.fields.get("phase")) {
        encoded["phase"] = phase.clone();
    }
    if message.role == Role::User && !message.images.is_empty() {
        let images = message.images.iter();
        let images = images
            .map(|image| json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"}));
        encoded["content"] =
            [json!({"type": "input_text", "text": message.content})].into_iter().chain(images).collect();
    }
    if encoded["content"] != "" {
        input.push(encoded);
    }
    input.extend(message.tool_uses.iter().map(|call| {
        let (name, arguments) = (wire_name(&call.name), arguments_as_object(call).to_string());
        json!({"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments})
    }));
}
