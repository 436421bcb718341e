//! `memory.indexer`: words first, since they need nothing, and then vectors.

use std::time::Duration;

use caesar_store::{Change, Memo, Query, Row, StoreError, Tx};
use caesar_supervisors::{Fault, Heartbeat};
use caesar_types::{AuditId, Event, EventType};
use serde_json::Value;

use super::vectors::quantise;
use crate::Memory;
use crate::background::{BackgroundJob, cursor, move_cursor};
use crate::digest::Chat;
use crate::embed::{EmbedError, Embedder, Purpose};

const WORDS_BATCH: u32 = 200;
const VECTORS_BATCH: u32 = 16;
const MAX_CHUNK_CHARS: usize = 1500;
/// Holds the model's name and the last chunk that it has embedded.
const PROGRESS: (&str, &str) = ("embedding", "progress");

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
            while index_words(memory).await.map_err(Fault::waiting)? {
                heartbeat.beat().await;
            }
            match &memory.embedder {
                Some(embedder) if heartbeat.wait(index_vectors(memory, embedder)).await? => heartbeat.ready(),
                _ => return Ok(Duration::MAX),
            }
        }
    }
}

/// Gives whether there was anything to do.
async fn index_words(memory: &Memory) -> Result<bool, StoreError> {
    let (after, event_types) =
        (Some(cursor(memory, Indexer::NAME).await?), memory.settings.indexed_event_types.clone());
    let rows = memory
        .store
        .reader()
        .rows(&Query { after, event_types, limit: WORDS_BATCH, ..Query::default() })
        .await?;
    let Some(last) = rows.last() else { return Ok(false) };
    let chunks = rows
        .iter()
        .map(|row| Chunk { of: row.id, is_episode: false, text: text_of(row) })
        .filter(|chunk| !chunk.text.is_empty());
    memory.store.write((chunks.collect::<Vec<_>>(), move_cursor(Indexer::NAME, last.id))).await.map(|_| true)
}

fn text_of(row: &Row) -> String {
    let text = match (row.event(), row.json()) {
        (Event::ChatCompleted(ended), _) => {
            let chat = Chat::of(row, &ended);
            format!("{}\n{}", chat.said, chat.reply)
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

async fn index_vectors(memory: &Memory, embedder: &Embedder) -> Result<bool, Fault> {
    let (reader, model) = (memory.store.reader(), embedder.name());
    let progress =
        reader.memos::<(String, i64)>(PROGRESS.0).await.map_err(Fault::waiting)?.remove(PROGRESS.1);
    let done = progress.filter(|(embedded_by, _)| embedded_by == model).map_or(0, |(_, chunk_id)| chunk_id);
    let chunks = sqlx::query_as("SELECT id, text FROM recall_chunks WHERE id > ? ORDER BY id LIMIT ?");
    let chunks: Vec<(i64, String)> =
        chunks.bind(done).bind(VECTORS_BATCH).fetch_all(reader.pool()).await.map_err(Fault::waiting)?;
    let Some(&(last, _)) = chunks.last() else { return Ok(false) };

    embedder.prepare().await?;
    let (ids, texts): (Vec<_>, Vec<_>) = chunks.into_iter().unzip();
    let vectors = match embedder.embed(texts.clone(), Purpose::Document).await {
        Ok(vectors) => ids.into_iter().zip(vectors).collect(),
        Err(EmbedError::Refused(_)) => one_by_one(embedder, ids.into_iter().zip(texts)).await?,
        Err(error) => return Err(error.into()),
    };
    let rows = vectors.into_iter().map(|(chunk_id, vector)| Embedded {
        chunk_id,
        model: model.to_owned(),
        vector: quantise(&vector),
    });
    let progress = Memo::set(PROGRESS.0, PROGRESS.1, (model, last));
    memory.store.write((rows.collect::<Vec<_>>(), progress)).await.map(|_| true).map_err(Fault::waiting)
}

/// A text that the server will not take is left to be found by its words.
async fn one_by_one(
    embedder: &Embedder,
    chunks: impl Iterator<Item = (i64, String)>,
) -> Result<Vec<(i64, Vec<f32>)>, EmbedError> {
    // If even this is refused, the fault is not in the texts.
    embedder.embed(vec!["hello".into()], Purpose::Document).await?;
    let mut vectors = Vec::new();
    for (id, text) in chunks {
        match embedder.embed(vec![text], Purpose::Document).await {
            Ok(only) => vectors.extend(only.into_iter().map(|vector| (id, vector))),
            Err(error @ EmbedError::Refused(_)) => {
                tracing::warn!(chunk = id, %error, "left a text out of the vectors")
            }
            Err(error) => return Err(error),
        }
    }
    Ok(vectors)
}

pub(crate) struct Chunk {
    pub(crate) of: AuditId,
    pub(crate) is_episode: bool,
    pub(crate) text: String,
}

/// These select from their source, which retention may have removed meanwhile.
impl Change for Chunk {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert = sqlx::query(
            "INSERT OR IGNORE INTO recall_chunks (audit_log_id, is_episode, text) SELECT id, ?, ?
             FROM audit_log WHERE id = ?",
        );
        insert.bind(self.is_episode).bind(&self.text).bind(self.of.0).execute(&mut *tx.db).await.map(drop)
    }
}

struct Embedded {
    chunk_id: i64,
    model: String,
    vector: Vec<u8>,
}

impl Change for Embedded {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert =
            sqlx::query("REPLACE INTO recall_vectors SELECT id, ?, ? FROM recall_chunks WHERE id = ?");
        insert.bind(&self.model).bind(&self.vector).bind(self.chunk_id).execute(&mut *tx.db).await.map(drop)
    }
}
