//! The embedder on this machine. It is loaded at its first use, and runs off the async threads.

use std::path::PathBuf;
use std::sync::Arc;

use caesar_config::settings::{Database, Embedding};
use tokio::sync::Mutex;

use super::bert::Bert;
use super::{EmbedError, download};

pub(crate) struct Local {
    pub(super) name: String,
    folder: PathBuf,
    is_default: bool,
    model: Arc<Mutex<Option<Bert>>>,
}

impl Local {
    pub(super) fn new(embedding: &Embedding, database: &Database) -> Self {
        let own = embedding.model.as_deref().filter(|model| *model != download::MODEL);
        let folder =
            own.map_or_else(|| database.path.with_file_name("models").join(download::MODEL), PathBuf::from);
        Self {
            name: format!("local:{}", own.unwrap_or(download::MODEL)),
            folder,
            is_default: own.is_none(),
            model: Arc::default(),
        }
    }

    pub(super) async fn prepare(&self) -> Result<(), EmbedError> {
        if self.is_default { download::complete(&self.folder).await } else { Ok(()) }
    }

    /// The model is taken for one text at a time, so a search never waits for a whole batch.
    pub(super) async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, EmbedError> {
        let mut vectors = Vec::new();
        for text in texts {
            let (mut model, folder) = (self.model.clone().lock_owned().await, self.folder.clone());
            let embed = move || {
                let unusable = |error| {
                    EmbedError::Away(format!(
                        "cannot load the model in {} (CAESAR_SEMANTIC__MODEL): {error}",
                        folder.display()
                    ))
                };
                let loaded = model.take().map_or_else(|| Bert::load(&folder).map_err(unusable), Ok)?;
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
