//! `POST /chat/completions`, which OpenAI defined and most other servers speak.

use caesar_config::settings::Thinking;
use serde_json::{Value, json};

use super::{
    PLACEHOLDER_TEXT, WireFormat, arguments_as_object, array_items, data_url, function_tool, openai_effort,
};
use crate::completion_builder::{CompletionBuilder, ToolCallBuilder, append_text};
use crate::provider_attempt::RequestAttempt;
use crate::request_workaround::Workaround;
use crate::tool_schema::{short_hash, wire_name};
use crate::{Message, Role, StopReason};

/// Gemini's documented signature for a call that it did not make.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) struct ChatCompletions;

impl WireFormat for ChatCompletions {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn request_body(&self, attempt: &RequestAttempt<'_>) -> Value {
        let mut body = json!({});
        body["messages"] = encode_messages(attempt).into();
        // OpenAI refuses `max_tokens`, and other servers refuse or ignore its replacement.
        let max_tokens_field = if attempt.has_workaround(Workaround::UseMaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        body[max_tokens_field] = attempt.max_tokens().into();
        if !attempt.request.tools.is_empty() {
            body["tools"] = attempt.tools().map(function_tool).collect();
        }
        if !attempt.has_workaround(Workaround::NoStreamOptions)
            && !attempt.has_workaround(Workaround::NoStreaming)
        {
            body["stream_options"] = json!({"include_usage": true});
        }
        match attempt.thinking() {
            Some(Thinking::Off) if attempt.has_workaround(Workaround::DeepSeekThinkingField) => {
                body["thinking"] = json!({"type": "disabled"})
            }
            Some(level) => body["reasoning_effort"] = openai_effort(level).into(),
            None => {}
        }
        if let Some(schema) = attempt.answer_schema() {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        }
        body
    }

    fn apply_event(&self, event: &Value, partial: &mut CompletionBuilder) {
        if let Some(input_tokens) = event["usage"]["prompt_tokens"].as_u64() {
            partial.usage.input_tokens = input_tokens;
            partial.usage.output_tokens = event["usage"]["completion_tokens"].as_u64().unwrap_or(0);
        }
        let choice = &event["choices"][0];
        let is_complete_message = choice["message"].is_object();
        let message_or_delta = &choice[if is_complete_message { "message" } else { "delta" }];
        partial.push_text(&message_or_delta["content"]);
        for piece in array_items(&message_or_delta["content"]) {
            match piece["type"].as_str() {
                Some("text" | "output_text") | None => partial.push_text(&piece["text"]),
                Some("refusal") => partial.push_refusal(&piece["refusal"]),
                Some(_) => partial.has_reasoning = true,
            }
        }
        partial.push_refusal(&message_or_delta["refusal"]);
        partial.push_reasoning("reasoning_content", &message_or_delta["reasoning_content"]);
        partial.push_reasoning("reasoning", &message_or_delta["reasoning"]);
        array_items(&message_or_delta["reasoning_details"])
            .iter()
            .for_each(|detail| push_reasoning_detail(detail, partial));
        for fragment in array_items(&message_or_delta["tool_calls"]) {
            // Finding a fragment's call takes longer the more calls there are.
            if partial.check_call_count().is_err() {
                return;
            }
            push_call_fragment(fragment, is_complete_message, partial);
        }
        match choice["finish_reason"].as_str() {
            Some("length" | "max_tokens" | "model_length") => {
                partial.set_stop_reason(StopReason::HitTokenLimit)
            }
            Some(reason) if reason.starts_with("content_filter") || reason == "refusal" => {
                partial.set_stop_reason(StopReason::Refused)
            }
            Some(reason) if is_failure(reason) => partial.failure = Some(format!("it stopped with {reason}")),
            Some("") | None if !is_complete_message => {}
            _ => partial.set_stop_reason(StopReason::Complete),
        }
    }
}

fn is_failure(finish_reason: &str) -> bool {
    matches!(finish_reason, "error" | "abort" | "insufficient_system_resource")
        || finish_reason.to_lowercase().contains("malformed")
}

fn push_call_fragment(fragment: &Value, is_complete_message: bool, partial: &mut CompletionBuilder) {
    let function = &fragment["function"];
    let index = fragment["index"].as_u64();
    let mut next = ToolCallBuilder::new(index, &fragment["id"], &function["name"]);
    let call = match partial.call_with_index(index) {
        Some(call) if !is_complete_message && is_continuation_of(call, &next) => call,
        _ => partial.calls.push_mut(std::mem::take(&mut next)),
    };
    if call.name.is_empty() {
        call.name = next.name;
    }
    call.push_arguments(&function["arguments"]);
    if fragment["extra_content"].is_object() {
        call.signature = Some(fragment["extra_content"].clone());
    }
}

/// Whether `next` is more of `call`. Servers number every call 0 or none, and repeat ids or give none.
fn is_continuation_of(call: &ToolCallBuilder, next: &ToolCallBuilder) -> bool {
    if next.name.is_empty() || call.name.is_empty() {
        return true;
    }
    if !next.id.is_empty() {
        return next.id == call.id;
    }
    next.name == call.name && !call.has_complete_arguments()
}

/// OpenRouter streams each of its `reasoning_details` in pieces that share a type and an index.
fn push_reasoning_detail(detail: &Value, partial: &mut CompletionBuilder) {
    partial.has_reasoning = true;
    let details = partial.reasoning.fields.entry("reasoning_details").or_insert_with(|| json!([]));
    let (Some(details), Some(fields)) = (details.as_array_mut(), detail.as_object()) else { return };
    let is_same = |last: &&mut Value| {
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && detail["type"] != "reasoning.encrypted"
    };
    let Some(last) = details.last_mut().filter(is_same) else { return details.push(detail.clone()) };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match name.as_str() {
            "text" | "summary" | "signature" => append_text(&mut last[name], value),
            _ => last[name] = value.clone(),
        }
    }
}

