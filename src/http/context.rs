//! What a plugin may ask of the daemon, on a token that is good for these routes and that plugin alone.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use caesar_brain::BrainError;
use caesar_config::settings::Task;
use caesar_gate::Origin;
use caesar_legion::plugin::Guest;
use caesar_llm::{Message, Request, Role, SystemPrompt, Usage};
use caesar_store::{Entry, TokenUse};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::body::JsonBody;
use super::{ApiError, Shared, access};
use crate::praetor::Praetor;

pub(super) struct Plugin(pub(super) Arc<Guest>);

impl FromRequestParts<Arc<Praetor>> for Plugin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, praetor: &Arc<Praetor>) -> Result<Self, ApiError> {
        match access::bearer(&parts.headers).and_then(|token| praetor.legion.plugin_with_token(token)) {
            Some(guest) if guest.may_ask() => Ok(Self(guest)),
            Some(_) => Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "this plugin has used its requests for this minute",
            )),
            None => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "send CAESAR_PLUGIN_TOKEN as `Authorization: Bearer <token>`",
            )),
        }
    }
}

pub(super) async fn settings(Plugin(guest): Plugin) -> Json<Value> {
    Json(json!({"worker_id": guest.id, "caesar_version": crate::VERSION, "settings": guest.settings}))
}

#[derive(Deserialize)]
pub(super) struct Note {
    event_type: String,
    #[serde(default)]
    payload: Map<String, Value>,
}

/// The type gets the plugin's own prefix, so that no plugin can write a row that looks like CAESAR's.
pub(super) async fn audit(
    State(praetor): Shared,
    Plugin(guest): Plugin,
    JsonBody(note): JsonBody<Note>,
) -> Result<Json<Value>, ApiError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
    if !(1..=64).contains(&note.event_type.len()) || !note.event_type.chars().all(is_plain) {
        return Err(ApiError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "event_type is up to 64 letters, digits, _ and dots",
        ));
    }
    let event_type = format!("plugin.{}.{}", guest.id, note.event_type);
    let id = praetor.store.record(Entry::new(event_type.clone(), note.payload.into())).await?;
    Ok(Json(json!({"audit_log_id": id, "event_type": event_type})))
}

#[derive(Deserialize)]
pub(super) struct Question {
    prompt: String,
    system: Option<String>,
}

/// One answer, with no tools and nothing of the house.
pub(super) async fn llm(
    State(praetor): Shared,
    Plugin(guest): Plugin,
    JsonBody(question): JsonBody<Question>,
) -> Result<Json<Value>, ApiError> {
    let system = SystemPrompt {
        stable: question.system.unwrap_or_else(|| "Be brief.".into()),
        volatile: String::new(),
    };
    let messages = [Message::new(Role::User, question.prompt)];
    let completion = praetor.llm.complete(Request::new(Task::Proactive, &system, &messages)).await;
    let completion = completion.map_err(|error| BrainError::Model { error, has_acted: false })?;
    let answer =
        json!({"text": completion.message.content, "model": completion.model, "usage": completion.usage});
    let Usage { input_tokens, output_tokens } = completion.usage;
    praetor.store.note(TokenUse::today("plugin", &completion.model, input_tokens, output_tokens));
    praetor.store.note(Entry::new(
        "llm.called",
        json!({"plugin": guest.id, "prompt": messages[0].content, "answer": answer}),
    ));
    Ok(Json(answer))
}

/// Through the gate, as a run that no person started.
pub(super) async fn tool(
    State(praetor): Shared,
    Plugin(guest): Plugin,
    Path(name): Path<String>,
    JsonBody(input): JsonBody<Value>,
) -> Result<Json<Value>, ApiError> {
    let mut origin = Origin { trigger: Some(format!("plugin:{}", guest.id)), ..Origin::person() };
    origin.decision_id = format!("plugin-{}-{:.12}", guest.id, origin.decision_id);
    let origin = Arc::new(origin);
    let done = praetor.gate.call(&origin, &name, input).await?;
    Ok(Json(json!({"result": done.result, "decision_id": origin.decision_id})))
}
