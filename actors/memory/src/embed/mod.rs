//! Turns text into vectors, on this machine or through a server.

mod bert;
mod download;
mod layers;
mod local;
mod remote;

use caesar_config::Settings;
use caesar_config::settings::{self, Embedding};
use caesar_supervisors::Fault;

use self::local::LocalEmbedder;
use self::remote::RemoteEmbedder;

#[derive(Debug, thiserror::Error)]
pub(crate) enum EmbedError {
    /// The server or the model cannot be used, whatever the texts.
    #[error("{0}")]
    Unavailable(String),
    /// The request was rejected, perhaps because of its texts.
    #[error("{0}")]
    Refused(String),
}

/// Every error is retried, even a wrong setting, because the indexer must keep indexing words.
impl From<EmbedError> for Fault {
    fn from(error: EmbedError) -> Self {
        Self::waiting(error)
    }
}

/// Whether a text is to be indexed or searched for. Voyage embeds the two differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InputType {
    Document,
    Query,
}

pub(crate) enum Embedder {
    Local(LocalEmbedder),
    Remote(RemoteEmbedder),
}

impl Embedder {
    pub(crate) fn new(embedding: &Embedding, settings: &Settings) -> Self {
        match embedding.provider {
            settings::EmbeddingProvider::Local => {
                Self::Local(LocalEmbedder::new(embedding, &settings.database))
            }
            _ => Self::Remote(RemoteEmbedder::new(embedding, &settings.llm)),
        }
    }

    /// Stored with each vector. When it changes, everything is embedded again.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Local(local) => &local.name,
            Self::Remote(remote) => &remote.name,
        }
    }

    /// Fetches what is missing. It may take minutes, so only the indexer calls it.
    pub(crate) async fn download_if_missing(&self) -> Result<(), EmbedError> {
        match self {
            Self::Local(local) => local.download_if_missing().await,
            Self::Remote(_) => Ok(()),
        }
    }

    /// One vector for each text.
    pub(crate) async fn embed(
        &self,
        texts: Vec<String>,
        input_type: InputType,
    ) -> Result<Vec<Vec<f32>>, EmbedError> {
        match self {
            Self::Local(local) => local.embed(texts).await,
            Self::Remote(remote) => remote.embed(texts, input_type).await,
        }
    }
}

/// Has an embedding server embed one word, and gives its name. `None` if there is no such server.
pub async fn probe_embedder(settings: &Settings) -> Option<Result<String, String>> {
    let Embedder::Remote(remote) = Embedder::new(settings.memory.embedding.as_ref()?, settings) else {
        return None;
    };
    let embedded = remote.embed(vec!["hello".into()], InputType::Query).await;
    Some(embedded.map(|_| remote.name).map_err(|error| error.to_string()))
}
