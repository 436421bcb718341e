//! `memory.sweeper`: removes old rows and all that was derived from them, a few at a time. Facts stay.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use caesar_store::{Change, DECISION_ID_SQL, NewAuditRow, Query, Reader, Store, StoreError, Tx, timestamp};
use caesar_supervisors::{Fault, Heartbeat};
use caesar_types::event::{RetentionSweepSkipped, RetentionSwept};
use caesar_types::{Event, EventType, to_json};
use chrono::{TimeDelta, Utc};
use sqlx::AssertSqlSafe;

use crate::Memory;
use crate::background_job::BackgroundJob;

/// Small enough that a write which queues behind it waits a few milliseconds.
const ROWS_PER_DELETE: u32 = 200;
const FIRST_SWEEP_DELAY: Duration = Duration::from_secs(60);

/// An automatic sweep of no more rows than this is never held back.
const SMALL_SWEEP_ROWS: u64 = 20;
/// An automatic sweep that covers more days of the log than this is unusual.
const USUAL_SPAN_DAYS: f64 = 7.0;

/// The timestamp before which rows are older than `days`.
fn cutoff(days: u32) -> String {
    timestamp(Utc::now() - TimeDelta::days(days.min(365_000).into()))
}

/// How many rows a sweep would remove.
pub async fn count_expired_rows(reader: &Reader, retention_days: u32) -> Result<u64, StoreError> {
    let expired_rows_query =
        sqlx::query_scalar("SELECT count(*) FROM audit_log WHERE ts < ? AND id NOT IN open_intents");
    Ok(expired_rows_query.bind(cutoff(retention_days)).fetch_one(reader.pool()).await?)
}

/// Gives how many rows it removed. With none to remove, it writes nothing.
pub async fn sweep(store: &Store, retention_days: u32) -> Result<u64, StoreError> {
    store
        .releasing_disk_reserve_if_failing(remove_before(store, cutoff(retention_days), retention_days))
        .await
}

async fn remove_before(store: &Store, cutoff: String, retention_days: u32) -> Result<u64, StoreError> {
    let mut deleted = 0;
    loop {
        let expired_rows_query = sqlx::query_scalar(
            "SELECT id FROM audit_log WHERE ts < ? AND id NOT IN open_intents ORDER BY ts LIMIT ?",
        );
        let ids: Vec<i64> =
            expired_rows_query.bind(&cutoff).bind(ROWS_PER_DELETE).fetch_all(store.reader().pool()).await?;
        if ids.is_empty() {
            break;
        }
        deleted += ids.len() as u64;
        store.write(RemoveRows(to_json(ids).to_string())).await?;
    }
    if deleted > 0 {
        store.write(RemoveUnusedPromptsAndAudiences(cutoff.clone())).await?;
        let swept = Event::RetentionSwept(RetentionSwept { deleted_count: deleted, cutoff, retention_days });
        store.record(NewAuditRow::new(swept)).await?;
    }
    Ok(deleted)
}

/// `Some` if a sweep would remove far more than recent ones did, and either most of the log or many
/// days of it. A clock that has jumped ahead looks like that.
pub(crate) async fn check_for_oversized_sweep(
    reader: &Reader,
    cutoff: &str,
    interval: Duration,
) -> Result<Option<RetentionSweepSkipped>, StoreError> {
    let expired_rows_query = sqlx::query_as::<_, (u64, f64, u64)>(
        "SELECT count(*), coalesce(julianday(max(ts)) - julianday(min(ts)), 0.0),
                coalesce((SELECT max(id) FROM audit_log) - (SELECT min(id) FROM audit_log) + 1, 0)
         FROM audit_log WHERE ts < ?",
    );
    let (rows, span_days, all_rows) = expired_rows_query.bind(cutoff).fetch_one(reader.pool()).await?;
    if rows <= SMALL_SWEEP_ROWS {
        return Ok(None);
    }
    let recent = reader.rows(&Query::of_types(&[EventType::RetentionSwept], 5)).await?;
    let deleted = recent.iter().filter_map(|row| match row.event() {
        Event::RetentionSwept(swept) => Some(swept.deleted_count),
        _ => None,
    });
    let usual_rows = deleted.min().unwrap_or(0);
    let spans_many_days = span_days > USUAL_SPAN_DAYS + interval.as_secs_f64() / 86_400.0;
    if rows <= 10 * usual_rows || !(spans_many_days || 2 * rows > all_rows) {
        return Ok(None);
    }
    let reason = format!(
        "The retention sweep would remove {rows} audit rows, far more than usual, so it has removed none. \
         If it really is {}, run `caesar memory sweep --apply`.",
        Utc::now().format("%Y-%m-%d")
    );
    Ok(Some(RetentionSweepSkipped { expired_row_count: rows, cutoff: cutoff.to_owned(), reason }))
}

