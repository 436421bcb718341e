//! `memory.indexer`: builds the full-text index first, since it needs no embedder, and then the vectors.

use std::time::Duration;

use caesar_store::{AuditRow, Change, Memo, Query, StoreError, Tx};
use caesar_supervisors::{Fault, Heartbeat};
use caesar_types::{AuditId, Event, EventType};
use serde_json::Value;

use super::vectors::quantise;
use crate::Memory;
use crate::background_job::{BackgroundJob, cursor, move_cursor};
use crate::chat_analyser::CompletedChat;
use crate::embed::{EmbedError, Embedder, InputType};

/// How many audit rows are added to the full-text index at a time.
const FULL_TEXT_BATCH: u32 = 200;
/// How many chunks are embedded at a time.
const VECTORS_BATCH: u32 = 16;
const MAX_CHUNK_CHARS: usize = 1500;
/// The memo that holds the model's name and the last chunk that it has embedded.
const PROGRESS_MEMO_TOPIC: &str = "embedding";
const PROGRESS_MEMO_KEY: &str = "progress";

#[derive(Clone)]
pub(crate) struct Indexer;

impl BackgroundJob for Indexer {
    const NAME: &'static str = "memory.indexer";

    fn delay(&self, memory: &Memory) -> Duration {
        memory.settings.index_interval
    }

    fn is_woken_by(&self, memory: &Memory, event_type: &str) -> bool {
        event_type == EventType::EpisodeAdded.name()
            || memory.settings.indexed_event_types.iter().any(|family| event_type.starts_with(family))
    }

    async fn catch_up(&self, memory: &Memory, heartbeat: &Heartbeat) -> Result<Duration, Fault> {
        loop {
            // New rows are found by their words even while a long re-indexing goes on.
            while index_full_text(memory).await.map_err(Fault::waiting)? {
                heartbeat.beat().await;
            }
            match &memory.embedder {
                Some(embedder) if heartbeat.wait(index_vectors(memory, embedder)).await? => heartbeat.ready(),
                _ => return Ok(Duration::MAX),
            }
        }
    }
}

/// Adds one batch of audit rows to the full-text index. Returns whether there were any.
async fn index_full_text(memory: &Memory) -> Result<bool, StoreError> {
    let (after, event_types) =
        (Some(cursor(memory, Indexer::NAME).await?), memory.settings.indexed_event_types.clone());
    let rows = memory
        .store
        .reader()
        .rows(&Query { after, event_types, limit: FULL_TEXT_BATCH, ..Query::default() })
        .await?;
    let Some(last) = rows.last() else { return Ok(false) };
    let chunks = rows
        .iter()
        .map(|row| Chunk { audit_log_id: row.id, is_episode: false, text: searchable_text(row) })
        .filter(|chunk| !chunk.text.is_empty());
    memory.store.write((chunks.collect::<Vec<_>>(), move_cursor(Indexer::NAME, last.id))).await.map(|_| true)
}

fn searchable_text(row: &AuditRow) -> String {
    let text = match (row.event(), row.json()) {
        (Event::ChatCompleted(chat_ended), _) => {
            let chat = CompletedChat::from_row(row, &chat_ended);
            format!("{}\n{}", chat.user_text, chat.reply)
        }
        (run @ Event::RunCompleted(_), _) => run.reply().unwrap_or_default().to_owned(),
        (_, Value::Object(mut payload)) => {
            payload.remove("decision_id");
            format!("{} {}", row.event_type, Value::from(payload))
        }
        _ => String::new(),
    };
    text.trim().chars().take(MAX_CHUNK_CHARS).collect()
}

/// Embeds one batch of chunks. Returns whether there were any.
async fn index_vectors(memory: &Memory, embedder: &Embedder) -> Result<bool, Fault> {
    let (reader, model) = (memory.store.reader(), embedder.name());
    let mut memos = reader.memos::<(String, i64)>(PROGRESS_MEMO_TOPIC).await.map_err(Fault::waiting)?;
    let last_embedded_id = match memos.remove(PROGRESS_MEMO_KEY) {
        Some((embedded_by, chunk_id)) if embedded_by == model => chunk_id,
        _ => 0,
    };
    let chunks = sqlx::query_as("SELECT id, text FROM recall_chunks WHERE id > ? ORDER BY id LIMIT ?");
    let chunks: Vec<(i64, String)> = chunks
        .bind(last_embedded_id)
        .bind(VECTORS_BATCH)
        .fetch_all(reader.pool())
        .await
        .map_err(Fault::waiting)?;
    let Some(&(last_chunk_id, _)) = chunks.last() else { return Ok(false) };

    embedder.download_if_missing().await?;
    let (ids, texts): (Vec<_>, Vec<_>) = chunks.into_iter().unzip();
    let vectors = match embedder.embed(texts.clone(), InputType::Document).await {
        Ok(vectors) => ids.into_iter().zip(vectors).collect(),
        Err(EmbedError::Refused(_)) => embed_one_by_one(embedder, ids.into_iter().zip(texts)).await?,
        Err(error) => return Err(error.into()),
    };
    let rows = vectors.into_iter().map(|(chunk_id, vector)| SaveVector {
        chunk_id,
        model: model.to_owned(),
        vector: quantise(&vector),
    });
    let progress = Memo::set(PROGRESS_MEMO_TOPIC, PROGRESS_MEMO_KEY, (model, last_chunk_id));
    memory.store.write((rows.collect::<Vec<_>>(), progress)).await.map(|_| true).map_err(Fault::waiting)
}

/// Embeds each text in its own request. One that is refused gets no vector, and is found only by its words.
async fn embed_one_by_one(
    embedder: &Embedder,
    chunks: impl Iterator<Item = (i64, String)>,
) -> Result<Vec<(i64, Vec<f32>)>, EmbedError> {
    // If even this is refused, the fault is not in the texts.
    embedder.embed(vec!["hello".into()], InputType::Document).await?;
    let mut vectors = Vec::new();
    for (id, text) in chunks {
        match embedder.embed(vec![text], InputType::Document).await {
            Ok(only) => vectors.extend(only.into_iter().map(|vector| (id, vector))),
            Err(error @ EmbedError::Refused(_)) => {
                tracing::warn!(chunk = id, %error, "left a text out of the vectors")
            }
            Err(error) => return Err(error),
        }
    }
    Ok(vectors)
}

/// The searchable text of one audit row or episode.
pub(crate) struct Chunk {
    pub(crate) audit_log_id: AuditId,
    pub(crate) is_episode: bool,
    pub(crate) text: String,
}

/// It selects from `audit_log`, so that nothing is inserted if retention has removed the row meanwhile.
impl Change for Chunk {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert = sqlx::query(
            "INSERT OR IGNORE INTO recall_chunks (audit_log_id, is_episode, text) SELECT id, ?, ?
             FROM audit_log WHERE id = ?",
        );
        insert
            .bind(self.is_episode)
            .bind(&self.text)
            .bind(self.audit_log_id.0)
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

struct SaveVector {
    chunk_id: i64,
    model: String,
    vector: Vec<u8>,
}

impl Change for SaveVector {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert =
            sqlx::query("REPLACE INTO recall_vectors SELECT id, ?, ? FROM recall_chunks WHERE id = ?");
        insert.bind(&self.model).bind(&self.vector).bind(self.chunk_id).execute(&mut *tx.db).await.map(drop)
    }
}
