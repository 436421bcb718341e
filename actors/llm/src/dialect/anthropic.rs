//! Anthropic's `POST /v1/messages`.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Dialect, array_items, object_input};
use crate::partial::{PartialCall, PartialCompletion, StopReason};
use crate::{Message, Request, Role, ToolDefinition};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn default_model(&self, connection: &Connection) -> Option<&'static str> {
        if connection.is_custom { None } else { Some("claude-haiku-4-5") }
    }

    fn list_models_request(&self, connection: &Connection) -> RequestBuilder {
        authorised_request(connection, Method::GET, "v1/models")
    }

    fn completion_request(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let mut system: Vec<_> = text_block(&request.system.stable).into_iter().collect();
        set_cache_breakpoint(system.last_mut());
        system.extend(text_block(&request.system.volatile));
        let mut body = json!({
            "model": model,
            "max_tokens": settings.max_tokens,
            "system": system,
            "messages": encode_messages(request.messages),
            "stream": request.sink.is_some(),
        });
        if !request.tools.is_empty() {
            let tool = |tool: &ToolDefinition<'_>| {
                json!({
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.input_schema,
                })
            };
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        authorised_request(settings.connection(Provider::Anthropic), Method::POST, "v1/messages").json(&body)
    }

    fn apply_event(&self, event: &Value, partial: &mut PartialCompletion) {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match event["type"].as_str() {
            Some("message") => {
                array_items(&event["content"]).iter().for_each(|block| begin_block(block, None, partial));
                record_stop(&event["stop_reason"], &event["usage"], partial);
            }
            Some("message_start") => record_usage(&event["message"]["usage"], partial),
            Some("content_block_start") => begin_block(&event["content_block"], index, partial),
            Some("content_block_delta") => match partial.call_with_index(index) {
                Some(call) => call.push_arguments(&delta["partial_json"]),
                None => partial.push_text(&delta["text"]),
            },
            Some("message_delta") => record_stop(&delta["stop_reason"], &event["usage"], partial),
            _ => {}
        }
    }
}

fn authorised_request(connection: &Connection, method: Method, path: &str) -> RequestBuilder {
    let request = caesar_net::client().request(method, connection.base_url.join(path));
    let key = connection.api_key.as_ref().map_or("", |key| key.expose());
    request.header("anthropic-version", "2023-06-01").header("x-api-key", key)
}

/// The API wants turns to alternate, tool results to come first in a turn, and no empty text.
fn encode_messages(messages: &[Message]) -> Vec<Value> {
    let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
    for message in messages {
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
                "name": call.name,
                "input": object_input(call),
            })
        });
        let images = message.images.iter().map(|image| {
            let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
            json!({"type": "image", "source": source})
        });
        let blocks: Vec<_> = results.chain(images).chain(text_block(&message.content)).chain(calls).collect();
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

fn begin_block(block: &Value, index: Option<u64>, partial: &mut PartialCompletion) {
    if block["type"] == "tool_use" {
        let mut call = PartialCall::new(index, &block["id"], &block["name"]);
        // In a stream this is `{}`, and the arguments follow.
        if block["input"] != json!({}) {
            call.push_arguments(&block["input"]);
        }
        partial.calls.push(call);
    } else {
        partial.push_text(&block["text"]);
    }
}

fn record_stop(reason: &Value, usage: &Value, partial: &mut PartialCompletion) {
    let is_cut_off = reason == "max_tokens" || reason == "model_context_window_exceeded";
    partial.stop_reason = Some(if is_cut_off { StopReason::CutOff } else { StopReason::Complete });
    record_usage(usage, partial);
}

/// Counts are totals so far, and cached input is reported apart from the rest.
fn record_usage(usage: &Value, partial: &mut PartialCompletion) {
    let tokens = |kind: &str| usage[kind].as_u64().unwrap_or(0);
    let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(tokens);
    partial.usage.input_tokens =
        partial.usage.input_tokens.max(input.into_iter().fold(0, u64::saturating_add));
    partial.usage.output_tokens = partial.usage.output_tokens.max(tokens("output_tokens"));
}
