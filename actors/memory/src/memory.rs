//! The handle to all that is remembered.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::{Settings, settings};
use caesar_llm::Gateway;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_types::Audience;
use tokio::time::timeout;

use crate::background;
use crate::conversation::Locks;
use crate::digest::Follower;
use crate::embed::Embedder;
use crate::episodes::Summariser;
use crate::extractor::Extractor;
use crate::recall::{Indexer, Recall, Vectors};
use crate::retention::Sweeper;

/// A reply is not kept waiting longer for the sake of episodes.
const RECALL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Memory {
    pub(crate) settings: Arc<settings::Memory>,
    pub(crate) store: Store,
    pub(crate) llm: Gateway,
    pub(crate) embedder: Option<Arc<Embedder>>,
    pub(crate) vectors: Vectors,
    pub(crate) locks: Locks,
    is_searchable: bool,
}

impl Memory {
    pub fn new(settings: &Settings, store: &Store, llm: &Gateway) -> Self {
        let memory = &settings.memory;
        Self {
            settings: Arc::new(memory.clone()),
            store: store.clone(),
            llm: llm.clone(),
            embedder: memory.embedding.as_ref().map(|embedding| Arc::new(Embedder::new(embedding, settings))),
            vectors: Vectors::default(),
            locks: Locks::default(),
            is_searchable: memory.embedding.is_some() || settings.legion.runs(Recall::Search.worker_id()),
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        let (supervisor, settings) = (Supervisor::new("memory"), &self.settings);
        if settings.extracts_facts {
            supervisor.add(background::child(self, Follower(Extractor)));
        }
        if settings.keeps_episodes {
            supervisor.add(background::child(self, Follower(Summariser)));
        }
        if self.is_searchable {
            supervisor.add(background::child(self, Indexer));
        }
        if let Some(days) = settings.retention_days {
            supervisor.add(background::child(self, Sweeper::new(days)));
        }
        supervisor
    }

    /// For a prompt: the facts, which seldom change, and the episodes that are like what was `said`.
    /// A part that cannot be had is left empty, since a reply without it is better than none.
    pub async fn briefing(&self, said: &str, audience: &Audience) -> (String, String) {
        // The facts come from the owner's chats.
        let facts =
            if audience.named_caller.is_none() { self.facts_for_prompt().await } else { Ok(String::new()) };
        let facts = facts.inspect_err(|error| tracing::warn!(%error, "cannot read the facts"));
        let episodes = match self.settings.keeps_episodes {
            true => {
                timeout(RECALL_PATIENCE, self.episodes_like(said, audience)).await.ok().and_then(Result::ok)
            }
            false => None,
        };
        (facts.unwrap_or_default(), episodes.unwrap_or_default())
    }
}
