//! `/api/chat`, `/api/tags`, `/api/show` and `/api/version`. Home Assistant's Assist comes in this way.

use axum::Json;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use caesar_brain::{Answer, BrainError, Progress};
use chrono::Utc;
use serde_json::{Value, json};

use super::{Asked, model_names};
use crate::http::access::Member;
use crate::http::body::JsonBody;
use crate::http::{ApiError, Shared, stream};

const SOURCE: &str = "ollama";
const NEVER_MODIFIED: &str = "1970-01-01T00:00:00Z";

pub(in crate::http) async fn version(member: Result<Member, ApiError>) -> Result<Json<Value>, ApiError> {
    member.map(|_| Json(json!({"version": crate::VERSION}))).map_err(in_dialect)
}

pub(in crate::http) async fn tags(
    State(praetor): Shared,
    member: Result<Member, ApiError>,
) -> Result<Json<Value>, ApiError> {
    let names = model_names(&praetor, &member.map_err(in_dialect)?.by(SOURCE)).await;
    let describe = |name| {
        json!({
            "name": name,
            "model": name,
            "modified_at": NEVER_MODIFIED,
            "size": 0,
            "digest": "",
            "details": details(),
        })
    };
    Ok(Json(json!({"models": names.iter().map(describe).collect::<Value>()})))
}

pub(in crate::http) async fn show(
    State(praetor): Shared,
    member: Result<Member, ApiError>,
    request: Request,
) -> Result<Json<Value>, ApiError> {
    let answer = async {
        let (caller, JsonBody(asked)) = (member?.by(SOURCE), JsonBody::<Asked>::read(request).await?);
        let names = model_names(&praetor, &caller).await;
        if asked.agent(&praetor).is_some_and(|agent| !names.contains(&agent)) {
            return Err(BrainError::NoSuchAgent.into());
        }
        let about = json!({"general.architecture": "caesar"});
        Ok(Json(json!({
            "details": details(),
            "model_info": about,
            "capabilities": ["completion"],
            "modified_at": NEVER_MODIFIED,
        })))
    };
    answer.await.map_err(in_dialect)
}

pub(in crate::http) async fn chat(
    State(praetor): Shared,
    member: Result<Member, ApiError>,
    request: Request,
) -> Result<Response, ApiError> {
    let answer = async {
        let (caller, JsonBody(asked)) = (member?.by(SOURCE), JsonBody::<Asked>::read(request).await?);
        let (chat, model) = (asked.chat(&praetor, caller)?, asked.model);
        // This is how a client asks for a model to be loaded.
        if asked.messages.is_empty() {
            return Ok(Json(ended(part(&model, ""), "load")).into_response());
        }
        if asked.stream == Some(false) {
            let answer = praetor.brain.chat(chat).await?;
            return Ok(Json(counted(part(&model, &answer.message.content), &answer)).into_response());
        }
        let render = move |progress| match progress {
            Progress::Text(text) => format!("{}\n", part(&model, &text)),
            Progress::Calling { .. } | Progress::Called { .. } => String::new(),
            Progress::Ended(Ok(answer)) => format!("{}\n", counted(part(&model, ""), &answer)),
            Progress::Ended(Err(error)) => format!("{}\n", json!({"error": error.to_string()})),
        };
        stream::respond(praetor.brain.stream(chat), "application/x-ndjson", render).await
    };
    answer.await.map_err(in_dialect)
}

fn part(model: &str, content: &str) -> Value {
    json!({
        "model": model,
        "created_at": Utc::now(),
        "message": {"role": "assistant", "content": content},
        "done": false,
    })
}

fn ended(mut part: Value, reason: &str) -> Value {
    (part["done"], part["done_reason"]) = (true.into(), reason.into());
    part
}

fn counted(mut part: Value, Answer { usage, .. }: &Answer) -> Value {
    (part["prompt_eval_count"], part["eval_count"]) = (usage.input_tokens.into(), usage.output_tokens.into());
    ended(part, "stop")
}

fn details() -> Value {
    json!({"format": "", "family": "caesar", "families": ["caesar"], "parameter_size": "", "quantization_level": ""})
}

fn in_dialect(error: ApiError) -> ApiError {
    let complaint = error.to_string();
    error.with("error", complaint.into())
}
