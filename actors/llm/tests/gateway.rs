//! The gateway against a server that answers from a script.
#![allow(clippy::unwrap_used)]

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use caesar_config::Settings;
use caesar_config::settings::ModelTask;
use caesar_llm::*;
use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::{Value, json};

#[derive(Clone, Default)]
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

/// Once the script has run out, it hangs.
async fn serve(script: impl IntoIterator<Item = Response>) -> Server {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server { url: format!("http://{}", listener.local_addr().unwrap()), ..Server::default() };
    let (script, requests) = (Arc::new(Mutex::new(VecDeque::from_iter(script))), server.requests.clone());
    let answer = move |body: String| {
        requests.lock().push(serde_json::from_str(&body).unwrap_or_default());
        let next = script.lock().pop_front();
        async { if let Some(response) = next { response } else { std::future::pending().await } }
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    server
}

fn gateway(provider: &str, server: &Server, more: &[(&str, &str)]) -> Gateway {
    let url = format!("CAESAR_LLM__{provider}__BASE_URL");
    let base = [("CAESAR_LLM__PROVIDER", provider), (&url, &server.url), ("CAESAR_LLM__MODEL", "m")];
    Gateway::new(Settings::from_variables(base.iter().chain(more).copied()).unwrap().llm)
}

fn says(text: &str) -> Response {
    axum::Json(json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})).into_response()
}

fn fails(status: u16, retry_after: &'static str) -> Response {
    let body = json!({"error": {"message": "bad key sk-secret-1"}}).to_string();
    (StatusCode::from_u16(status).unwrap(), [("retry-after", retry_after)], body).into_response()
}

fn stream(prefix: &str, events: &[Value]) -> Response {
    events.iter().map(|event| format!("{prefix}{event}\r\n\r\n")).collect::<String>().into_response()
}

/// The completion, and what was streamed of it.
async fn ask(
    gateway: &Gateway,
    messages: &[Message],
    streamed: bool,
) -> (Result<Completion, LlmError>, String) {
    let system = SystemPrompt { stable: "rules".into(), volatile: "time".into() };
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tools = [ToolDefinition { name: "count", description: "Counts.", input_schema: &schema }];
    let shown = Mutex::new(String::new());
    let sink = |text: &str| shown.lock().push_str(text);
    let request = Request {
        tools: &tools,
        sink: streamed.then_some(&sink),
        ..Request::new(ModelTask::Chat, &system, messages)
    };
    (gateway.complete(request).await, shown.lock().clone())
}

async fn hello(gateway: &Gateway) -> Result<Completion, LlmError> {
    ask(gateway, &[Message::new(Role::User, "hi")], false).await.0
}

fn streams(cut_off: bool) -> [(&'static str, Response); 3] {
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let openai = [
        delta(json!({"content": "<think>hm</think>Zo"})),
        delta(json!({
            "content": "ë",
            "tool_calls": [{"index": 0, "id": "a", "function": {"name": "count", "arguments": "{\"n\":"}}],
        })),
        delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"3\"}"}}]})),
        json!({"choices": [{"delta": {}, "finish_reason": if cut_off { "length" } else { "tool_calls" }}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}),
    ];
    let block =
        |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let anthropic = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 3, "cache_read_input_tokens": 4}}}),
        block(0, json!({"text": "Zoë"})),
        json!({
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "tool_use", "id": "a", "name": "count", "input": {}},
        }),
        block(1, json!({"partial_json": "{\"n\""})),
        block(1, json!({"partial_json": ": 3}"})),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": if cut_off { "max_tokens" } else { "tool_use" }},
            "usage": {"output_tokens": 2},
        }),
    ];
    let ollama = [
        json!({
            "message": {"content": "Zoë", "tool_calls": [{"id": "a", "function": {"name": "count", "arguments": {"n": 3}}}]},
        }),
        json!({
            "done": true,
            "done_reason": if cut_off { "length" } else { "stop" },
            "prompt_eval_count": 7,
            "eval_count": 2,
        }),
    ];
    [
        ("openai", stream("data: ", &openai)),
        ("anthropic", stream("event: x\ndata:", &anthropic)),
        ("ollama", stream("", &ollama)),
    ]
}

#[tokio::test]
async fn every_dialect_streams_the_same_answer_and_drops_calls_that_were_cut_off() {
    for cut_off in [false, true] {
        for (provider, response) in streams(cut_off) {
            let (completion, shown) = ask(&gateway(provider, &serve([response]).await, &[]), &[], true).await;
            let call = ToolUse { id: "a".into(), name: "count".into(), input: json!({"n": 3}) };
            let message = Message {
                tool_uses: if cut_off { vec![] } else { vec![call] },
                ..Message::new(Role::Assistant, "Zoë")
            };
            let usage = Usage { input_tokens: 7, output_tokens: 2 };
            let stop_reason = if cut_off { StopReason::HitTokenLimit } else { StopReason::Complete };
            assert_eq!(
                completion,
                Ok(Completion { is_fallback: false, message, model: "m".into(), usage, stop_reason }),
                "{provider}"
            );
            assert_eq!(shown, "Zoë");
        }
    }
}

