//! `/v1/chat/completions` and `/v1/models`.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use caesar_brain::{Brain, Progress};
use caesar_types::{Source, Usage};
use chrono::Utc;
use serde_json::{Value, json};

use super::{ModelRequest, model_names};
use crate::http::auth::Authenticated;
use crate::http::error::ApiError;
use crate::http::{body, stream};

/// The agents, in OpenAI's protocol
#[utoipa::path(get, path = "/v1/models", responses((status = 200, body = Object)))]
pub(in crate::http) async fn models(
    State(brain): State<Brain>,
    caller: Result<Authenticated, ApiError>,
) -> Result<Json<Value>, ApiError> {
    let names = model_names(&brain, &caller.map_err(to_openai_error)?.0, Source::OpenAi).await;
    let models =
        names.iter().map(|id| json!({"id": id, "object": "model", "created": 0, "owned_by": "caesar"}));
    Ok(Json(json!({"object": "list", "data": models.collect::<Value>()})))
}

/// A turn, in OpenAI's protocol
#[utoipa::path(
    post,
    path = "/v1/chat/completions",
    request_body = ModelRequest,
    responses((status = 200, body = Object)),
)]
pub(in crate::http) async fn complete(
    State(brain): State<Brain>,
    caller: Result<Authenticated, ApiError>,
    body: Body,
) -> Result<Response, ApiError> {
    let answer = async {
        let (chat_slot, model_request) =
            body::admit_and_read_turn::<ModelRequest>(&brain, caller?.0, Source::OpenAi, body).await?;
        let chat = model_request.to_chat(&brain, chat_slot.reserved_body_bytes()).await?;
        let common_fields = json!({
            "id": format!("chatcmpl-{}", uuid::Uuid::new_v4().simple()),
            "created": Utc::now().timestamp(),
            "model": model_request.model,
        });
        if model_request.stream == Some(true) {
            let render = chunk_renderer(common_fields, model_request.stream_options["include_usage"] == true);
            return stream::turn_response(brain.stream(chat_slot, chat), stream::SSE_CONTENT_TYPE, render)
                .await;
        }
        let answer = brain.chat(chat_slot, chat).await?;
        let message = json!({"role": "assistant", "content": answer.message.content});
        let mut body = completion_object(
            &common_fields,
            "chat.completion",
            json!([{"index": 0, "message": message, "finish_reason": "stop"}]),
        );
        (body["usage"], body["decision_id"]) =
            (usage_object(answer.usage), answer.decision_id.to_string().into());
        Ok(Json(body).into_response())
    };
    answer.await.map_err(to_openai_error)
}

fn chunk_renderer(common_fields: Value, wants_usage: bool) -> impl FnMut(Progress) -> String {
    let mut unsent_role = Some("assistant");
    move |progress| {
        let chunk = |choices| completion_object(&common_fields, "chat.completion.chunk", choices);
        let mut choice = |mut delta: Value, finish_reason: Option<&str>| {
            if let Some(unsent_role) = unsent_role.take() {
                delta["role"] = unsent_role.into();
            }
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]))
        };
        match progress {
            Progress::Text(text) => format!("data: {}\n\n", choice(json!({"content": text}), None)),
            Progress::ToolCallStarted { .. } | Progress::ToolCallFinished { .. } => {
                ": working\n\n".to_owned()
            }
            Progress::Ended(Err(error)) => {
                format!("data: {}\n\n", json!({"error": error_object(&error.into())}))
            }
            Progress::Ended(Ok(answer)) => {
                let mut usage_chunk = chunk(json!([]));
                usage_chunk["usage"] = usage_object(answer.usage);
                let usage_chunk =
                    if wants_usage { format!("data: {usage_chunk}\n\n") } else { String::new() };
                format!("data: {}\n\n{usage_chunk}data: [DONE]\n\n", choice(json!({}), Some("stop")))
            }
        }
    }
}

fn completion_object(common_fields: &Value, object: &str, choices: Value) -> Value {
    let mut body = common_fields.clone();
    (body["object"], body["choices"]) = (object.into(), choices);
    body
}

fn usage_object(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total(),
    })
}

fn error_object(error: &ApiError) -> Value {
    let kind = if error.status.is_server_error() { "server_error" } else { "invalid_request_error" };
    json!({"message": error.user_facing_message(), "type": kind, "param": null, "code": null})
}

fn to_openai_error(error: ApiError) -> ApiError {
    let error_object = error_object(&error);
    error.with_error_field(error_object)
}
