//! `store.writer`: the one actor that writes.
//!
//! The current batch lives outside the actor. If the writer is killed in the middle of a commit, its
//! successor reads the commit counter to learn whether that batch was written, so nothing is lost or doubled.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use caesar_config::settings::Database;
use caesar_supervisors::{Actor, Address, Context, Fault};
use chrono::Utc;
use prometheus::{IntCounterVec, register_int_counter_vec};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::{Mutex, Notify, broadcast};
use tokio::time::sleep;

use crate::error::{is_busy, is_disk_fault};
use crate::health::{Health, OpenedFile};
use crate::queued_write::{IfAbandoned, QueuedWrite, queued_write};
use crate::{AuditRow, NewAuditRow, StoreError, Tx, file, migrate};

const MAX_BATCH: usize = 256;
const MAX_WRITES_TO_RETRY: usize = 4096;
const MAX_DEFERRED_WRITES: usize = 64;
/// A deferred record waits for at most this many `CHECK_INTERVAL`s.
const MAX_INTERVALS_DEFERRED: u32 = 10;
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After this long the writer is `waiting`, so that a lock shows in the tree.
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);

static AUDIT_EVENTS_TOTAL: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_audit_events_total", "Audit rows written.", &["event_type"])
        .expect("a unique name")
});

/// The state that outlives a writer, and that the [`Store`](crate::Store) reads.
pub(crate) struct WriterShared {
    path: PathBuf,
    options: SqliteConnectOptions,
    max_string_chars: usize,
    database_file: OpenedFile,
    /// The `-wal` file that the current writer opened. SQLite deletes it when its last connection closes.
    write_ahead_log: parking_lot::Mutex<Option<OpenedFile>>,
    batch: Mutex<Batch>,
    /// Records that wait to share the next commit.
    deferred: parking_lot::Mutex<Vec<Box<dyn QueuedWrite>>>,
    /// Mirrors the batch's `retry_after_disk_fault`, because the writer must never wait for the batch's lock.
    has_writes_to_retry: AtomicBool,
    /// Publishes each committed row to the subscribers of `Store::subscribe_rows`.
    pub(crate) committed_rows: broadcast::Sender<Arc<AuditRow>>,
    /// Wakes the runner when a run is queued.
    pub(crate) run_queued: Notify,
    pub(crate) health: Health,
}

impl WriterShared {
    pub(crate) fn new(database: &Database) -> Self {
        Self {
            path: database.path.clone(),
            options: file::connect_options(database),
            max_string_chars: database.audit_max_string_chars,
            database_file: OpenedFile::at(database.path.clone()),
            write_ahead_log: parking_lot::Mutex::default(),
            batch: Mutex::default(),
            deferred: parking_lot::Mutex::default(),
            has_writes_to_retry: AtomicBool::new(false),
            committed_rows: broadcast::Sender::new(256),
            run_queued: Notify::new(),
            health: Health::default(),
        }
    }

    /// How many writes have left the mailbox, or never entered it, and are not written.
    pub(crate) fn unwritten_count(&self) -> usize {
        let in_batch =
            self.batch.try_lock().map_or(0, |batch| batch.writes.len() + batch.retry_after_disk_fault.len());
        in_batch + self.deferred.lock().len()
    }

    /// Holds a write for the next commit. True if so many are held that one is due now.
    pub(crate) fn defer(&self, queued_write: Box<dyn QueuedWrite>) -> bool {
        let mut deferred = self.deferred.lock();
        deferred.push(queued_write);
        deferred.len() >= MAX_DEFERRED_WRITES
    }

    fn files_are_still_at_paths(&self) -> bool {
        self.database_file.is_still_at_path()
            && self.write_ahead_log.lock().as_ref().is_none_or(OpenedFile::is_still_at_path)
    }

    /// Sends the writer an empty change whenever it has a reason to commit and no caller: to retry after a
    /// fault, to write deferred records, or to notice that the file is gone.
    async fn request_commits(self: Arc<Self>, writer: Address<Box<dyn QueuedWrite>>) -> Result<(), Fault> {
        let mut intervals_deferred = 0;
        loop {
            sleep(CHECK_INTERVAL).await;
            intervals_deferred = if self.deferred.lock().is_empty() { 0 } else { intervals_deferred + 1 };
            let is_due = match self.health.fault() {
                Some(StoreError::Damaged(_) | StoreError::Deleted(_)) => false,
                Some(_) => true,
                None => self.has_writes_to_retry.load(Relaxed) || !self.files_are_still_at_paths(),
            };
            if is_due || intervals_deferred >= MAX_INTERVALS_DEFERRED {
                let (empty_write, handle) = queued_write(None::<NewAuditRow>, IfAbandoned::Cancel);
                if writer.try_send(empty_write).is_ok() {
                    let _ = handle.wait(LOCK_TIMEOUT).await;
                }
            }
        }
    }
}

