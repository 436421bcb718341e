//! CAESAR as a model, for clients that speak OpenAI's or Ollama's protocol.
//!
//! A client's tools are never offered or run, and its system prompt comes after CAESAR's own rules.

pub(super) mod ollama;
pub(super) mod openai;

use axum::http::StatusCode;
use caesar_brain::{Brain, Chat};
use caesar_config::agents::ANY_AGENT;
use caesar_gate::Caller;
use caesar_types::{Message, Role, Source};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::error::ApiError;

/// The fields that both protocols share. The rest are ignored.
#[derive(Deserialize, ToSchema)]
pub(super) struct ModelRequest {
    #[serde(default, alias = "name")]
    model: String,
    #[serde(default)]
    messages: Vec<ClientMessage>,
    stream: Option<bool>,
    #[serde(default)]
    stream_options: Value,
}

#[derive(Deserialize, ToSchema)]
struct ClientMessage {
    role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    content: Value,
    #[serde(default)]
    images: Option<Vec<Value>>,
}

impl ModelRequest {
    /// The agent that `model` names. With no agents set up, any name is accepted, because some clients
    /// cannot be told which model to ask for.
    fn agent(&self, brain: &Brain) -> Option<String> {
        let name = self.model.trim_end_matches(":latest");
        if matches!(name, "" | ANY_AGENT) || brain.agents().agents.is_empty() {
            None
        } else {
            Some(name.to_owned())
        }
    }

    fn to_chat(&self, brain: &Brain) -> Result<Chat, ApiError> {
        if self.messages.last().is_some_and(ClientMessage::has_more_than_text) {
            return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "CAESAR reads text only"));
        }
        let messages = self.messages.iter().filter_map(ClientMessage::to_message).collect();
        Ok(Chat { messages, agent: self.agent(brain), ..Chat::default() })
    }
}

impl ClientMessage {
    /// `None` for the client's own tool calls and their results.
    fn to_message(&self) -> Option<Message> {
        let role = match self.role.as_str() {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => return None,
        };
        let texts: Vec<_> = self
            .content_parts()
            .filter_map(|part| part["text"].as_str())
            .chain(self.content.as_str())
            .collect();
        let message = Message::new(role, texts.join("\n"));
        if role == Role::User || !message.content.is_empty() { Some(message) } else { None }
    }

    fn has_more_than_text(&self) -> bool {
        self.images.as_ref().is_some_and(|images| !images.is_empty())
            || self.content_parts().any(|part| !part["text"].is_string())
    }

    fn content_parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }
}

/// The names that a client may give as `model`: `ANY_AGENT`, and each agent that the caller may use.
async fn model_names(brain: &Brain, caller: &Caller, source: Source) -> Vec<String> {
    let agents = brain.accessible_agents(caller, source).await;
    [ANY_AGENT.to_owned()].into_iter().chain(agents.iter().map(|agent| agent.name.clone())).collect()
}
