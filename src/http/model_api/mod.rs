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
    /// With no agents, any name will do: some clients cannot be told which model to ask for.
    fn agent(&self, brain: &Brain) -> Option<String> {
        let name = self.model.trim_end_matches(":latest");
        if matches!(name, "" | ANY_AGENT) || brain.agents().agents.is_empty() {
            None
        } else {
            Some(name.to_owned())
        }
    }

    fn chat(&self, brain: &Brain) -> Result<Chat, ApiError> {
        if self.messages.last().is_some_and(ClientMessage::has_more_than_text) {
            return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "CAESAR reads text only"));
        }
        let messages = self.messages.iter().filter_map(ClientMessage::message).collect();
        Ok(Chat { messages, agent: self.agent(brain), ..Chat::default() })
    }
}

impl ClientMessage {
    /// `None` for the client's own tool calls and their results.
    fn message(&self) -> Option<Message> {
        let role = match self.role.as_str() {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => return None,
        };
        let texts: Vec<_> =
            self.parts().filter_map(|part| part["text"].as_str()).chain(self.content.as_str()).collect();
        Some(Message::new(role, texts.join("\n")))
            .filter(|message| role == Role::User || !message.content.is_empty())
    }

    fn has_more_than_text(&self) -> bool {
        self.images.as_ref().is_some_and(|images| !images.is_empty())
            || self.parts().any(|part| !part["text"].is_string())
    }

    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }
}

async fn model_names(brain: &Brain, caller: &Caller, source: Source) -> Vec<String> {
    let agents = brain.reachable(caller, source).await;
    [ANY_AGENT.to_owned()].into_iter().chain(agents.iter().map(|agent| agent.name.clone())).collect()
}
