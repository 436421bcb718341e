//! Turns a request in OpenAI's or Ollama's protocol into a chat.

use caesar_brain::{Brain, Chat, MAX_IMAGES};
use caesar_config::agents::ROUTER_MODEL_NAME;
use caesar_images::Picture;
use caesar_types::{Image, Message, Role, is_chat_client_title_request};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::http::body::{MAX_JSON_BYTES, too_large};
use crate::http::error::ApiError;

/// The fields of either protocol that CAESAR uses. The rest are ignored.
#[derive(Deserialize, ToSchema)]
pub(in crate::http) struct ModelRequest {
    #[serde(default, alias = "name")]
    pub(super) model: String,
    #[serde(default)]
    pub(super) messages: Vec<ClientMessage>,
    pub(super) stream: Option<bool>,
    #[serde(default)]
    pub(super) stream_options: Value,
    /// Ollama's way to ask for JSON: `"json"`, or a JSON Schema.
    #[serde(default)]
    format: Value,
    /// OpenAI's way to ask for JSON.
    #[serde(default)]
    response_format: Value,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct ClientMessage {
    role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    content: Value,
    /// Ollama's pictures, in base64.
    #[serde(default)]
    images: Option<Vec<Value>>,
}

impl ModelRequest {
    /// The agent that `model` names. With no agents set up, any name is accepted, because some clients
    /// cannot be told which model to ask for.
    pub(super) fn agent(&self, brain: &Brain) -> Option<String> {
        let name = self.model.trim_end_matches(":latest");
        if matches!(name, "" | ROUTER_MODEL_NAME) || brain.agents().agents.is_empty() {
            None
        } else {
            Some(name.to_owned())
        }
    }

    /// `body_bytes` is the size of the request. Only its pictures may take that past the usual limit.
    pub(super) async fn to_chat(&self, brain: &Brain, body_bytes: usize) -> Result<Chat, ApiError> {
        let image_bytes: usize =
            self.messages.iter().flat_map(ClientMessage::attachments).flatten().map(str::len).sum();
        if body_bytes > MAX_JSON_BYTES + image_bytes {
            return Err(too_large(MAX_JSON_BYTES));
        }
        let (messages, answer_schema) = (self.read_messages().await?, self.answer_schema());
        let is_chat_client_title_request = is_chat_client_title_request(&messages);
        let mut chat = Chat {
            messages,
            agent: self.agent(brain),
            answer_schema,
            is_chat_client_title_request,
            ..Chat::default()
        };
        super::speaker_location_in_prompt::set_area_device_and_language(&mut chat);
        Ok(chat)
    }

    /// Only the latest pictures are read. A fault in an earlier message's is passed over, because the client
    /// sends that message again with every turn.
    async fn read_messages(&self) -> Result<Vec<Message>, ApiError> {
        let (mut messages, mut images_left) = (Vec::new(), MAX_IMAGES);
        for (index_from_newest, client_message) in self.messages.iter().rev().enumerate() {
            let Some(mut message) = client_message.text_message() else { continue };
            let attachments =
                if message.role == Role::User { client_message.attachments() } else { Vec::new() };
            if index_from_newest == 0 && attachments.len() > MAX_IMAGES {
                return Err(ApiError::invalid(format!("a message may have {MAX_IMAGES} pictures at most")));
            }
            for attachment in attachments.into_iter().take(images_left) {
                images_left -= 1;
                match read_image(attachment).await {
                    Ok(image) => message.images.push(image),
                    Err(error) if index_from_newest == 0 => return Err(error),
                    Err(_) => {}
                }
            }
            messages.push(message);
        }
        messages.reverse();
        Ok(messages)
    }

    fn answer_schema(&self) -> Option<Value> {
        let schemas = [&self.format, &self.response_format["json_schema"]["schema"]];
        if let Some(schema) = schemas.into_iter().find(|schema| schema.is_object()) {
            Some(schema.clone())
        } else if self.format == "json" || self.response_format["type"] == "json_object" {
            Some(json!({"type": "object"}))
        } else {
            None
        }
    }
}

impl ClientMessage {
    /// `None` for the client's own tool calls and their results.
    fn text_message(&self) -> Option<Message> {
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

    /// All that is not text: a picture's base64, or `None` for a link, a sound or a file.
    fn attachments(&self) -> Vec<Option<&str>> {
        let parts = self.content_parts().filter(|part| !part["text"].is_string()).map(|part| {
            let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str())?;
            Some(url.strip_prefix("data:")?.split_once(";base64,")?.1)
        });
        self.images.iter().flatten().map(Value::as_str).chain(parts).collect()
    }

    fn content_parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }
}

async fn read_image(base64: Option<&str>) -> Result<Image, ApiError> {
    let base64 = base64
        .ok_or_else(|| ApiError::invalid("CAESAR reads text, and pictures in base64. It follows no link"))?;
    Ok(Picture::from_base64(base64).await?.to_model_image())
}
