//! The embedder on this machine. It is loaded at its first use, and runs off the async threads.

use std::path::PathBuf;
use std::sync::Arc;

use caesar_config::settings::{Database, Embedding};
use tokio::sync::Mutex;

use super::bert::Bert;
use super::{EmbedError, download};

pub(crate) struct LocalEmbedder {
    pub(super) name: String,
    folder: PathBuf,
    is_default_model: bool,
    model: Arc<Mutex<Option<Bert>>>,
}

impl LocalEmbedder {
    pub(super) fn new(embedding: &Embedding, database: &Database) -> Self {
        let custom_model_path = embedding.model.as_deref().filter(|model| *model != download::DEFAULT_MODEL);
        let folder = match custom_model_path {
            Some(path) => PathBuf::from(path),
            None => database.path.with_file_name("models").join(download::DEFAULT_MODEL),
        };
        Self {
            name: format!("local:{}", custom_model_path.unwrap_or(download::DEFAULT_MODEL)),
            folder,
            is_default_model: custom_model_path.is_none(),
            model: Arc::default(),
        }
    }

    pub(super) async fn download_if_missing(&self) -> Result<(), EmbedError> {
        if self.is_default_model { download::fetch_missing(&self.folder).await } else { Ok(()) }
    }

    /// The model is locked for one text at a time, so a search never waits for a whole batch.
    pub(super) async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, EmbedError> {
        let mut vectors = Vec::new();
        for text in texts {
            let (mut model, folder) = (self.model.clone().lock_owned().await, self.folder.clone());
            let embed = move || {
                let to_load_error = |error| {
                    EmbedError::Unavailable(format!(
                        "cannot load the model in {} (CAESAR_SEMANTIC__MODEL): {error}",
                        folder.display()
                    ))
                };
                let loaded = match model.take() {
                    Some(loaded) => loaded,
                    None => Bert::load(&folder).map_err(to_load_error)?,
                };
                model.insert(loaded).embed(&text).map_err(|error| EmbedError::Refused(error.to_string()))
            };
            vectors.push(
                tokio::task::spawn_blocking(embed)
                    .await
                    .map_err(|panic| EmbedError::Refused(panic.to_string()))??,
            );
        }
        Ok(vectors)
    }
}
