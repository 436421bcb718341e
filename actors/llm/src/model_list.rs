//! Asks a server which models it has, and picks one when the settings name none.

use caesar_config::settings::Provider;
use reqwest::Method;
use serde_json::{Value, json};

use crate::LlmError;
use crate::provider_client::ProviderClient;
use crate::wire_format::array_items;

/// Parts of the names of models that cannot chat.
const NON_CHAT_NAME_PARTS: [&str; 7] = ["embed", "rerank", "whisper", "tts", "moderation", "guard", "ocr"];
/// Ollama is asked about no more models than this.
const MAX_MODELS_INSPECTED: usize = 32;

pub(crate) struct ListedModel {
    pub(crate) name: String,
    can_chat: bool,
    /// `None` if the list does not say.
    can_call_tools: Option<bool>,
}

impl ListedModel {
    fn read(entry: &Value) -> Option<Self> {
        let name = entry["id"].as_str().or(entry["name"].as_str())?.to_owned();
        let is_encoder = entry["details"]["family"].as_str().is_some_and(|family| family.contains("bert"));
        let can_chat =
            !is_encoder && !NON_CHAT_NAME_PARTS.iter().any(|word| name.to_lowercase().contains(word));
        // Ollama and LM Studio list capabilities, Mistral has a flag, and OpenRouter lists parameters.
        let abilities = entry["capabilities"].as_array().or(entry["supported_parameters"].as_array());
        let can_call_tools = match abilities {
            Some(abilities) => {
                Some(abilities.iter().any(|ability| ability == "tools" || ability == "tool_use"))
            }
            None => entry["capabilities"]["function_calling"].as_bool(),
        };
        Some(Self { name, can_chat, can_call_tools })
    }
}

impl ProviderClient<'_> {
    /// The server's models, in its own order.
    pub(crate) async fn list_models(self) -> Result<Vec<ListedModel>, LlmError> {
        let (path, key) = match self.provider {
            Provider::Anthropic => ("v1/models", "data"),
            Provider::OpenAi => ("models", "data"),
            Provider::Ollama => ("api/tags", "models"),
        };
        let list = self.fetch_json(self.request(Method::GET, path)).await?;
        Ok(array_items(&list[key]).iter().filter_map(ListedModel::read).collect())
    }

    /// The first chat model that can call tools, or else the first chat model.
    pub(crate) async fn choose_model(self) -> Result<Option<String>, LlmError> {
        let mut models = self.list_models().await?;
        models.retain(|model| model.can_chat);
        for (position, model) in models.iter().enumerate() {
            let can_call_tools = match model.can_call_tools {
                None if models.len() > 1 && position < MAX_MODELS_INSPECTED => {
                    self.ollama_has_capability(&model.name, "tools").await
                }
                listed => listed,
            };
            if can_call_tools == Some(true) {
                return Ok(Some(model.name.clone()));
            }
        }
        Ok(models.into_iter().next().map(|model| model.name))
    }

    /// Whether a model has a capability. `None` if the provider is not Ollama, or does not say.
    pub(crate) async fn ollama_has_capability(self, model: &str, capability: &str) -> Option<bool> {
        if self.provider != Provider::Ollama {
            return None;
        }
        let request = self.request(Method::POST, "api/show").json(&json!({"model": model}));
        let details = self.fetch_json(request).await.ok()?;
        Some(details["capabilities"].as_array()?.iter().any(|listed| listed == capability))
    }
}
