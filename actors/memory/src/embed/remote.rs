//! Embeddings from Ollama, an OpenAI-compatible server, or Voyage.

use std::time::Duration;

use caesar_config::Secret;
use caesar_config::settings::{Embedding, EmbeddingProvider, Llm, Provider};
use caesar_net::{describe_error, excerpt, read_body};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{EmbedError, InputType};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 32 << 20;

pub(crate) struct RemoteEmbedder {
    pub(super) name: String,
    url: Url,
    api_key: Option<Secret>,
    /// All of a request but its texts.
    body: Value,
    sends_input_type: bool,
}

/// Ollama fills `embeddings`, and the other providers `data`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct EmbeddingsResponse {
    embeddings: Vec<Vec<f32>>,
    data: Vec<IndexedEmbedding>,
}

#[derive(Deserialize)]
struct IndexedEmbedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl RemoteEmbedder {
    pub(super) fn new(embedding: &Embedding, llm: &Llm) -> Self {
        let (ollama, openai) =
            (llm.provider_settings(Provider::Ollama), llm.provider_settings(Provider::OpenAi));
        let (provider, url, api_key, default_model, dimensions_field) = match embedding.provider {
            EmbeddingProvider::Voyage => (
                "voyage",
                embedding.voyage_url.join("embeddings"),
                &embedding.voyage_api_key,
                "voyage-3.5",
                "output_dimension",
            ),
            EmbeddingProvider::OpenAi => (
                "openai",
                openai.base_url.join("embeddings"),
                &openai.api_key,
                "text-embedding-3-small",
                "dimensions",
            ),
            _ => ("ollama", ollama.base_url.join("api/embed"), &None, "all-minilm", "dimensions"),
        };
        let model = embedding.model.as_deref().unwrap_or(default_model);
        let (mut name, mut body) = (format!("{provider}:{model}"), json!({"model": model}));
        if let Some(dimensions) = embedding.dimensions {
            name += &format!("/{dimensions}");
            body[dimensions_field] = dimensions.into();
        }
        Self {
            name,
            url,
            api_key: api_key.clone(),
            body,
            sends_input_type: embedding.provider == EmbeddingProvider::Voyage,
        }
    }

    pub(super) async fn embed(
        &self,
        texts: Vec<String>,
        input_type: InputType,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        let (name, count, mut body) = (&self.name, texts.len(), self.body.clone());
        body["input"] = texts.into();
        if self.sends_input_type {
            body["input_type"] = if input_type == InputType::Query { "query" } else { "document" }.into();
        }
        let mut request = caesar_net::client().post(self.url.clone()).timeout(TIMEOUT).json(&body);
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key.expose());
        }
        let response = request.send().await.map_err(|error| {
            EmbedError::Unavailable(format!("{name} cannot be reached: {}", describe_error(&error)))
        })?;
        let status = response.status();
        let answer = read_body(response, MAX_ANSWER_BYTES)
            .await
            .map_err(|error| EmbedError::Unavailable(format!("{name}: {error}")))?;
        if !status.is_success() {
            let mut text = String::from_utf8_lossy(&answer).into_owned();
            if let Some(key) = &self.api_key {
                text = key.scrub(&text);
            }
            let message =
                format!("{name} answered {status}: {}; check the CAESAR_SEMANTIC__ settings", excerpt(&text));
            return Err(if matches!(status.as_u16(), 400 | 413 | 422 | 500) {
                EmbedError::Refused(message)
            } else {
                EmbedError::Unavailable(message)
            });
        }
        let EmbeddingsResponse { mut embeddings, mut data } =
            serde_json::from_slice(&answer).unwrap_or_default();
        data.sort_by_key(|indexed| indexed.index);
        embeddings.extend(data.into_iter().map(|indexed| indexed.embedding));
        let is_complete =
            embeddings.len() == count && embeddings.iter().all(|vector| (1..=16_384).contains(&vector.len()));
        if !is_complete {
            return Err(EmbedError::Unavailable(format!(
                "{name} did not answer with a vector for each text"
            )));
        }
        Ok(embeddings)
    }
}