#[tokio::test]
async fn anthropic_gets_a_history_that_follows_its_rules_with_cache_marks() {
    let server = serve([axum::Json(json!({"type": "message", "content": null})).into_response()]).await;
    let call = ToolUse { id: "fn.count:0".into(), name: "count".into(), input: "{broken".into() };
    let history = [
        Message::new(Role::User, "one"),
        Message::new(Role::Assistant, " "),
        Message::new(Role::User, "two"),
        Message { tool_uses: vec![call], ..Message::new(Role::Assistant, "") },
        Message::results(vec![ToolResult {
            tool_use_id: "fn.count:0".into(),
            content: "no".into(),
            is_error: true,
        }]),
    ];
    ask(&gateway("anthropic", &server, &[]), &history, false).await.0.unwrap();
    let (sent, cached) = (server.requests.lock().remove(0), json!({"type": "ephemeral"}));
    assert_eq!(
        sent["system"],
        json!([{"type": "text", "text": "rules", "cache_control": cached}, {"type": "text", "text": "time"}])
    );
    let result = json!({
        "type": "tool_result",
        "tool_use_id": "fn_count_0",
        "content": "no",
        "is_error": true,
        "cache_control": cached,
    });
    let expected = json!([
        {"role": "user", "content": [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "fn_count_0", "name": "count", "input": {}}]},
        {"role": "user", "content": [result]},
    ]);
    assert_eq!(sent["messages"], expected);
}

#[tokio::test]
async fn ollama_is_asked_for_its_model_and_told_not_to_truncate() {
    let tags = json!({"models": [{"name": "all-minilm", "details": {"family": "bert"}}, {"name": "qwen"}]});
    let server = serve([tags, json!({"done": true})].map(|body| axum::Json(body).into_response())).await;
    let settings = Settings::from_variables([("CAESAR_LLM__OLLAMA__BASE_URL", server.url.as_str())]).unwrap();
    assert_eq!(hello(&Gateway::new(settings.llm)).await.unwrap().model, "qwen");
    let sent = server.requests.lock().remove(1);
    assert_eq!((&sent["truncate"], &sent["options"]["num_ctx"]), (&json!(false), &json!(8192)));
}

#[tokio::test]
async fn retry_after_is_honoured_unless_it_outlasts_the_timeout() {
    let server = serve([fails(429, "1"), says("ok"), fails(429, "99999999999")]).await;
    let (gateway, began) = (gateway("openai", &server, &[]), Instant::now());
    assert!(hello(&gateway).await.is_ok() && began.elapsed() >= Duration::from_secs(1));
    assert!(matches!(hello(&gateway).await, Err(LlmError::HttpStatus { status: 429, .. })));
}

#[tokio::test]
async fn a_bad_key_is_not_retried_and_not_repeated() {
    let server = serve([fails(401, "0")]).await;
    let error = hello(&gateway("openai", &server, &[("CAESAR_LLM__OPENAI__API_KEY", "sk-secret-1")]))
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "openai answered 401: bad key [REDACTED]; check CAESAR_LLM__OPENAI__API_KEY"
    );
}

#[tokio::test]
async fn a_dead_provider_falls_back_and_is_then_skipped() {
    let (dead, spare) = (serve([]).await, serve([says("one"), says("two")]).await);
    let chain = [
        ("CAESAR_LLM__FALLBACK", "openai:spare"),
        ("CAESAR_LLM__OPENAI__BASE_URL", &spare.url),
        ("CAESAR_LLM__TIMEOUT_SECONDS", "1"),
    ];
    let gateway = gateway("ollama", &dead, &chain);
    for _ in 0..2 {
        assert_eq!(hello(&gateway).await.unwrap().model, "spare");
    }
    assert_eq!(dead.requests.lock().len(), 1);
}

