//! The handle through which the daemon reads and writes.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::settings::Database;
use caesar_supervisors::{Address, CallError, Child, State};
use caesar_types::Event;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use crate::file::FileLock;
use crate::intent::RecoverIntents;
use crate::queued_write::{IfAbandoned, QueuedWrite, queued_write};
use crate::reserved_disk_space::ReservedDiskSpace;
use crate::writer::{Writer, WriterShared};
use crate::{
    AuditRow, Change, MigrationReport, NewAuditRow, OpenError, Reader, StoreError, migrate, prompts,
};

const MAILBOX_CAPACITY: usize = 8192;
const WRITE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Store {
    writer: Address<Box<dyn QueuedWrite>>,
    shared: Arc<WriterShared>,
    reader: Reader,
    pub(crate) prompts_stored_today: Arc<Mutex<prompts::PromptHashesStoredToday>>,
    reserved_space: ReservedDiskSpace,
    _lock: Arc<FileLock>,
}

impl Store {
    /// Locks the database and migrates it. Nothing is written until [`writer`](Self::writer) runs.
    pub async fn open(database: &Database) -> Result<(Self, MigrationReport), OpenError> {
        let lock = FileLock::acquire(&database.path)?;
        let migration_report = migrate::run(database).await?;
        let shared = Arc::new(WriterShared::new(database));
        let store = Self {
            writer: Address::new("store.writer", MAILBOX_CAPACITY),
            reader: Reader::new(database, shared.health.clone()),
            shared,
            prompts_stored_today: Arc::default(),
            reserved_space: ReservedDiskSpace::beside(&database.path),
            _lock: Arc::new(lock),
        };
        store.reserved_space.preallocate();
        store.record_later(RecoverIntents);
        Ok((store, migration_report))
    }

    /// The writer actor, for the supervision tree.
    pub fn writer(&self) -> Child {
        Child::actor::<Writer>(&self.writer, self.shared.clone())
            .start_deadline(WRITE_DEADLINE)
            .message_deadline(WRITE_DEADLINE)
            .stop_deadline(Duration::from_secs(2))
    }

    /// Waits until the writer is running.
    pub async fn ready(&self) -> Result<(), CallError> {
        self.writer.ready(WRITE_DEADLINE).await
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Subscribes to audit rows as they are committed. A subscriber that lags misses some, and can read them
    /// by id.
    pub fn subscribe_rows(&self) -> broadcast::Receiver<Arc<AuditRow>> {
        self.shared.committed_rows.subscribe()
    }

    pub fn row_subscriber_count(&self) -> usize {
        self.shared.committed_rows.receiver_count()
    }

    /// Waits until a run is queued. Only the runner may wait on this.
    pub async fn wait_for_queued_run(&self) {
        self.shared.run_queued.notified().await;
    }

    /// Waits until all that was sent before is on disk, so that a read will see it.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.write(None::<NewAuditRow>).await.map(drop)
    }

    /// How many changes are not on disk. Exact once the writer has stopped.
    pub fn unwritten_count(&self) -> usize {
        self.writer.mailbox_depth() + self.shared.unwritten_count()
    }

    /// What is wrong with the database: why the last write failed, or that the file is damaged or gone.
    pub fn fault(&self) -> Option<StoreError> {
        self.shared.health.fault()
    }

    /// Changes when a [`fault`](Self::fault) begins or ends.
    pub fn watch_fault(&self) -> watch::Receiver<Option<StoreError>> {
        self.shared.health.subscribe()
    }

    /// Runs work that frees space. If writes are failing, it first gives up the reserved disk space.
    pub async fn releasing_disk_reserve_if_failing<T>(&self, work: impl Future<Output = T>) -> T {
        if self.fault().is_some() {
            self.reserved_space.release();
        }
        let output = work.await;
        self.reserved_space.preallocate();
        output
    }

    /// Makes a change and waits until it is synced.
    ///
    /// After any error but [`StoreError::Unconfirmed`], the change has not been made and never will be.
    /// Dropping the future cancels it, unless it is being committed.
    pub async fn write<C: Change>(&self, change: C) -> Result<C::Output, StoreError> {
        self.submit(change, IfAbandoned::Cancel).await
    }

    /// Like [`write`](Self::write), but it shares the next commit and asks for none. It takes its
    /// place in line at once, so it is written before anything that is sent later.
    pub fn write_with_next_commit<C: Change>(
        &self,
        change: C,
    ) -> impl Future<Output = Result<C::Output, StoreError>> + use<C> {
        let (queued_write, handle) = queued_write(change, IfAbandoned::Cancel);
        self.shared.defer(queued_write);
        handle.wait(WRITE_DEADLINE)
    }

    /// Asks for a commit of whatever is waiting for the next one.
    pub fn request_commit(&self) {
        self.record_later(None::<NewAuditRow>);
    }

    /// Records what has already happened, and waits until it is synced.
    ///
    /// It may still be written after an error or after the future is dropped. So it is wrong for
    /// accepting work, which needs [`write`](Self::write).
    pub async fn record<C: Change>(&self, change: C) -> Result<C::Output, StoreError> {
        self.submit(change, IfAbandoned::Keep).await
    }

    /// Like [`record`](Self::record), without waiting. It is written before anything that is sent later.
    pub fn record_later(&self, change: impl Change) {
        if let Err(error) = self.writer.try_send(queued_write(change, IfAbandoned::Keep).0) {
            tracing::error!(%error, "an audit row was lost");
        }
    }

    /// Like [`record_later`](Self::record_later), but it waits up to ten seconds to share the next commit.
    /// Each commit writes several whole pages, which wears an SD card.
    pub fn record_with_next_commit(&self, change: impl Change) {
        if self.shared.defer(queued_write(change, IfAbandoned::Keep).0) {
            self.request_commit();
        }
    }

    /// Adds a row to the audit log, without waiting.
    pub fn audit(&self, event: Event) {
        self.record_later(NewAuditRow::new(event));
    }

    async fn submit<C: Change>(&self, change: C, if_abandoned: IfAbandoned) -> Result<C::Output, StoreError> {
        let (queued_write, handle) = queued_write(change, if_abandoned);
        match self.writer.state() {
            State::Stopped | State::Quarantined => self.writer.send(queued_write, WRITE_DEADLINE).await?,
            // It is queued even while the writer is `waiting` on a lock.
            _ => self.writer.try_send(queued_write)?,
        }
        handle.wait(WRITE_DEADLINE).await
    }
}
