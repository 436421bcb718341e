//! Anthropic's `POST /v1/messages`.

use caesar_config::settings::Thinking;
use serde_json::{Value, json};

use super::{PLACEHOLDER_TEXT, WireFormat, arguments_as_object, array_items};
use crate::completion_builder::{CompletionBuilder, ToolCallBuilder, append_text};
use crate::provider_attempt::RequestAttempt;
use crate::request_workaround::Workaround;
use crate::tool_schema::{WireTool, wire_name};
use crate::{Message, Role, StopReason};

pub(crate) struct Anthropic;

impl WireFormat for Anthropic {
    fn path(&self) -> &'static str {
        "v1/messages"
    }

    fn request_body(&self, attempt: &RequestAttempt<'_>) -> Value {
        let request = &attempt.request;
        let mut system: Vec<_> = text_block(&request.system.stable).into_iter().collect();
        set_cache_breakpoint(system.last_mut());
        system.extend(text_block(&request.system.volatile));
        let mut body = json!({"max_tokens": attempt.max_tokens(), "system": system});
        body["messages"] = encode_messages(attempt).into();
        if !request.tools.is_empty() {
            body["tools"] = attempt.tools().map(encode_tool).collect();
        }
        match attempt.thinking() {
            None => {}
            Some(Thinking::Off) => body["thinking"] = json!({"type": "disabled"}),
            Some(level) if !attempt.has_workaround(Workaround::NoThinkingLevels) => {
                body["thinking"] = json!({"type": "adaptive"});
                body["output_config"]["effort"] = level.name().into();
            }
            // With a budget, a turn that another model began cannot go on with thinking.
            Some(_) if turn_began_without_thinking(attempt) => {}
            Some(_) => {
                body["thinking"] = json!({"type": "enabled", "budget_tokens": attempt.thinking_tokens()})
            }
        }
        if let Some(schema) = attempt.answer_schema() {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        body
    }

    fn apply_event(&self, event: &Value, partial: &mut CompletionBuilder) {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match event["type"].as_str() {
            Some("message") => {
                array_items(&event["content"]).iter().for_each(|block| begin_block(block, None, partial));
                record_stop_reason(&event["stop_reason"], &event["usage"], partial);
            }
            Some("message_start") => record_usage(&event["message"]["usage"], partial),
            Some("content_block_start") => begin_block(&event["content_block"], index, partial),
            Some("content_block_delta") => match partial.call_with_index(index) {
                Some(call) => call.push_arguments(&delta["partial_json"]),
                None => extend_block(delta, partial),
            },
            Some("message_delta") => record_stop_reason(&delta["stop_reason"], &event["usage"], partial),
            _ => {}
        }
    }
}

fn encode_tool(tool: WireTool<'_>) -> Value {
    let mut encoded = json!({"name": tool.name, "description": tool.description});
    encoded["input_schema"] = tool.schema;
    encoded
}

/// The position of the first message after the user's last.
fn start_of_answer(messages: &[Message]) -> usize {
    let is_from_person = |message: &Message| message.role == Role::User && message.tool_results.is_empty();
    messages.iter().rposition(is_from_person).map_or(0, |position| position + 1)
}

fn turn_began_without_thinking(attempt: &RequestAttempt<'_>) -> bool {
    let messages = attempt.request.messages;
    messages
        .get(start_of_answer(messages))
        .is_some_and(|first| attempt.reasoning_to_send_back(first).is_none())
}

/// The API wants turns to alternate from the user's, tool results to come first in a turn, and no empty text.
fn encode_messages(attempt: &RequestAttempt<'_>) -> Vec<Value> {
    let messages = attempt.request.messages;
    let start_of_answer = start_of_answer(messages);
    let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
    if messages.first().is_some_and(|first| first.role == Role::Assistant) {
        turns.push((Role::User, text_block(PLACEHOLDER_TEXT).into_iter().collect()));
    }
    for (position, message) in messages.iter().enumerate() {
        // A thinking block is valid only under the prompt that it was written for, and ours changes each turn.
        let thinking = match attempt.reasoning_to_send_back(message) {
            Some(reasoning) if position >= start_of_answer => reasoning.blocks.as_slice(),
            _ => &[],
        };
        let results = message.tool_results.iter().map(|result| {
            let id = sanitised_id(&result.tool_use_id);
            json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": result.content,
                "is_error": result.is_error,
            })
        });
        let calls = message.tool_uses.iter();
        let calls = calls.map(|call| {
            json!({
                "type": "tool_use",
                "id": sanitised_id(&call.id),
                "name": wire_name(&call.name),
                "input": arguments_as_object(call),
            })
        });
        let images = message.images.iter().map(|image| {
            let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
            json!({"type": "image", "source": source})
        });
        let blocks: Vec<_> = thinking
            .iter()
            .cloned()
            .chain(results)
            .chain(images)
            .chain(text_block(&message.content))
            .chain(calls)
            .collect();
        let role = if message.role == Role::Assistant { Role::Assistant } else { Role::User };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    set_cache_breakpoint(turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()));
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn text_block(text: &str) -> Option<Value> {
    if text.trim().is_empty() { None } else { Some(json!({"type": "text", "text": text})) }
}

fn set_cache_breakpoint(block: Option<&mut Value>) {
    if let Some(block) = block {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// After a fallback the history holds another provider's ids, which may have other characters.
fn sanitised_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn begin_block(block: &Value, index: Option<u64>, partial: &mut CompletionBuilder) {
    if block["type"] == "tool_use" {
        let mut call = ToolCallBuilder::new(index, &block["id"], &block["name"]);
        // In a stream this is `{}`, and the arguments follow.
        if block["input"] != json!({}) {
            call.push_arguments(&block["input"]);
        }
        partial.calls.push(call);
    } else if block["type"] == "thinking" || block["type"] == "redacted_thinking" {
        partial.has_reasoning = true;
        partial.reasoning.blocks.push(block.clone());
    } else {
        partial.push_text(&block["text"]);
    }
}

fn extend_block(delta: &Value, partial: &mut CompletionBuilder) {
    match (delta["type"].as_str(), partial.reasoning.blocks.last_mut()) {
        (Some("thinking_delta"), Some(block)) => append_text(&mut block["thinking"], &delta["thinking"]),
        (Some("signature_delta"), Some(block)) => append_text(&mut block["signature"], &delta["signature"]),
        _ => partial.push_text(&delta["text"]),
    }
}

fn record_stop_reason(reason: &Value, usage: &Value, partial: &mut CompletionBuilder) {
    partial.set_stop_reason(match reason.as_str() {
        Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => StopReason::HitTokenLimit,
        Some("refusal") => StopReason::Refused,
        _ => StopReason::Complete,
    });
    record_usage(usage, partial);
}

/// Counts are totals so far, and cached input is reported apart from the rest.
fn record_usage(usage: &Value, partial: &mut CompletionBuilder) {
    let tokens = |kind: &str| usage[kind].as_u64().unwrap_or(0);
    let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(tokens);
    partial.usage.input_tokens =
        partial.usage.input_tokens.max(input.into_iter().fold(0, u64::saturating_add));
    partial.usage.output_tokens = partial.usage.output_tokens.max(tokens("output_tokens"));
}
