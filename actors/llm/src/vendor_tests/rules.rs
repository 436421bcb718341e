//! What each vendor refuses, going by its documentation and by the errors that its users report.
//! A rule gives the reason for a refusal, with the words by which the real one can be recognised.

use serde_json::Value;

use crate::wire_format::array_items;

/// What a stand-in's reasoning state is sealed with.
pub(super) const SEAL: &str = "c2VhbGVk";

type Ruling = Result<(), String>;

fn refuse_if(is_broken: bool, reason: &str) -> Ruling {
    if is_broken { Err(reason.to_owned()) } else { Ok(()) }
}

fn messages(body: &Value) -> &[Value] {
    array_items(&body["messages"])
}

fn calls(body: &Value) -> impl Iterator<Item = &Value> {
    messages(body).iter().flat_map(|message| array_items(&message["tool_calls"]))
}

fn any_object(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => test(value) || fields.values().any(|field| any_object(field, test)),
        Value::Array(items) => items.iter().any(|item| any_object(item, test)),
        _ => false,
    }
}

fn is_word(text: &Value) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    text.as_str().is_some_and(|text| (1..=64).contains(&text.len()) && text.chars().all(is_allowed))
}

/// What all of them ask of a tool.
fn tool(name: &Value, schema: &Value) -> Ruling {
    refuse_if(!is_word(name), "Invalid tool name: string does not match pattern")?;
    let has_alternatives =
        ["anyOf", "oneOf", "allOf", "enum"].iter().any(|keyword| schema.get(keyword).is_some());
    refuse_if(schema["type"] != "object" || has_alternatives, "the top level must have type 'object'")?;
    refuse_if(
        any_object(schema, &|node| node["type"] == "array" && node.get("items").is_none()),
        "array is missing items",
    )
}

pub(super) fn chat_completions(body: &Value) -> Ruling {
    for function in array_items(&body["tools"]).iter().map(|tool| &tool["function"]) {
        tool(&function["name"], &function["parameters"])?;
    }
    let answered = messages(body).iter().filter_map(|message| message.get("tool_call_id"));
    refuse_if(!calls(body).map(|call| &call["id"]).eq(answered), "each call must be followed by its result")?;
    let has_parts = |message: &Value| message["role"] == "tool" && !message["content"].is_string();
    refuse_if(
        messages(body).iter().any(has_parts),
        "Image URLs are only allowed for messages with role 'user'",
    )
}

pub(super) fn openai(body: &Value) -> Ruling {
    refuse_if(
        body.get("max_tokens").is_some(),
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    )?;
    refuse_if(
        body.get("tools").is_some() && body["reasoning_effort"] != "none",
        "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.",
    )?;
    chat_completions(body)
}

pub(super) fn responses(body: &Value) -> Ruling {
    refuse_if(body.get("messages").is_some() || body.get("max_tokens").is_some(), "Unknown parameter")?;
    for function in array_items(&body["tools"]) {
        tool(&function["name"], &function["parameters"])?;
        refuse_if(function["strict"] != false, "'required' must include every key in properties")?;
    }
    let is_lost = |item: &Value| item["type"] == "reasoning" && item["encrypted_content"] != SEAL;
    refuse_if(
        array_items(&body["input"]).iter().any(is_lost),
        "Items are not persisted when `store` is false",
    )
}

pub(super) fn anthropic(body: &Value) -> Ruling {
    refuse_if(
        body["thinking"]["type"] == "enabled",
        "\"thinking.type.enabled\" is not supported; use \"adaptive\"",
    )?;
    refuse_if(
        body["thinking"]["type"] == "disabled",
        "\"thinking.type.disabled\" is not supported for this model",
    )?;
    for function in array_items(&body["tools"]) {
        tool(&function["name"], &function["input_schema"])?;
    }
    let roles = messages(body).iter().map(|message| &message["role"]);
    refuse_if(
        roles.zip(["user", "assistant"].iter().cycle()).any(|(role, due)| role != due),
        "roles must alternate",
    )?;
    for block in messages(body).iter().flat_map(|message| array_items(&message["content"])) {
        refuse_if(
            block["type"] == "thinking" && block["signature"] != SEAL,
            "Invalid `signature` in `thinking` block",
        )?;
        refuse_if(
            block["type"] == "tool_use" && !is_word(&block["id"]),
            "tool_use.id: String should match pattern",
        )?;
        refuse_if(
            block["text"].as_str().is_some_and(|text| text.trim().is_empty()),
            "text blocks must be non-empty",
        )?;
    }
    Ok(())
}

pub(super) fn gemini(body: &Value) -> Ruling {
    let is_signed = |call: &Value| {
        let signature = &call["extra_content"]["google"]["thought_signature"];
        signature == SEAL || signature == "skip_thought_signature_validator"
    };
    refuse_if(
        !calls(body).all(is_signed),
        "Function call is missing a thought_signature in functionCall parts",
    )?;
    let is_unknown = |node: &Value| {
        node["type"].is_array() || ["$ref", "const", "$schema"].iter().any(|key| node.get(key).is_some())
    };
    refuse_if(
        any_object(&body["tools"], &is_unknown),
        "Unknown name at 'tools[0].function_declarations[1].parameters'",
    )?;
    chat_completions(body)
}

pub(super) fn mistral(body: &Value) -> Ruling {
    for field in ["max_completion_tokens", "stream_options", "reasoning_content"] {
        refuse_if(any_object(body, &|node| node.get(field).is_some()), &format!("extra_forbidden: {field}"))?;
    }
    let is_valid_id = |id: &str| id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
    refuse_if(
        !calls(body).all(|call| call["id"].as_str().is_some_and(is_valid_id)),
        "Tool call id must have a length of 9",
    )?;
    let user_after_tool =
        messages(body).windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
    refuse_if(user_after_tool, "Unexpected role 'user' after role 'tool'")?;
    chat_completions(body)
}

pub(super) fn deepseek(body: &Value) -> Ruling {
    let lacks_reasoning =
        |message: &Value| message["role"] == "assistant" && message.get("reasoning_content").is_none();
    refuse_if(
        body["thinking"]["type"] != "disabled" && messages(body).iter().any(lacks_reasoning),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )?;
    refuse_if(
        body["response_format"]["type"] == "json_schema",
        "This response_format type is unavailable now",
    )?;
    chat_completions(body)
}

pub(super) fn openrouter(body: &Value) -> Ruling {
    let mut details = messages(body).iter().flat_map(|message| array_items(&message["reasoning_details"]));
    refuse_if(details.any(|detail| detail["signature"] != SEAL), "Invalid `signature` in `thinking` block")?;
    chat_completions(body)
}

/// With a chat template such as Gemma's or Mistral's.
pub(super) fn vllm(body: &Value) -> Ruling {
    refuse_if(messages(body)[1]["role"] != "user", "Conversation roles must alternate user/assistant")?;
    chat_completions(body)
}

pub(super) fn lm_studio(body: &Value) -> Ruling {
    let lacks_properties = |tool: &Value| !tool["function"]["parameters"]["properties"].is_object();
    refuse_if(
        array_items(&body["tools"]).iter().any(lacks_properties),
        "invalid_type: properties is required",
    )?;
    chat_completions(body)
}
