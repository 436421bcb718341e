//! `/mcp`: the allowed tools, for an MCP client. It keeps no session, so each request is one JSON answer.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use caesar_gate::{Caller, Effect, Gate, Origin, Output, ToolSpec, outcome_of};
use caesar_types::{CallLimits, DecisionId, Initiator};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::auth::Owner;
use super::body::JsonBody;

/// The newest first.
const PROTOCOL_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_BATCH_MESSAGES: usize = 32;
const INVALID_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;

/// The allowed tools, over MCP
#[utoipa::path(post, path = "/mcp", request_body = Object, responses((status = 200, body = Object)))]
pub(super) async fn serve(
    State(gate): State<Gate>,
    Owner(caller): Owner,
    JsonBody(body): JsonBody<Value>,
) -> Response {
    let answer = match body.as_array().filter(|batch| batch.len() <= MAX_BATCH_MESSAGES) {
        Some(batch) => {
            let answers = join_all(batch.iter().map(|message| answer_message(&gate, &caller, message))).await;
            let answers: Vec<_> = answers.into_iter().flatten().collect();
            if answers.is_empty() { None } else { Some(Value::Array(answers)) }
        }
        None => answer_message(&gate, &caller, &body).await,
    };
    match answer {
        Some(answer) => Json(answer).into_response(),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

/// `None` for a notification.
async fn answer_message(gate: &Gate, caller: &Caller, message: &Value) -> Option<Value> {
    let origin =
        Origin::unattended(DecisionId::random(), caller.clone(), Initiator::McpClient, CallLimits::default());
    let params = &message["params"];
    let is_client_version = |version: &&str| params["protocolVersion"] == *version;
    let outcome = match message["method"].as_str() {
        None => Err((INVALID_REQUEST, "this is not a JSON-RPC request")),
        Some(_) if message["id"].is_null() => return None,
        Some("initialize") => Ok(json!({
            "protocolVersion":
                PROTOCOL_VERSIONS.into_iter().find(is_client_version).unwrap_or(PROTOCOL_VERSIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "caesar", "version": crate::VERSION},
        })),
        Some("ping") => Ok(json!({})),
        Some("tools/list") => Ok(
            json!({"tools": gate.offered_tools(&origin.policy_context).iter().map(describe_tool).collect::<Value>()}),
        ),
        Some("tools/call") => call_tool(gate, origin, params).await,
        Some(_) => Err((NO_SUCH_METHOD, "there is no such method")),
    };
    Some(match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
        Err((code, why)) => {
            json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": code, "message": why}})
        }
    })
}

fn describe_tool(spec: &Arc<ToolSpec>) -> Value {
    let annotations = json!({"readOnlyHint": spec.effect == Effect::Reads});
    json!({
        "name": spec.name,
        "description": spec.description,
        "inputSchema": spec.input_schema.json(),
        "annotations": annotations,
    })
}

async fn call_tool(gate: &Gate, origin: Origin, params: &Value) -> Result<Value, (i32, &'static str)> {
    let name = params["name"].as_str().ok_or((INVALID_PARAMS, "name the tool to call"))?;
    let input = match &params["arguments"] {
        Value::Null => json!({}),
        arguments => arguments.clone(),
    };
    let text = |text: String| json!({"type": "text", "text": text});
    let result_or_error = gate.call(&Arc::new(origin), name, input).await;
    let is_error = outcome_of(&result_or_error).is_failure();
    let output = match result_or_error {
        Ok(call_result) => call_result.output,
        Err(error) => return Ok(json!({"isError": is_error, "content": [text(error.to_string())]})),
    };
    let result = output.to_json();
    let mut content = vec![text(result.to_string())];
    if let Output::Picture { image, .. } = output {
        content.push(json!({"type": "image", "mimeType": image.media_type, "data": image.base64}));
    }
    let mut answer = json!({"content": content});
    if result.is_object() {
        answer["structuredContent"] = result;
    }
    if is_error {
        answer["isError"] = true.into();
    }
    Ok(answer)
}