#[tokio::test]
async fn junk_is_an_error_and_never_an_empty_reply() {
    for junk in ["<html>", "{}", "[]", r#"{"choices": []}"#, r#"{"error": "overloaded"}"#, &"[".repeat(9999)]
    {
        let server = serve([(); 3].map(|()| junk.to_owned().into_response())).await;
        let gateway = gateway("openai", &server, &[("CAESAR_LLM__TIMEOUT_SECONDS", "0.5")]);
        assert!(matches!(hello(&gateway).await, Err(LlmError::InvalidResponse { .. })), "{junk}");
    }
}

#[tokio::test]
async fn a_stream_that_breaks_after_its_first_words_is_not_started_again() {
    let server =
        serve([stream("data: ", &[json!({"choices": [{"delta": {"content": "Hel"}}]})]), says("Hello")])
            .await;
    let (completion, shown) = ask(&gateway("openai", &server, &[]), &[], true).await;
    assert!(matches!(completion, Err(LlmError::InvalidResponse { .. })) && shown == "Hel");
}

#[tokio::test]
async fn tool_calls_that_never_end_are_cut_off_at_the_limit() {
    let call = |n: usize| json!({"choices": [{"delta": {"tool_calls": [{"index": n, "function": {"name": "count"}}]}}]});
    let endless = || {
        let events = (0..).map(move |n| Ok::<_, std::io::Error>(format!("data: {}\n\n", call(n))));
        axum::body::Body::from_stream(futures_util::stream::iter(events)).into_response()
    };
    // One for each attempt.
    let server = serve([endless(), endless(), endless()]).await;
    let gateway = gateway("openai", &server, &[]);
    let error = ask(&gateway, &[], true).await.0.unwrap_err().to_string();
    assert!(error.contains("more than 64 tool calls"), "{error}");
}

#[tokio::test]
async fn a_refused_or_filtered_answer_has_no_calls() {
    let call = json!({"id": "a", "function": {"name": "count", "arguments": "{}"}});
    let item = json!({"type": "function_call", "call_id": "a", "name": "count", "arguments": "{}"});
    let block = json!({"type": "tool_use", "id": "a", "name": "count", "input": {}});
    let answers = [
        (
            "openai",
            "chat",
            json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "content_filter"}]}),
        ),
        ("openai", "chat", json!({"choices": [{"message": {"tool_calls": [call], "refusal": "No."}}]})),
        (
            "openai",
            "responses",
            json!({"output": [item], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}),
        ),
        ("anthropic", "chat", json!({"type": "message", "content": [block], "stop_reason": "refusal"})),
    ];
    for (provider, api, answer) in answers {
        let server = serve([axum::Json(&answer).into_response()]).await;
        let completion =
            hello(&gateway(provider, &server, &[("CAESAR_LLM__OPENAI__API", api)])).await.unwrap();
        assert_eq!(
            (completion.stop_reason, completion.message.tool_uses),
            (StopReason::Refused, vec![]),
            "{answer}"
        );
    }
}

#[tokio::test]
async fn calls_with_no_index_or_id_stay_apart() {
    let call = |n: u8| {
        let function = json!({"name": "count", "arguments": json!({"n": n}).to_string()});
        json!({"choices": [{"delta": {"tool_calls": [{"function": function}]}}]})
    };
    let server =
        serve([stream("data: ", &[call(1), call(2), json!({"choices": [{"finish_reason": "stop"}]})])]).await;
    let calls = hello(&gateway("openai", &server, &[])).await.unwrap().message.tool_uses;
    assert_eq!(calls.iter().map(|call| &call.input["n"]).collect::<Vec<_>>(), [1, 2]);
    assert_ne!(calls[0].id, calls[1].id);
}

#[tokio::test]
async fn a_slow_model_that_keeps_writing_outlasts_the_timeout() {
    let pieces = futures_util::stream::iter(1..=15).then(async |n| {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let choice = json!({"delta": {"content": "a"}, "finish_reason": (n == 15).then_some("stop")});
        Ok::<_, std::io::Error>(format!("data: {}\n\n", json!({"choices": [choice]})))
    });
    let server = serve([axum::body::Body::from_stream(pieces).into_response()]).await;
    let completion = hello(&gateway("openai", &server, &[("CAESAR_LLM__TIMEOUT_SECONDS", "1")])).await;
    assert_eq!(completion.unwrap().message.content.len(), 15);
}

#[tokio::test]
async fn a_model_that_spends_its_tokens_on_thinking_is_asked_again_with_more() {
    let thought = json!({"choices": [{"message": {"reasoning_content": "Hm."}, "finish_reason": "length"}]});
    let server = serve([axum::Json(thought).into_response(), says("Hello.")]).await;
    assert_eq!(hello(&gateway("openai", &server, &[])).await.unwrap().message.content, "Hello.");
    let limits: Vec<_> =
        server.requests.lock().iter().map(|request| request["max_tokens"].as_u64()).collect();
    assert!(limits[1] > limits[0], "{limits:?}");
}

#[tokio::test]
async fn extra_json_adds_changes_and_removes_fields() {
    let server = serve([axum::Json(json!({"done": true})).into_response()]).await;
    let extra = [("CAESAR_LLM__OLLAMA__EXTRA", r#"{"options": {"temperature": 0}, "think": null}"#)];
    hello(&gateway("ollama", &server, &extra)).await.unwrap();
    let sent = server.requests.lock().remove(0);
    assert_eq!(
        (&sent["options"]["temperature"], &sent["options"]["num_ctx"], sent.get("think")),
        (&json!(0), &json!(8192), None)
    );
}

#[tokio::test]
async fn the_automatic_choice_is_a_model_that_can_call_tools() {
    let answers = [
        json!({"models": [{"name": "nomic-embed-text"}, {"name": "gemma"}, {"name": "qwen"}]}),
        json!({"capabilities": ["completion"]}),
        json!({"capabilities": ["completion", "tools"]}),
        json!({"done": true}),
    ];
    let server = serve(answers.map(|body| axum::Json(body).into_response())).await;
    let settings = Settings::from_variables([("CAESAR_LLM__OLLAMA__BASE_URL", server.url.as_str())]).unwrap();
    assert_eq!(hello(&Gateway::new(settings.llm)).await.unwrap().model, "qwen");
}
