//! The one actor that writes.
//!
//! The batch in hand lives outside the actor. If the writer is killed in the middle of a commit, its
//! successor reads the commit counter to learn whether that batch landed, so nothing is lost or doubled.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use caesar_supervisors::{Actor, Address, Context, Fault};
use parking_lot::RwLock;
use prometheus::{IntCounterVec, register_int_counter_vec};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::{Mutex, Notify, broadcast};
use tokio::time::sleep;

use crate::change::{Job, Unawaited, job};
use crate::error::{is_busy, is_disk_fault};
use crate::{Entry, Row, StoreError, Tx, file};

const MAX_BATCH: usize = 256;
const MAX_SET_ASIDE: usize = 4096;
const DISK_RETRY: Duration = Duration::from_secs(1);
/// After this long the writer is `waiting`, so that a lock shows in the tree.
const LOCK_PATIENCE: Duration = Duration::from_secs(15);

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_audit_events_total", "Audit rows written.", &["event_type"])
        .expect("a unique name")
});

/// What the writer shares with its successors and with the store.
pub(crate) struct Desk {
    options: SqliteConnectOptions,
    max_string_chars: usize,
    batch: Mutex<Batch>,
    pub(crate) feed: broadcast::Sender<Arc<Row>>,
    pub(crate) run_queued: Notify,
    /// Why the last commit failed, until one succeeds.
    pub(crate) trouble: RwLock<Option<StoreError>>,
    disk_failed: Notify,
    /// Apart from the batch, whose lock the writer must never have to wait for with a job in its hands.
    has_set_aside: AtomicBool,
}

impl Desk {
    pub(crate) fn new(options: SqliteConnectOptions, max_string_chars: usize) -> Self {
        let (batch, run_queued, trouble, disk_failed, has_set_aside) = Default::default();
        Self {
            options,
            max_string_chars,
            batch,
            feed: broadcast::Sender::new(256),
            run_queued,
            trouble,
            disk_failed,
            has_set_aside,
        }
    }

    pub(crate) fn in_hand(&self) -> usize {
        self.batch.try_lock().map_or(0, |batch| batch.jobs.len() + batch.set_aside.len())
    }

    /// After a disk fault, sends empty writes until one goes through and what was set aside has followed it.
    async fn watch_disk(self: Arc<Self>, writer: Address<Box<dyn Job>>) -> Result<(), Fault> {
        loop {
            while self.needs_probing() {
                sleep(DISK_RETRY).await;
                let (probe, receipt) = job(None::<Entry>, Unawaited::Drop);
                if writer.try_send(probe).is_ok() {
                    let _ = receipt.await;
                }
            }
            self.disk_failed.notified().await;
        }
    }

    fn needs_probing(&self) -> bool {
        self.has_set_aside.load(Relaxed) || self.trouble.read().is_some()
    }
}

#[derive(Default)]
struct Batch {
    jobs: VecDeque<Box<dyn Job>>,
    /// Records that the disk would not take. Their callers have been told, and they are written when it will.
    set_aside: Vec<Box<dyn Job>>,
    /// Something in the batch failed, so each job gets a transaction of its own.
    one_by_one: bool,
    in_doubt: Option<Commit>,
}

/// A commit that has been asked for, and the first jobs of the batch that it holds.
struct Commit {
    number: i64,
    jobs: usize,
    rows: Vec<Row>,
}

pub(crate) struct Writer {
    desk: Arc<Desk>,
    db: SqliteConnection,
}

impl Actor for Writer {
    type Args = Arc<Desk>;
    type Message = Box<dyn Job>;

    async fn start(desk: Arc<Desk>, context: &mut Context<Self>) -> Result<Self, Fault> {
        let db = desk.options.connect().await.map_err(Fault::error)?;
        let mut writer = Self { desk: desk.clone(), db };
        writer.flush(&mut *desk.batch.lock().await).await?;
        let address = context.address().clone();
        context.spawn(desk.watch_disk(address));
        Ok(writer)
    }

