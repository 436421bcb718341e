//! `POST /chat/completions`, as OpenAI and most local servers speak it.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Dialect, array_items, function_tool, object_input};
use crate::partial::{PartialCall, PartialCompletion, StopReason};
use crate::{Message, Request};

pub(super) struct OpenAi;

impl Dialect for OpenAi {
    fn default_model(&self, connection: &Connection) -> Option<&'static str> {
        if connection.is_custom { None } else { Some("gpt-4.1-mini") }
    }

    fn list_models_request(&self, connection: &Connection) -> RequestBuilder {
        authorised_request(connection, Method::GET, "models")
    }

    fn completion_request(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let connection = settings.connection(Provider::OpenAi);
        let mut messages = vec![json!({"role": "system", "content": request.system.full_text()})];
        for message in request.messages {
            encode_message(message, &mut messages);
        }
        let mut body = json!({"model": model});
        body["messages"] = messages.into();
        // OpenAI's newer models refuse `max_tokens`, and some other servers ignore its replacement.
        body[if connection.is_custom { "max_tokens" } else { "max_completion_tokens" }] =
            settings.max_tokens.into();
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(function_tool).collect();
        }
        if request.sink.is_some() {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        authorised_request(connection, Method::POST, "chat/completions").json(&body)
    }

    fn apply_event(&self, event: &Value, partial: &mut PartialCompletion) {
        if let Some(input_tokens) = event["usage"]["prompt_tokens"].as_u64() {
            partial.usage.input_tokens = input_tokens;
            partial.usage.output_tokens = event["usage"]["completion_tokens"].as_u64().unwrap_or(0);
        }
        let choice = &event["choices"][0];
        let is_whole = choice["message"].is_object();
        let part = &choice[if is_whole { "message" } else { "delta" }];
        partial.push_text(&part["content"]);
        partial.push_text(&part["refusal"]);
        for fragment in array_items(&part["tool_calls"]) {
            // Finding a fragment's call takes longer the more calls there are.
            if partial.check_call_count().is_err() {
                return;
            }
            let (index, id, name) =
                (fragment["index"].as_u64(), &fragment["id"], &fragment["function"]["name"]);
            // Some servers number every call 0, and some repeat the id on every fragment.
            let is_another =
                |call: &mut PartialCall| id.as_str().is_some_and(|id| !id.is_empty() && id != call.id);
            if is_whole || partial.call_with_index(index).is_none_or(is_another) {
                partial.calls.push(PartialCall::new(index, id, name));
            }
            if let Some(call) = partial.call_with_index(index) {
                call.push_arguments(&fragment["function"]["arguments"]);
            }
        }
        match choice["finish_reason"].as_str() {
            Some("length" | "max_tokens") => partial.stop_reason = Some(StopReason::CutOff),
            reason if reason.is_some() || is_whole => {
                partial.stop_reason = partial.stop_reason.or(Some(StopReason::Complete))
            }
            _ => {}
        }
    }
}

fn authorised_request(connection: &Connection, method: Method, path: &str) -> RequestBuilder {
    let request = caesar_net::client().request(method, connection.base_url.join(path));
    match &connection.api_key {
        Some(key) => request.bearer_auth(key.expose()),
        None => request,
    }
}

fn encode_message(message: &Message, encoded_messages: &mut Vec<Value>) {
    for result in &message.tool_results {
        encoded_messages
            .push(json!({"role": "tool", "tool_call_id": result.tool_use_id, "content": result.content}));
    }
    let mut encoded = json!({"role": message.role, "content": message.content});
    if !message.images.is_empty() {
        let images = message.images.iter().map(|image| {
            let url = format!("data:{};base64,{}", image.media_type, image.base64);
            json!({"type": "image_url", "image_url": {"url": url}})
        });
        encoded["content"] =
            [json!({"type": "text", "text": message.content})].into_iter().chain(images).collect();
    }
    if !message.tool_uses.is_empty() {
        let calls = message.tool_uses.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": object_input(call).to_string()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        encoded["tool_calls"] = calls.collect();
    } else if message.content.is_empty() {
        return;
    }
    encoded_messages.push(encoded);
}
