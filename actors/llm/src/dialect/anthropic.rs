//! Anthropic's `POST /v1/messages`.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Dialect, items, object_input};
use crate::draft::{Draft, DraftCall, Ending};
use crate::{Message, Request, Role, ToolDefinition};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn default_model(&self, connection: &Connection) -> Option<&'static str> {
        (!connection.is_custom).then_some("claude-haiku-4-5")
    }

    fn list_models(&self, connection: &Connection) -> RequestBuilder {
        authorised(connection, Method::GET, "v1/models")
    }

    fn complete(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let mut system: Vec<_> = text_block(&request.system.stable).into_iter().collect();
        cache_up_to(system.last_mut());
        system.extend(text_block(&request.system.volatile));
        let mut body = json!({
            "model": model,
            "max_tokens": settings.max_tokens,
            "system": system,
            "messages": encode(request.messages),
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
        authorised(settings.connection(Provider::Anthropic), Method::POST, "v1/messages").json(&body)
    }

    fn absorb(&self, event: &Value, draft: &mut Draft) {
        let (index, delta) = (event["index"].as_u64(), &event["delta"]);
        match event["type"].as_str() {
            Some("message") => {
                items(&event["content"]).iter().for_each(|block| begin_block(block, None, draft));
                end(&event["stop_reason"], &event["usage"], draft);
            }
            Some("message_start") => count(&event["message"]["usage"], draft),
            Some("content_block_start") => begin_block(&event["content_block"], index, draft),
            Some("content_block_delta") => match draft.call_numbered(index) {
                Some(call) => call.push_arguments(&delta["partial_json"]),
                None => draft.push_text(&delta["text"]),
            },
            Some("message_delta") => end(&delta["stop_reason"], &event["usage"], draft),
            _ => {}
        }
    }
}

fn authorised(connection: &Connection, method: Method, path: &str) -> RequestBuilder {
    let request = caesar_net::client().request(method, connection.base_url.join(path));
    let key = connection.api_key.as_ref().map_or("", |key| key.expose());
    request.header("anthropic-version", "2023-06-01").header("x-api-key", key)
}

/// The API wants turns to alternate, results to come first in theirs, and no empty text.
fn encode(messages: &[Message]) -> Vec<Value> {
    let mut turns: Vec<(Role, Vec<Value>)> = Vec::new();
    for message in messages {
        let results = message.tool_results.iter().map(|result| {
            let id = plain_id(&result.tool_use_id);
            json!({"type": "tool_result", "tool_use_id": id, "content": result.content, "is_error": result.is_error})
        });
        let calls = message.tool_uses.iter();
        let calls = calls.map(|call| {
            json!({
                "type": "tool_use",
                "id": plain_id(&call.id),
                "name": call.name,
                "input": object_input(call),
            })
        });
        let blocks: Vec<_> = results.chain(text_block(&message.content)).chain(calls).collect();
        let role = if message.role == Role::Assistant { Role::Assistant } else { Role::User };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => turns.push((role, blocks)),
        }
    }
    cache_up_to(turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()));
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn cache_up_to(block: Option<&mut Value>) {
    if let Some(block) = block {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

/// After a fallback the history holds another provider's ids, which may have other characters.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn begin_block(block: &Value, index: Option<u64>, draft: &mut Draft) {
    if block["type"] == "tool_use" {
        let mut call = DraftCall::new(index, &block["id"], &block["name"]);
        // In a stream this is `{}`, and the arguments follow.
        if block["input"] != json!({}) {
            call.push_arguments(&block["input"]);
        }
        draft.calls.push(call);
    } else {
        draft.push_text(&block["text"]);
    }
}

fn end(reason: &Value, usage: &Value, draft: &mut Draft) {
    let is_cut_off = reason == "max_tokens" || reason == "model_context_window_exceeded";
    draft.ending = Some(if is_cut_off { Ending::CutOff } else { Ending::Complete });
    count(usage, draft);
}

/// Counts are totals so far, and cached input is reported apart from the rest.
fn count(usage: &Value, draft: &mut Draft) {
    let tokens = |kind: &str| usage[kind].as_u64().unwrap_or(0);
    let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"].map(tokens);
    draft.usage.input_tokens = draft.usage.input_tokens.max(input.into_iter().fold(0, u64::saturating_add));
    draft.usage.output_tokens = draft.usage.output_tokens.max(tokens("output_tokens"));
}