/// Deletes audit rows, given as a JSON list of ids, and all that was derived from them.
struct RemoveRows(String);

impl Change for RemoveRows {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        for statement in [
            "DELETE FROM conversation_turns WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM episode_summaries WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM recall_chunks WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            // CAESAR 0.4's embeddings, which are kept but not searched.
            "DELETE FROM semantic_chunks WHERE audit_log_id IN (SELECT value FROM json_each(?))",
            "DELETE FROM audit_log WHERE id IN (SELECT value FROM json_each(?))",
        ] {
            sqlx::query(statement).bind(&self.0).execute(&mut *tx.db).await?;
        }
        Ok(())
    }
}

/// Deletes the prompts and audiences that no row after this cutoff refers to.
struct RemoveUnusedPromptsAndAudiences(String);

impl Change for RemoveUnusedPromptsAndAudiences {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let delete = sqlx::query(AssertSqlSafe(format!(
            "DELETE FROM prompts WHERE last_used_on < date(?, '-1 day');
             DELETE FROM decision_audiences WHERE ts < ?
             AND NOT EXISTS (SELECT 1 FROM audit_log WHERE {DECISION_ID_SQL} = +decision_id)"
        )));
        delete.bind(&self.0).bind(&self.0).execute(&mut *tx.db).await.map(drop)
    }
}

impl Memory {
    pub async fn sweep(&self, retention_days: u32) -> Result<u64, StoreError> {
        self.sweep_before(cutoff(retention_days), retention_days).await
    }

    async fn sweep_before(&self, cutoff: String, retention_days: u32) -> Result<u64, StoreError> {
        let deleted = self
            .store
            .releasing_disk_reserve_if_failing(remove_before(&self.store, cutoff, retention_days))
            .await?;
        if deleted > 0 {
            self.vector_cache.clear_cache().await;
        }
        Ok(deleted)
    }
}

#[derive(Clone)]
pub(crate) struct Sweeper {
    /// How many days of the audit log are kept.
    retention_days: u32,
    /// The last sweep was held back, and the owner has been told.
    is_sweep_blocked: Arc<AtomicBool>,
}

impl Sweeper {
    pub(crate) fn new(retention_days: u32) -> Self {
        Self { retention_days, is_sweep_blocked: Arc::default() }
    }
}

impl BackgroundJob for Sweeper {
    const NAME: &'static str = "memory.sweeper";

    /// The delay also lets the system clock be set after a boot.
    fn delay(&self, memory: &Memory) -> Duration {
        memory.settings.sweep_interval.min(FIRST_SWEEP_DELAY)
    }

    fn is_woken_by(&self, _: &Memory, _: &str) -> bool {
        false
    }

    async fn catch_up(&self, memory: &Memory, heartbeat: &Heartbeat) -> Result<Duration, Fault> {
        let cutoff = cutoff(self.retention_days);
        let skipped_sweep =
            check_for_oversized_sweep(memory.store.reader(), &cutoff, memory.settings.sweep_interval)
                .await
                .map_err(Fault::waiting)?;
        let was_sweep_blocked = self.is_sweep_blocked.swap(skipped_sweep.is_some(), Relaxed);
        match skipped_sweep {
            None => {
                _ = heartbeat
                    .wait(memory.sweep_before(cutoff, self.retention_days))
                    .await
                    .map_err(Fault::waiting)?
            }
            Some(_) if was_sweep_blocked => {}
            Some(skipped_sweep) => {
                tracing::warn!("{}", skipped_sweep.reason);
                memory.store.audit(Event::RetentionSweepSkipped(skipped_sweep));
            }
        }
        Ok(memory.settings.sweep_interval - self.delay(memory))
    }
}
