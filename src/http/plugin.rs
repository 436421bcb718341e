//! The routes that plugins call. Each plugin has its own token, which works only under `/plugin`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use caesar_brain::BrainError;
use caesar_config::settings::ModelTask;
use caesar_gate::{Caller, Gate, Origin};
use caesar_llm::{Gateway, Request, SystemPrompt};
use caesar_store::{DailyTokenUsage, NewAuditRow, Store};
use caesar_types::event::{ModelAnswer, PluginAskedModel};
use caesar_types::{AuditId, CallLimits, DecisionId, Event, Initiator, Message, Role, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::auth::AuthenticatedPlugin;
use super::body::JsonBody;
use super::error::ApiError;

#[derive(Serialize, ToSchema)]
pub(super) struct PluginSettings {
    worker_id: String,
    caesar_version: &'static str,
    settings: Value,
}

/// A plugin's settings that are not secret
#[utoipa::path(
    get,
    path = "/plugin/settings",
    security(("plugin" = [])),
    responses((status = 200, body = PluginSettings)),
)]
pub(super) async fn settings(AuthenticatedPlugin(plugin): AuthenticatedPlugin) -> Json<PluginSettings> {
    Json(PluginSettings {
        worker_id: plugin.id.clone(),
        caesar_version: crate::VERSION,
        settings: to_json(&plugin.settings),
    })
}

#[derive(Deserialize, ToSchema)]
#[schema(as = NewRow)]
pub(super) struct PluginAuditRequest {
    event_type: String,
    #[serde(default)]
    #[schema(value_type = Object)]
    payload: Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = WrittenRow)]
pub(super) struct PluginAuditResponse {
    audit_log_id: AuditId,
    event_type: String,
}

/// Write an audit row
///
/// The type gets the plugin's own prefix, so that no plugin can write a row that looks like CAESAR's.
#[utoipa::path(
    post,
    path = "/plugin/audit",
    security(("plugin" = [])),
    request_body = PluginAuditRequest,
    responses((status = 200, body = PluginAuditResponse)),
)]
pub(super) async fn write_audit_row(
    State(store): State<Store>,
    AuthenticatedPlugin(plugin): AuthenticatedPlugin,
    JsonBody(row): JsonBody<PluginAuditRequest>,
) -> Result<Json<PluginAuditResponse>, ApiError> {
    let is_allowed_char = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
    if !(1..=64).contains(&row.event_type.len()) || !row.event_type.chars().all(is_allowed_char) {
        return Err(ApiError::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "event_type is up to 64 letters, digits, _ and dots",
        ));
    }
    let event_type = format!("plugin.{}.{}", plugin.id, row.event_type);
    let event = Event::Other { event_type: event_type.clone(), payload: row.payload.into() };
    Ok(Json(PluginAuditResponse { audit_log_id: store.write(NewAuditRow::new(event)).await?, event_type }))
}

#[derive(Deserialize, ToSchema)]
#[schema(as = Question)]
pub(super) struct ModelQuestion {
    prompt: String,
    system: Option<String>,
}

/// Ask the model
///
/// It gives one answer, with no tools and nothing of the house.
#[utoipa::path(
    post,
    path = "/plugin/llm",
    security(("plugin" = [])),
    request_body = ModelQuestion,
    responses((status = 200, body = ModelAnswer)),
)]
pub(super) async fn ask_model(
    State(llm): State<Gateway>,
    State(store): State<Store>,
    AuthenticatedPlugin(plugin): AuthenticatedPlugin,
    JsonBody(ModelQuestion { prompt, system }): JsonBody<ModelQuestion>,
) -> Result<Json<ModelAnswer>, ApiError> {
    let system =
        SystemPrompt { stable: system.unwrap_or_else(|| "Be brief.".into()), volatile: String::new() };
    let messages = [Message::new(Role::User, prompt.clone())];
    let completion = llm.complete(Request::new(ModelTask::Unattended, &system, &messages)).await;
    let completion = completion.map_err(|error| BrainError::Model { error, has_acted: false })?;
    let answer =
        ModelAnswer { text: completion.message.content, model: completion.model, usage: completion.usage };
    store.record_later(DailyTokenUsage::today(
        "plugin",
        &answer.model,
        answer.usage.input_tokens,
        answer.usage.output_tokens,
    ));
    store.audit(Event::PluginAskedModel(PluginAskedModel {
        plugin: plugin.id.clone(),
        prompt,
        answer: answer.clone(),
    }));
    Ok(Json(answer))
}

#[derive(Serialize, ToSchema)]
pub(super) struct ToolAnswer {
    result: Value,
    decision_id: DecisionId,
}

/// Call a tool through the gate
///
/// It is judged like a run that no person started.
#[utoipa::path(
    post,
    path = "/plugin/tools/{name}",
    security(("plugin" = [])),
    request_body = Object,
    responses((status = 200, body = ToolAnswer)),
)]
pub(super) async fn call_tool(
    State(gate): State<Gate>,
    AuthenticatedPlugin(plugin): AuthenticatedPlugin,
    Path(name): Path<String>,
    JsonBody(input): JsonBody<Value>,
) -> Result<Json<ToolAnswer>, ApiError> {
    let (decision_id, initiator) = (DecisionId::for_plugin(&plugin.id), Initiator::Plugin(plugin.id.clone()));
    let origin = Origin::unattended(decision_id.clone(), Caller::SYSTEM, initiator, CallLimits::default());
    let call_result = gate.call(&Arc::new(origin), &name, input).await?;
    Ok(Json(ToolAnswer { result: call_result.output.to_json(), decision_id }))
}
