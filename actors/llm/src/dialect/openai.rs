//! `POST /chat/completions`, as OpenAI and most local servers speak it.

use caesar_config::settings::{Connection, Llm, Provider};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Dialect, function, items, object_input};
use crate::draft::{Draft, DraftCall, Ending};
use crate::{Message, Request};

pub(super) struct OpenAi;

impl Dialect for OpenAi {
    fn default_model(&self, connection: &Connection) -> Option<&'static str> {
        (!connection.is_custom).then_some("gpt-4.1-mini")
    }

    fn list_models(&self, connection: &Connection) -> RequestBuilder {
        authorised(connection, Method::GET, "models")
    }

    fn complete(&self, settings: &Llm, model: &str, request: &Request<'_>) -> RequestBuilder {
        let connection = settings.connection(Provider::OpenAi);
        let mut messages = vec![json!({"role": "system", "content": request.system.whole()})];
        request.messages.iter().for_each(|message| encode(message, &mut messages));
        let mut body = json!({"model": model});
        body["messages"] = messages.into();
        // OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        body[if connection.is_custom { "max_tokens" } else { "max_completion_tokens" }] =
            settings.max_tokens.into();
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(function).collect();
        }
        if request.sink.is_some() {
            body["stream"] = true.into();
            body["stream_options"] = json!({"include_usage": true});
        }
        authorised(connection, Method::POST, "chat/completions").json(&body)
    }

    fn absorb(&self, event: &Value, draft: &mut Draft) {
        if let Some(input_tokens) = event["usage"]["prompt_tokens"].as_u64() {
            draft.usage.input_tokens = input_tokens;
            draft.usage.output_tokens = event["usage"]["completion_tokens"].as_u64().unwrap_or(0);
        }
        let choice = &event["choices"][0];
        let is_whole = choice["message"].is_object();
        let part = &choice[if is_whole { "message" } else { "delta" }];
        draft.push_text(&part["content"]);
        draft.push_text(&part["refusal"]);
        for fragment in items(&part["tool_calls"]) {
            let (index, id, name) =
                (fragment["index"].as_u64(), &fragment["id"], &fragment["function"]["name"]);
            // Some servers number every call 0, and some repeat the id on every fragment.
            let is_another =
                |call: &mut DraftCall| id.as_str().is_some_and(|id| !id.is_empty() && id != call.id);
            if is_whole || draft.call_numbered(index).is_none_or(is_another) {
                draft.calls.push(DraftCall::new(index, id, name));
            }
            if let Some(call) = draft.call_numbered(index) {
                call.push_arguments(&fragment["function"]["arguments"]);
            }
        }
        match choice["finish_reason"].as_str() {
            Some("length" | "max_tokens") => draft.ending = Some(Ending::CutOff),
            reason if reason.is_some() || is_whole => draft.ending = draft.ending.or(Some(Ending::Complete)),
            _ => {}
        }
    }
}

fn authorised(connection: &Connection, method: Method, path: &str) -> RequestBuilder {
    let request = caesar_net::client().request(method, connection.base_url.join(path));
    match &connection.api_key {
        Some(key) => request.bearer_auth(key.expose()),
        None => request,
    }
}

fn encode(message: &Message, wire: &mut Vec<Value>) {
    for result in &message.tool_results {
        wire.push(json!({"role": "tool", "tool_call_id": result.tool_use_id, "content": result.content}));
    }
    let mut encoded = json!({"role": message.role, "content": message.content});
    if !message.tool_uses.is_empty() {
        let calls = message.tool_uses.iter().map(|call| {
            let function = json!({"name": call.name, "arguments": object_input(call).to_string()});
            json!({"id": call.id, "type": "function", "function": function})
        });
        encoded["tool_calls"] = calls.collect();
    } else if message.content.is_empty() {
        return;
    }
    wire.push(encoded);
}
