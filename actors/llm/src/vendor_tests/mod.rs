//! One conversation with a stand-in for each vendor, which refuses what the real one refuses.
#![allow(clippy::unwrap_used)]

mod rules;

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use axum::{Json, Router};
use caesar_config::Settings;
use caesar_config::settings::{Llm, ModelTask};
use caesar_types::Image;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::rules::SEAL;
use crate::provider_attempt::RequestAttempt;
use crate::{Gateway, Message, Request, Role, SystemPrompt, ToolDefinition, ToolResult, request_workaround};

#[derive(Clone)]
struct Vendor {
    provider: &'static str,
    base_url: &'static str,
    rules: fn(&Value) -> Result<(), String>,
    /// The events in which it thinks and then calls `count`.
    call: Vec<Value>,
}

fn vendors() -> Vec<Vendor> {
    let call =
        json!({"index": 0, "id": "abcdefghi", "function": {"name": "count", "arguments": "{\"n\": 3}"}});
    let chat = |base_url, rules, deltas: Value| {
        let deltas = deltas.as_array().unwrap().iter().map(|delta| json!({"choices": [{"delta": delta}]}));
        let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]});
        Vendor { provider: "OPENAI", base_url, rules, call: deltas.chain([end]).collect() }
    };
    let plain = json!({"tool_calls": [call]});
    let signed =
        json!({"function": call["function"], "extra_content": {"google": {"thought_signature": SEAL}}});
    let detail = |field: &str, text| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, field: text}]});
    let thinking_part =
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]});
    let block = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let anthropic_call = vec![
        block(0, json!({"type": "thinking", "thinking": "Hm."})),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": SEAL}}),
        block(1, json!({"type": "tool_use", "id": "toolu_1", "name": "count", "input": {"n": 3}})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
    ];
    vec![
        Vendor {
            provider: "ANTHROPIC",
            base_url: "https://api.anthropic.com",
            rules: rules::anthropic,
            call: anthropic_call,
        },
        chat("https://api.openai.com/v1", rules::openai, json!([plain])),
        chat("https://home.openai.azure.com/openai/v1", rules::openai, json!([plain])),
        chat(
            "https://generativelanguage.googleapis.com/v1beta/openai",
            rules::gemini,
            json!([{"tool_calls": [signed]}]),
        ),
        chat("https://api.mistral.ai/v1", rules::mistral, json!([thinking_part, plain])),
        chat("https://api.deepseek.com", rules::deepseek, json!([{"reasoning_content": SEAL}, plain])),
        chat(
            "https://openrouter.ai/api/v1",
            rules::openrouter,
            json!([detail("text", "Hm."), detail("signature", SEAL), plain]),
        ),
        chat("http://localhost:8000/v1", rules::vllm, json!([{"reasoning": SEAL}, plain])),
        chat("http://localhost:1234/v1", rules::lm_studio, json!([{"content": "<think>Hm.</think>"}, plain])),
    ]
}

fn responses_call() -> Vec<Value> {
    let item = |item| json!({"type": "response.output_item.done", "item": item});
    vec![
        item(json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SEAL})),
        item(
            json!({"type": "function_call", "call_id": "call_1", "name": "count", "arguments": "{\"n\": 3}"}),
        ),
        json!({"type": "response.completed", "response": {"status": "completed"}}),
    ]
}

fn answer(path: &str) -> Vec<Value> {
    match path {
        "/responses" => {
            vec![json!({"type": "response.output_text.delta", "delta": "Three."}), responses_call().remove(2)]
        }
        "/v1/messages" => vec![json!({"type": "message", "content": [{"type": "text", "text": "Three."}]})],
        _ => vec![json!({"choices": [{"delta": {"content": "Three."}, "finish_reason": "stop"}]})],
    }
}

/// The requests that a stand-in has accepted, each with the events that it answered.
type Exchanges = Arc<Mutex<Vec<(Value, String)>>>;

async fn serve(vendor: Vendor) -> (String, Exchanges) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, exchanges) = (format!("http://{}", listener.local_addr().unwrap()), Exchanges::default());
    let accepted = exchanges.clone();
    let respond = async move |uri: Uri, Json(body): Json<Value>| {
        let (rules, call) = if uri.path() == "/responses" {
            (rules::responses as _, responses_call())
        } else {
            (vendor.rules, vendor.call)
        };
        if let Err(message) = rules(&body) {
            return (StatusCode::BAD_REQUEST, json!({"error": {"message": message}}).to_string());
        }
        let events = if accepted.lock().is_empty() { call } else { answer(uri.path()) };
        let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        accepted.lock().push((body, stream.clone()));
        (StatusCode::OK, stream)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(respond)).into_future());
    (url, exchanges)
}

fn settings(provider: &str, url: &str, more: &[(&str, &str)]) -> Llm {
    let [url_setting, key_setting] =
        ["BASE_URL", "API_KEY"].map(|name| format!("CAESAR_LLM__{provider}__{name}"));
    let base = [
        ("CAESAR_LLM__PROVIDER", provider),
        (&url_setting, url),
        (&key_setting, "key"),
        ("CAESAR_LLM__MODEL", "m"),
    ];
    Settings::from_variables(base.iter().chain(more).copied()).unwrap().llm
}