fn encode_messages(attempt: &RequestAttempt<'_>) -> Vec<Value> {
    let mut encoded = vec![json!({"role": "system", "content": attempt.request.system.full_text()})];
    for message in attempt.request.messages {
        for result in &message.tool_results {
            let id = call_id(attempt, &result.tool_use_id);
            encoded.push(json!({"role": "tool", "tool_call_id": id, "content": result.content}));
        }
        if message.content.is_empty() && message.images.is_empty() && message.tool_uses.is_empty() {
            continue;
        }
        if attempt.has_workaround(Workaround::StrictRoleOrder) {
            let missing_role = match (encoded.last().and_then(|last| last["role"].as_str()), message.role) {
                (Some("tool" | "user"), Role::User) => Some(Role::Assistant),
                (Some("system" | "assistant"), Role::Assistant) => Some(Role::User),
                _ => None,
            };
            encoded.extend(
                missing_role.map(|role| encode_message(attempt, &Message::new(role, PLACEHOLDER_TEXT))),
            );
        }
        encoded.push(encode_message(attempt, message));
    }
    encoded
}

fn encode_message(attempt: &RequestAttempt<'_>, message: &Message) -> Value {
    let mut encoded = json!({"role": message.role, "content": message.content});
    if !message.images.is_empty() {
        let images = message
            .images
            .iter()
            .map(|image| json!({"type": "image_url", "image_url": {"url": data_url(image)}}));
        let text = Some(&message.content).filter(|text| !text.is_empty());
        encoded["content"] =
            text.map(|text| json!({"type": "text", "text": text})).into_iter().chain(images).collect();
    }
    if message.role == Role::Assistant && attempt.has_workaround(Workaround::ReasoningOnEveryMessage) {
        encoded["reasoning_content"] = " ".into();
    }
    let reasoning = attempt.reasoning_to_send_back(message);
    for (name, value) in reasoning.iter().flat_map(|reasoning| &reasoning.fields) {
        encoded[name] = value.clone();
    }
    if !message.tool_uses.is_empty() {
        let calls = message.tool_uses.iter().enumerate().map(|(position, call)| {
            let function =
                json!({"name": wire_name(&call.name), "arguments": arguments_as_object(call).to_string()});
            let mut encoded =
                json!({"id": call_id(attempt, &call.id), "type": "function", "function": function});
            match reasoning.and_then(|reasoning| reasoning.call_signatures.get(&call.id)) {
                Some(signature) => encoded["extra_content"] = signature.clone(),
                // Of several calls at once, only the first is signed.
                None if position == 0 && attempt.has_workaround(Workaround::SignatureOnEveryCall) => {
                    encoded["extra_content"] = json!({"google": {"thought_signature": PLACEHOLDER_SIGNATURE}})
                }
                None => {}
            }
            encoded
        });
        encoded["tool_calls"] = calls.collect();
    }
    encoded
}

fn call_id(attempt: &RequestAttempt<'_>, id: &str) -> String {
    if attempt.has_workaround(Workaround::ShortCallIds) { short_hash(id) } else { id.to_owned() }
}