/// The writes that the writer has taken from its mailbox and has not finished.
#[derive(Default)]
struct Batch {
    writes: VecDeque<Box<dyn QueuedWrite>>,
    /// Records that the disk refused. Their callers have been told, and they are written when it recovers.
    retry_after_disk_fault: Vec<Box<dyn QueuedWrite>>,
    /// Something in the batch failed, so each write gets a transaction of its own.
    one_by_one: bool,
    /// A commit whose result is not known yet.
    unconfirmed_commit: Option<Commit>,
}

struct Commit {
    /// The commit counter's value if it was written.
    commit_number: i64,
    /// It holds this many writes from the front of the batch.
    write_count: usize,
    inserted_rows: Vec<AuditRow>,
}

pub(crate) struct Writer {
    shared: Arc<WriterShared>,
    db: SqliteConnection,
}

impl Actor for Writer {
    type Args = Arc<WriterShared>;
    type Message = Box<dyn QueuedWrite>;

    async fn start(shared: Arc<WriterShared>, context: &mut Context<Self>) -> Result<Self, Fault> {
        let mut db = shared.options.connect().await.map_err(Fault::error)?;
        // The first read creates the write-ahead log.
        let first_read = sqlx::query("PRAGMA user_version").execute(&mut db).await;
        *shared.write_ahead_log.lock() =
            first_read.ok().map(|_| OpenedFile::write_ahead_log_of(&shared.path));
        let mut writer = Self { shared: shared.clone(), db };
        writer.flush(&mut *shared.batch.lock().await).await?;
        let address = context.address().clone();
        context.spawn(shared.request_commits(address));
        Ok(writer)
    }

    async fn handle(
        &mut self,
        queued_write: Box<dyn QueuedWrite>,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let shared = self.shared.clone();
        let mut batch = shared.batch.lock().await;
        if shared.health.fault().is_none() {
            let writes_to_retry = std::mem::take(&mut batch.retry_after_disk_fault);
            batch.writes.extend(writes_to_retry);
            shared.has_writes_to_retry.store(false, Relaxed);
        }
        batch.writes.extend(shared.deferred.lock().drain(..));
        batch.writes.push_back(queued_write);
        batch.writes.extend(std::iter::from_fn(|| context.next_message()).take(MAX_BATCH));
        self.flush(&mut batch).await
    }

    async fn stop(mut self) {
        let shared = self.shared.clone();
        let mut batch = shared.batch.lock().await;
        let writes_to_retry = std::mem::take(&mut batch.retry_after_disk_fault);
        batch.writes.extend(writes_to_retry);
        batch.writes.extend(shared.deferred.lock().drain(..));
        let _ = self.flush(&mut batch).await;
        file::checkpoint_and_close(self.db).await;
    }
}

/// Labels a plugin's own event types as `plugin.<id>`, so that it cannot create unlimited metric series.
fn metric_label(event_type: &str) -> &str {
    if !event_type.starts_with("plugin.") || event_type.starts_with("plugin.load.") {
        return event_type;
    }
    event_type.match_indices('.').nth(1).map_or(event_type, |(second_dot, _)| &event_type[..second_dot])
}

impl Writer {
    /// Commits the batch. A write that fails is answered alone, and the others are committed without it.
    async fn flush(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let began = Instant::now();
        while !batch.writes.is_empty() {
            if let Some(deleted) = self.error_if_deleted().await {
                for mut queued_write in batch.writes.drain(..) {
                    queued_write.finish(Err(deleted.clone()));
                }
                break;
            }
            let Err(error) = self.commit(batch).await else { continue };
            // SQLite has already rolled back after some errors, and then this one fails harmlessly.
            let _ = sqlx::query("ROLLBACK").execute(&mut self.db).await;
            if batch.unconfirmed_commit.is_none() {
                for queued_write in &batch.writes {
                    queued_write.requeue();
                }
            }
            if is_busy(&error) {
                if began.elapsed() > LOCK_TIMEOUT {
                    return Err(Fault::waiting("another program has locked the database; writes are queued"));
                }
            } else if batch.unconfirmed_commit.is_some() {
                return Err(Fault::error(error));
            } else if batch.writes.len() > 1 && !batch.one_by_one {
                batch.one_by_one = true;
            } else {
                self.fail_first_write(batch, error);
            }
        }
        batch.one_by_one = false;
        Ok(())
    }

