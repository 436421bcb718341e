//! What is remembered, how it is found again, and for how long.

use std::time::Duration;

use super::reader::{Reader, parse_choice};
use crate::{Endpoint, Secret};

#[derive(Debug, Clone)]
pub struct Memory {
    /// `None` keeps everything.
    pub retention_days: Option<u32>,
    /// How often what is older than `retention_days` is deleted.
    pub sweep_interval: Duration,
    pub extracts_facts: bool,
    pub keeps_episodes: bool,
    /// How often a model extracts facts and episodes from new chats.
    pub extraction_interval: Duration,
    /// How many chats are read each time.
    pub extraction_batch_size: u32,
    /// How long new audit rows gather before they are indexed for recall.
    pub index_interval: Duration,
    pub indexed_event_types: Vec<String>,
    pub embedding: Option<Embedding>,
    /// The default and maximum number of results of `recall_memory`.
    pub recall_memory_default_and_max: (u32, u32),
    /// The default and maximum number of results of `semantic_recall`.
    pub semantic_recall_default_and_max: (u32, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EmbeddingProvider {
    Local,
    Ollama,
    OpenAi,
    Voyage,
}

#[derive(Debug, Clone)]
pub struct Embedding {
    pub provider: EmbeddingProvider,
    /// For the local embedder, a folder.
    pub model: Option<String>,
    pub dimensions: Option<u32>,
    pub voyage_url: Endpoint,
    pub voyage_api_key: Option<Secret>,
}

impl Memory {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let mut limits = |default: (&str, u32), max: (&str, u32)| {
            let mut limit = |(name, otherwise)| reader.number(name, 1..=1000).unwrap_or(otherwise);
            (limit(default), limit(max))
        };
        let recall_memory_default_and_max =
            limits(("LEGION__RECALL_DEFAULT_LIMIT", 10), ("LEGION__RECALL_MAX_LIMIT", 100));
        let semantic_recall_default_and_max =
            limits(("SEMANTIC__TOP_K_DEFAULT", 5), ("SEMANTIC__TOP_K_MAX", 50));
        let default_types = || vec!["chat.completed".to_owned(), "trigger.completed".to_owned()];
        Self {
            retention_days: Some(reader.number("MEMORY__RETENTION_DAYS", 0..=365_000).unwrap_or(90))
                .filter(|&days| days > 0),
            sweep_interval: reader.seconds("MEMORY__SWEEP_INTERVAL_SECONDS", 3600.0),
            extracts_facts: reader.get("MEMORY__FACTS_EXTRACT__ENABLED").unwrap_or(false),
            keeps_episodes: reader.get("MEMORY__EPISODES__ENABLED").unwrap_or(false),
            extraction_interval: reader.seconds("MEMORY__FACTS_EXTRACT__INTERVAL_SECONDS", 60.0),
            extraction_batch_size: reader.number("MEMORY__FACTS_EXTRACT__BATCH_SIZE", 1..=1000).unwrap_or(8),
            index_interval: reader.seconds("SEMANTIC__INDEXER_INTERVAL_SECONDS", 1.0),
            indexed_event_types: reader
                .get("SEMANTIC__INDEXED_EVENT_TYPES")
                .filter(|types: &Vec<_>| !types.is_empty())
                .unwrap_or_else(default_types),
            embedding: Embedding::read(reader),
            recall_memory_default_and_max,
            semantic_recall_default_and_max,
        }
    }
}

impl Embedding {
    fn read(reader: &mut Reader) -> Option<Self> {
        let is_enabled = reader.get("SEMANTIC__ENABLED").unwrap_or(false);
        let providers = [
            ("local", EmbeddingProvider::Local),
            ("ollama", EmbeddingProvider::Ollama),
            ("openai", EmbeddingProvider::OpenAi),
            ("voyage", EmbeddingProvider::Voyage),
        ];
        let (provider, model) = (
            reader.get_with("SEMANTIC__PROVIDER", |text| parse_choice(text, &providers)),
            reader.get::<String>("SEMANTIC__MODEL"),
        );
        let voyage_api_key = reader.secret("SEMANTIC__VOYAGE_API_KEY");
        // CAESAR 0.4 knew only Voyage, so its settings name no provider.
        let is_from_0_4 =
            voyage_api_key.is_some() || model.as_ref().is_some_and(|model| model.starts_with("voyage-"));
        let embedding = Self {
            provider: provider.unwrap_or(if is_from_0_4 {
                EmbeddingProvider::Voyage
            } else {
                EmbeddingProvider::Local
            }),
            model,
            dimensions: reader.number("SEMANTIC__EMBEDDING_DIM", 1..=16_384),
            voyage_url: reader
                .get("SEMANTIC__VOYAGE_BASE_URL")
                .or_else(|| "https://api.voyageai.com/v1".parse().ok())?,
            voyage_api_key,
        };
        if is_enabled { Some(embedding) } else { None }
    }
}
