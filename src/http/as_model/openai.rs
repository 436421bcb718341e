//! `/v1/chat/completions` and `/v1/models`.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use caesar_brain::Progress;
use caesar_llm::Usage;
use chrono::Utc;
use serde_json::{Value, json};

use super::{Asked, model_names};
use crate::http::access::Member;
use crate::http::body::JsonBody;
use crate::http::{ApiError, Shared, stream};

pub(in crate::http) async fn models(
    State(praetor): Shared,
    member: Result<Member, ApiError>,
) -> Result<Json<Value>, ApiError> {
    let names = model_names(&praetor, &member.map_err(in_dialect)?.by("openai")).await;
    let models =
        names.iter().map(|id| json!({"id": id, "object": "model", "created": 0, "owned_by": "caesar"}));
    Ok(Json(json!({"object": "list", "data": models.collect::<Value>()})))
}

pub(in crate::http) async fn complete(
    State(praetor): Shared,
    member: Result<Member, ApiError>,
    request: axum::extract::Request,
) -> Result<Response, ApiError> {
    let answer = async {
        let (caller, JsonBody(asked)) = (member?.by("openai"), JsonBody::<Asked>::read(request).await?);
        let chat = asked.chat(&praetor, caller)?;
        let head = json!({
            "id": format!("chatcmpl-{}", uuid::Uuid::new_v4().simple()),
            "created": Utc::now().timestamp(),
            "model": asked.model,
        });
        if asked.stream == Some(true) {
            let render = chunks(head, asked.stream_options["include_usage"] == true);
            return stream::respond(praetor.brain.stream(chat), stream::EVENTS, render).await;
        }
        let answer = praetor.brain.chat(chat).await?;
        let message = json!({"role": "assistant", "content": answer.message.content});
        let mut body = envelope(
            &head,
            "chat.completion",
            json!([{"index": 0, "message": message, "finish_reason": "stop"}]),
        );
        (body["usage"], body["decision_id"]) = (usage(answer.usage), answer.decision_id.into());
        Ok(Json(body).into_response())
    };
    answer.await.map_err(in_dialect)
}

fn chunks(head: Value, wants_usage: bool) -> impl FnMut(Progress) -> String {
    let mut role = Some("assistant");
    move |progress| {
        let chunk = |choices| envelope(&head, "chat.completion.chunk", choices);
        let mut choice = |mut delta: Value, finish_reason: Option<&str>| {
            role.take().into_iter().for_each(|role| delta["role"] = role.into());
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]))
        };
        match progress {
            Progress::Text(text) => format!("data: {}\n\n", choice(json!({"content": text}), None)),
            Progress::Calling { .. } | Progress::Called { .. } => ": working\n\n".to_owned(),
            Progress::Ended(Err(error)) => {
                format!("data: {}\n\n", json!({"error": complaint(&error.into())}))
            }
            Progress::Ended(Ok(answer)) => {
                let mut total = chunk(json!([]));
                total["usage"] = usage(answer.usage);
                let total = if wants_usage { format!("data: {total}\n\n") } else { String::new() };
                format!("data: {}\n\n{total}data: [DONE]\n\n", choice(json!({}), Some("stop")))
            }
        }
    }
}

fn envelope(head: &Value, object: &str, choices: Value) -> Value {
    let mut body = head.clone();
    (body["object"], body["choices"]) = (object.into(), choices);
    body
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total(),
    })
}

fn complaint(error: &ApiError) -> Value {
    let kind = if error.status.is_server_error() { "server_error" } else { "invalid_request_error" };
    json!({"message": error.to_string(), "type": kind, "param": null, "code": null})
}

fn in_dialect(error: ApiError) -> ApiError {
    let complaint = complaint(&error);
    error.with("error", complaint)
}
