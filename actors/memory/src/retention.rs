//! `memory.sweeper`: removes old rows and all that was derived from them, a few at a time. Facts stay.

use std::time::Duration;

use caesar_store::{Change, DECISION_OF_ROW, Entry, Reader, Store, StoreError, Tx, timestamp};
use caesar_supervisors::Fault;
use chrono::{TimeDelta, Utc};
use serde_json::json;
use sqlx::AssertSqlSafe;

use crate::Memory;
use crate::chore::Chore;

/// Small enough that a write which queues behind it waits a few milliseconds.
const BATCH: u32 = 200;
const FIRST_SWEEP: Duration = Duration::from_secs(60);

fn cutoff(days: u32) -> String {
    timestamp(Utc::now() - TimeDelta::days(days.min(365_000).into()))
}

/// How many rows a sweep would remove.
pub async fn count(reader: &Reader, days: u32) -> Result<u64, StoreError> {
    let old = sqlx::query_scalar("SELECT count(*) FROM audit_log WHERE ts < ? AND id NOT IN open_intents");
    Ok(old.bind(cutoff(days)).fetch_one(reader.pool()).await?)
}

/// Gives how many rows it removed. With none to remove, it writes nothing.
pub async fn sweep(store: &Store, days: u32) -> Result<u64, StoreError> {
    let (cutoff, mut deleted) = (cutoff(days), 0);
    loop {
        let old = sqlx::query_scalar(
            "SELECT id FROM audit_log WHERE ts < ? AND id NOT IN open_intents ORDER BY ts LIMIT ?",
        );
        let ids: Vec<i64> = old.bind(&cutoff).bind(BATCH).fetch_all(store.reader().pool()).await?;
        if ids.is_empty() {
            break;
        }
        deleted += ids.len() as u64;
        store.write(Remove(json!(ids).to_string())).await?;
    }
    if deleted > 0 {
        store.write(RemoveUnused(cutoff.clone())).await?;
        store
            .record(Entry::new(
                "memory.retention_sweep",
                json!({"deleted": deleted, "cutoff": cutoff, "retention_days": days}),
            ))
            .await?;
    }
    Ok(deleted)
}

/// A JSON list of ids.
struct Remove(String);

impl Change for Remove {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        for statement in [
            "DELETE FROM conversation_turns WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM episode_summaries WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM recall_chunks WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM semantic_chunks WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM audit_log WHERE id IN (SELECT value FROM json_each(?))",
        ] {
            sqlx::query(statement).bind(&self.0).execute(&mut *tx.db).await?;
        }
        Ok(())
    }
}

/// What no row from after this time refers to.
struct RemoveUnused(String);

impl Change for RemoveUnused {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let delete = sqlx::query(AssertSqlSafe(format!(
            "DELETE FROM prompts WHERE last_used_on < date(?, '-1 day');
             DELETE FROM decision_audiences WHERE ts < ?
             AND NOT EXISTS (SELECT 1 FROM audit_log WHERE {DECISION_OF_ROW} = +decision_id)"
        )));
        delete.bind(&self.0).bind(&self.0).execute(&mut *tx.db).await.map(drop)
    }
}

impl Memory {
    pub async fn sweep(&self, days: u32) -> Result<u64, StoreError> {
        let deleted = sweep(&self.store, days).await?;
        if deleted > 0 {
            self.vectors.forget().await;
        }
        Ok(deleted)
    }
}

#[derive(Clone)]
pub(crate) struct Sweeper {
    pub(crate) days: u32,
}

impl Chore for Sweeper {
    const NAME: &'static str = "memory.sweeper";

    /// Also gives the clock time to be set.
    fn delay(&self, memory: &Memory) -> Duration {
        memory.settings.sweep_interval.min(FIRST_SWEEP)
    }

    fn is_woken_by(&self, _: &Memory, _: &str) -> bool {
        false
    }

    async fn catch_up(&self, memory: &Memory) -> Result<Duration, Fault> {
        memory.sweep(self.days).await.map_err(Fault::waiting)?;
        Ok(memory.settings.sweep_interval - self.delay(memory))
    }
}
