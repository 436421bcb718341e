//! `/api/chat`, `/api/tags`, `/api/show` and `/api/version`. Home Assistant's Assist uses these routes.

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use caesar_brain::{Answer, Brain, BrainError, Progress};
use caesar_types::Source;
use chrono::Utc;
use serde_json::{Value, json};

use super::{ModelRequest, model_names};
use crate::http::auth::Authenticated;
use crate::http::body::JsonBody;
use crate::http::error::ApiError;
use crate::http::{body, stream};

const PLACEHOLDER_MODIFIED_AT: &str = "1970-01-01T00:00:00Z";

/// CAESAR's version
#[utoipa::path(get, path = "/api/version", responses((status = 200, body = Object)))]
pub(in crate::http) async fn version(
    caller: Result<Authenticated, ApiError>,
) -> Result<Json<Value>, ApiError> {
    caller.map(|_| Json(json!({"version": crate::VERSION}))).map_err(to_ollama_error)
}

/// The agents, in Ollama's protocol
#[utoipa::path(get, path = "/api/tags", responses((status = 200, body = Object)))]
pub(in crate::http) async fn tags(
    State(brain): State<Brain>,
    caller: Result<Authenticated, ApiError>,
) -> Result<Json<Value>, ApiError> {
    let names = model_names(&brain, &caller.map_err(to_ollama_error)?.0, Source::Ollama).await;
    let describe = |name| {
        json!({
            "name": name,
            "model": name,
            "modified_at": PLACEHOLDER_MODIFIED_AT,
            "size": 0,
            "digest": "",
            "details": model_details(),
        })
    };
    Ok(Json(json!({"models": names.iter().map(describe).collect::<Value>()})))
}

/// One agent, in Ollama's protocol
#[utoipa::path(
    post,
    path = "/api/show",
    request_body = ModelRequest,
    responses((status = 200, body = Object)),
)]
pub(in crate::http) async fn show(
    State(brain): State<Brain>,
    caller: Result<Authenticated, ApiError>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let answer = async {
        let (caller, JsonBody(model_request)) = (caller?.0, JsonBody::<ModelRequest>::read(request).await?);
        let names = model_names(&brain, &caller, Source::Ollama).await;
        if model_request.agent(&brain).is_some_and(|agent| !names.contains(&agent)) {
            return Err(BrainError::NoSuchAgent.into());
        }
        let model_info = json!({"general.architecture": "caesar"});
        Ok(Json(json!({
            "details": model_details(),
            "model_info": model_info,
            "capabilities": ["completion", "vision"],
            "modified_at": PLACEHOLDER_MODIFIED_AT,
        })))
    };
    answer.await.map_err(to_ollama_error)
}

/// A turn, in Ollama's protocol
#[utoipa::path(
    post,
    path = "/api/chat",
    request_body = ModelRequest,
    responses((status = 200, body = Object)),
)]
pub(in crate::http) async fn chat(
    State(brain): State<Brain>,
    caller: Result<Authenticated, ApiError>,
    body: Body,
) -> Result<Response, ApiError> {
    let answer = async {
        let (chat_slot, model_request) =
            body::admit_and_read_turn::<ModelRequest>(&brain, caller?.0, Source::Ollama, body).await?;
        let (chat, model) =
            (model_request.to_chat(&brain, chat_slot.reserved_body_bytes()).await?, model_request.model);
        // In Ollama's protocol, a chat with no messages asks for the model to be loaded.
        if model_request.messages.is_empty() {
            return Ok(Json(mark_done(chunk(&model, ""), "load")).into_response());
        }
        if model_request.stream == Some(false) {
            let answer = brain.chat(chat_slot, chat).await?;
            return Ok(
                Json(mark_done_with_usage(chunk(&model, &answer.message.content), &answer)).into_response()
            );
        }
        let render = move |progress| match progress {
            Progress::Text(text) => format!("{}\n", chunk(&model, &text)),
            Progress::ToolCallStarted { .. } | Progress::ToolCallFinished { .. } => String::new(),
            Progress::Ended(Ok(answer)) => format!("{}\n", mark_done_with_usage(chunk(&model, ""), &answer)),
            Progress::Ended(Err(error)) => format!("{}\n", json!({"error": error.user_facing_message()})),
        };
        stream::turn_response(brain.stream(chat_slot, chat), "application/x-ndjson", render).await
    };
    answer.await.map_err(to_ollama_error)
}

fn chunk(model: &str, content: &str) -> Value {
    json!({
        "model": model,
        "created_at": Utc::now(),
        "message": {"role": "assistant", "content": content},
        "done": false,
    })
}

fn mark_done(mut chunk: Value, reason: &str) -> Value {
    (chunk["done"], chunk["done_reason"]) = (true.into(), reason.into());
    chunk
}

fn mark_done_with_usage(mut chunk: Value, Answer { usage, .. }: &Answer) -> Value {
    (chunk["prompt_eval_count"], chunk["eval_count"]) =
        (usage.input_tokens.into(), usage.output_tokens.into());
    mark_done(chunk, "stop")
}

fn model_details() -> Value {
    json!({
        "format": "",
        "family": "caesar",
        "families": ["caesar"],
        "parameter_size": "",
        "quantization_level": "",
    })
}

fn to_ollama_error(error: ApiError) -> ApiError {
    let message = error.user_facing_message();
    error.with_error_field(message.into())
}
