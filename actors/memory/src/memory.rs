//! The handle to all that is remembered.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::{Settings, settings};
use caesar_llm::Gateway;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_types::Audience;
use tokio::time::timeout;

use crate::background_job;
use crate::chat_analyser::ChatAnalyserJob;
use crate::conversation::ConversationLocks;
use crate::embed::Embedder;
use crate::episodes::Summariser;
use crate::extractor::Extractor;
use crate::recall::{Indexer, RecallKind, VectorCache};
use crate::retention::Sweeper;

/// How long a reply waits for the search for similar episodes.
const RECALL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Memory {
    pub(crate) settings: Arc<settings::Memory>,
    pub(crate) store: Store,
    pub(crate) llm: Gateway,
    pub(crate) embedder: Option<Arc<Embedder>>,
    pub(crate) vector_cache: VectorCache,
    pub(crate) conversation_locks: ConversationLocks,
    /// Whether anything uses the search index, so that the indexer must run.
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
            vector_cache: VectorCache::default(),
            conversation_locks: ConversationLocks::default(),
            is_searchable: memory.embedding.is_some()
                || settings.legion.is_worker_enabled(RecallKind::Search.worker_id()),
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        let (supervisor, settings) = (Supervisor::new("memory"), &self.settings);
        if settings.extracts_facts {
            supervisor.add(background_job::child(self, ChatAnalyserJob(Extractor)));
        }
        if settings.keeps_episodes {
            supervisor.add(background_job::child(self, ChatAnalyserJob(Summariser)));
        }
        if self.is_searchable {
            supervisor.add(background_job::child(self, Indexer));
        }
        if let Some(days) = settings.retention_days {
            supervisor.add(background_job::child(self, Sweeper::new(days)));
        }
        supervisor
    }

    /// The facts, and the episodes that are similar to `user_text`, as text for a prompt. A part that fails
    /// is left empty, so that the chat still gets a reply.
    pub async fn facts_and_episodes(&self, user_text: &str, audience: &Audience) -> (String, String) {
        // The facts come from the owner's chats.
        let facts =
            if audience.named_caller.is_none() { self.facts_for_prompt().await } else { Ok(String::new()) };
        let facts = facts.inspect_err(|error| tracing::warn!(%error, "cannot read the facts"));
        let episodes = if self.settings.keeps_episodes {
            timeout(RECALL_TIMEOUT, self.similar_episodes(user_text, audience))
                .await
                .ok()
                .and_then(Result::ok)
        } else {
            None
        };
        (facts.unwrap_or_default(), episodes.unwrap_or_default())
    }
}