    /// Gives the error for every write once the database file has been deleted. The first time, it saves
    /// a copy through the connection, which still has the file open.
    async fn error_if_deleted(&mut self) -> Option<StoreError> {
        if self.shared.files_are_still_at_paths() {
            return None;
        }
        if let Some(deleted @ StoreError::Deleted(_)) = self.shared.health.fault() {
            return Some(deleted);
        }
        let copy =
            file::with_suffix(&self.shared.path, &Utc::now().format(".rescued-%Y%m%dT%H%M%S").to_string());
        if let Some(folder) = copy.parent() {
            let _ = std::fs::create_dir_all(folder);
        }
        let advice = match migrate::copy(&mut self.db, &copy).await {
            Ok(()) => format!("stop CAESAR, and run `caesar db restore --force --from {}`", copy.display()),
            Err(_) => "stop CAESAR, and restore a backup with `caesar db restore`".to_owned(),
        };
        let deleted = StoreError::Deleted(advice.into());
        tracing::error!(error = %deleted, "the database is gone");
        self.shared.health.set(Some(deleted.clone()));
        Some(deleted)
    }

    fn fail_first_write(&self, batch: &mut Batch, error: sqlx::Error) {
        let Some(mut queued_write) = batch.writes.pop_front() else { return };
        let must_be_kept = queued_write.if_abandoned() == IfAbandoned::Keep;
        let will_retry =
            must_be_kept && is_disk_fault(&error) && batch.retry_after_disk_fault.len() < MAX_WRITES_TO_RETRY;
        let error = StoreError::from(error);
        if self.shared.health.fault().is_none() || (must_be_kept && !will_retry) {
            tracing::error!(%error, is_kept = will_retry, "a write failed");
        }
        self.shared.health.set(Some(error.clone()));
        queued_write.finish(Err(error));
        if will_retry {
            batch.retry_after_disk_fault.push(queued_write);
            self.shared.has_writes_to_retry.store(true, Relaxed);
        }
    }

    async fn commit(&mut self, batch: &mut Batch) -> sqlx::Result<()> {
        // Getting the lock also proves that a killed writer's commit is over, one way or the other.
        let begin =
            sqlx::query_scalar("BEGIN IMMEDIATE; UPDATE commits SET count = count + 1 RETURNING count");
        let commit_number: i64 =
            begin.fetch_all(&mut self.db).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        if let Some(earlier) = batch.unconfirmed_commit.take()
            && earlier.commit_number < commit_number
        {
            self.acknowledge(batch, earlier);
        }
        batch.writes.retain(|queued_write| queued_write.begin());

        let write_count = if batch.one_by_one { batch.writes.len().min(1) } else { batch.writes.len() };
        let mut inserted_rows = Vec::new();
        let mut tx = Tx {
            db: &mut self.db,
            inserted_rows: &mut inserted_rows,
            max_string_chars: self.shared.max_string_chars,
            run_queued: &self.shared.run_queued,
        };
        for queued_write in batch.writes.iter_mut().take(write_count) {
            queued_write.apply(&mut tx).await?;
        }
        batch.unconfirmed_commit = Some(Commit { commit_number, write_count, inserted_rows });
        let committed = sqlx::query("COMMIT").execute(&mut self.db).await;
        if let (Ok(_), Some(commit)) = (&committed, batch.unconfirmed_commit.take()) {
            self.acknowledge(batch, commit);
        }
        committed.map(drop)
    }

    /// After a commit: clears the fault, publishes the rows and answers the callers.
    fn acknowledge(&self, batch: &mut Batch, commit: Commit) {
        self.shared.health.set(None);
        for row in commit.inserted_rows {
            AUDIT_EVENTS_TOTAL.with_label_values(&[metric_label(&row.event_type)]).inc();
            let _ = self.shared.committed_rows.send(Arc::new(row));
        }
        for mut queued_write in batch.writes.drain(..commit.write_count) {
            queued_write.finish(Ok(()));
        }
    }
}