/// It begins with the assistant, and has a call that another provider's model made.
fn history() -> Vec<Message> {
    let reasoning = json!({
        "model": "anthropic:other",
        "blocks": [{"type": "thinking", "thinking": "Foreign.", "signature": "other"}],
        "fields": {"reasoning_content": "Foreign."},
    });
    let messages = json!([
        {"role": "assistant", "content": "The garage is open."},
        {"role": "user", "content": "Count."},
        {"role": "assistant", "tool_uses": [{"id": "fn.count:0", "name": "9 odd.tool", "input": {}}], "reasoning": reasoning},
        {"role": "user", "tool_results": [{"tool_use_id": "fn.count:0", "content": "2"}]},
        {"role": "assistant", "content": "Two."},
        {"role": "user", "content": "And now?"},
    ]);
    serde_json::from_value(messages).unwrap()
}

/// An ordinary tool's, and one with all that providers refuse.
fn schemas() -> [Value; 2] {
    let odd = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"tree": {"type": "object", "properties": {"child": {"$ref": "#/$defs/tree"}}}},
        "oneOf": [
            {"properties": {"list": {"type": "array"}, "tree": {"$ref": "#/$defs/tree"}}},
            {"properties": {"kind": {"const": "a"}, "maybe": {"type": ["string", "null"]}}},
        ],
    });
    [json!({"type": "object", "properties": {"n": {"type": "integer"}}}), odd]
}

fn tools(schemas: &[Value; 2]) -> [ToolDefinition<'_>; 2] {
    [("count", &schemas[0]), ("9 odd.tool", &schemas[1])].map(|(name, input_schema)| ToolDefinition {
        name,
        description: "A tool.",
        input_schema,
    })
}

#[tokio::test]
async fn a_tool_turn_with_a_picture_and_the_stored_turn_after_it_work_with_every_vendor() {
    let (system, schemas) = (SystemPrompt { stable: "Rules.".into(), ..SystemPrompt::default() }, schemas());
    for (vendor, thinking) in
        vendors().iter().flat_map(|vendor| ["off", "low"].map(|thinking| (vendor, thinking)))
    {
        let ((url, exchanges), case) =
            (serve(vendor.clone()).await, format!("{} {thinking}", vendor.base_url));
        let gateway = Gateway::new(settings(vendor.provider, &url, &[("CAESAR_LLM__THINKING", thinking)]));
        let (tools, spoken) = (tools(&schemas), Mutex::new(String::new()));
        let sink = |text: &str| spoken.lock().push_str(text);
        let ask = async |messages: &[Message]| {
            let request = Request {
                tools: &tools,
                sink: Some(&sink),
                ..Request::new(ModelTask::Chat, &system, messages)
            };
            gateway.complete(request).await.unwrap_or_else(|error| panic!("{case}: {error}")).message
        };

        let mut messages = history();
        let call = ask(&messages).await;
        assert_eq!(call.tool_uses[0].input, json!({"n": 3}), "{case}");
        let result =
            ToolResult { tool_use_id: call.tool_uses[0].id.clone(), content: "3".into(), is_error: false };
        let images = vec![Image { media_type: "image/jpeg".into(), base64: "cGljdHVyZQ==".into() }];
        messages.extend([call, Message { images, ..Message::results(vec![result]) }]);
        messages.extend([ask(&messages).await, Message::new(Role::User, "Again?")]);
        ask(&serde_json::from_value::<Vec<_>>(json!(messages)).unwrap()).await;

        assert_eq!(*spoken.lock(), "Three.Three.", "{case}");
        let exchanges = exchanges.lock();
        let [first, second, third] = [0, 1, 2].map(|n| exchanges[n].0.to_string());
        assert!(first.contains("The garage is open.") && !first.contains("Foreign."), "{case}");
        assert!(second.contains("cGljdHVyZQ=="), "{case}");
        let has_state = exchanges[0].1.contains(SEAL);
        assert_eq!(second.contains(SEAL), has_state, "{case}");
        // Anthropic needs a turn's thinking only during that turn.
        assert_eq!(third.contains(SEAL), has_state && vendor.provider != "ANTHROPIC", "{case}");
    }
}

#[test]
fn a_hosted_vendor_takes_the_first_request_with_no_refusal_to_learn_from() {
    let (system, schemas, messages) = (SystemPrompt::default(), schemas(), history());
    let tools = tools(&schemas);
    // Anthropic's stand-in is one of its largest models, which cannot stop thinking and has to say so.
    for vendor in
        vendors().iter().filter(|vendor| vendor.provider == "OPENAI" && vendor.base_url.starts_with("https"))
    {
        let settings = settings(vendor.provider, vendor.base_url, &[]);
        let provider = settings.model_choice(ModelTask::Chat).provider;
        let request = Request {
            tools: &tools,
            answer_schema: Some(&schemas[0]),
            ..Request::new(ModelTask::Chat, &system, &messages)
        };
        let workarounds = request_workaround::for_known_vendor(settings.provider_settings(provider));
        let attempt = RequestAttempt { settings: &settings, provider, model: "m", request, workarounds };
        let rules = if attempt.wire_format().path() == "responses" { rules::responses } else { vendor.rules };
        assert_eq!(rules(&attempt.body()), Ok(()), "{}", vendor.base_url);
    }
}