    async fn handle(&mut self, job: Box<dyn Job>, context: &mut Context<Self>) -> Result<(), Fault> {
        let desk = self.desk.clone();
        let mut batch = desk.batch.lock().await;
        if desk.trouble.read().is_none() {
            let records = std::mem::take(&mut batch.set_aside);
            batch.jobs.extend(records);
            desk.has_set_aside.store(false, Relaxed);
        }
        batch.jobs.push_back(job);
        batch.jobs.extend(std::iter::from_fn(|| context.next_message()).take(MAX_BATCH));
        self.flush(&mut batch).await
    }

    async fn stop(self) {
        file::close_whole(self.db).await;
    }
}

/// A plugin names its own rows, and could make series without end. They count as `plugin.<id>`.
fn label(event_type: &str) -> &str {
    let is_a_plugins = event_type.starts_with("plugin.") && !event_type.starts_with("plugin.load.");
    let second_dot = event_type.match_indices('.').nth(1).filter(|_| is_a_plugins);
    second_dot.map_or(event_type, |(end, _)| &event_type[..end])
}

impl Writer {
    async fn flush(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let began = Instant::now();
        while !batch.jobs.is_empty() {
            let Err(error) = self.commit(batch).await else { continue };
            // SQLite has already rolled back after some errors, and then this one fails harmlessly.
            let _ = sqlx::query("ROLLBACK").execute(&mut self.db).await;
            if is_busy(&error) {
                if began.elapsed() > LOCK_PATIENCE {
                    return Err(Fault::waiting("another program has locked the database; writes are queued"));
                }
            } else if batch.in_doubt.is_some() {
                return Err(Fault::error(error));
            } else if batch.jobs.len() > 1 && !batch.one_by_one {
                batch.one_by_one = true;
            } else if let Some(mut job) = batch.jobs.pop_front() {
                let (is_the_disk, error) = (is_disk_fault(&error), StoreError::from(error));
                let is_news = self.desk.trouble.write().replace(error.clone()).is_none();
                let is_kept = is_the_disk && job.is_a_record() && batch.set_aside.len() < MAX_SET_ASIDE;
                if is_news || (job.is_a_record() && !is_kept) {
                    tracing::error!(%error, is_kept, "a write failed");
                }
                job.finish(Err(error));
                batch.set_aside.extend(is_kept.then_some(job));
                self.desk.has_set_aside.fetch_or(is_kept, Relaxed);
                if is_the_disk {
                    self.desk.disk_failed.notify_one();
                }
            }
        }
        batch.one_by_one = false;
        Ok(())
    }

    async fn commit(&mut self, batch: &mut Batch) -> sqlx::Result<()> {
        // Getting the lock also proves that a predecessor's commit is over, one way or the other.
        let begin =
            sqlx::query_scalar("BEGIN IMMEDIATE; UPDATE commits SET count = count + 1 RETURNING count");
        let number: i64 = begin.fetch_all(&mut self.db).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        if let Some(landed) = batch.in_doubt.take().filter(|commit| commit.number < number) {
            self.acknowledge(batch, landed);
        }
        batch.jobs.retain(|job| !job.is_abandoned());

        let jobs = batch.jobs.len().min(if batch.one_by_one { 1 } else { usize::MAX });
        let mut rows = Vec::new();
        let mut tx = Tx {
            db: &mut self.db,
            rows: &mut rows,
            max_string_chars: self.desk.max_string_chars,
            run_queued: &self.desk.run_queued,
        };
        for job in batch.jobs.iter_mut().take(jobs) {
            job.apply(&mut tx).await?;
        }

        batch.in_doubt = Some(Commit { number, jobs, rows });
        let committed = sqlx::query("COMMIT").execute(&mut self.db).await;
        if let (Ok(_), Some(commit)) = (&committed, batch.in_doubt.take()) {
            self.acknowledge(batch, commit);
        }
        committed.map(drop)
    }

    fn acknowledge(&self, batch: &mut Batch, commit: Commit) {
        *self.desk.trouble.write() = None;
        for row in commit.rows {
            EVENTS.with_label_values(&[label(&row.event_type)]).inc();
            let _ = self.desk.feed.send(Arc::new(row));
        }
        batch.jobs.drain(..commit.jobs).for_each(|mut job| job.finish(Ok(())));
    }
}
