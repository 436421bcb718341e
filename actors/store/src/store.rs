//! The handle through which the daemon reads and writes.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::settings::Database;
use caesar_supervisors::{Address, CallError, Child, State};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::timeout;

use crate::change::{Job, Unawaited, job};
use crate::file::{self, Claim};
use crate::intent::RecoverIntents;
use crate::writer::{Desk, Writer};
use crate::{Change, Entry, Migrated, OpenError, Reader, Row, StoreError, migrate, prompts};

const MAILBOX: usize = 8192;
const WRITE_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Store {
    writer: Address<Box<dyn Job>>,
    desk: Arc<Desk>,
    reader: Reader,
    pub(crate) prompts: Arc<Mutex<prompts::Kept>>,
    _claim: Arc<Claim>,
}

impl Store {
    /// Claims the database and migrates it. Nothing is written until [`writer`](Self::writer) runs.
    pub async fn open(database: &Database) -> Result<(Self, Migrated), OpenError> {
        let claim = Claim::take(&database.path)?;
        let migrated = migrate::run(database).await?;
        let store = Self {
            writer: Address::new("store.writer", MAILBOX),
            desk: Arc::new(Desk::new(file::options(database), database.audit_max_string_chars)),
            reader: Reader::new(database),
            prompts: Arc::default(),
            _claim: Arc::new(claim),
        };
        store.note(RecoverIntents);
        Ok((store, migrated))
    }

    pub fn writer(&self) -> Child {
        Child::actor::<Writer>(&self.writer, self.desk.clone())
            .start_deadline(WRITE_DEADLINE)
            .message_deadline(WRITE_DEADLINE)
            .stop_deadline(Duration::from_secs(2))
    }

    pub async fn ready(&self) -> Result<(), CallError> {
        self.writer.ready(WRITE_DEADLINE).await
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Rows as they are committed. A subscriber that lags misses some, and can read them by id.
    pub fn feed(&self) -> broadcast::Receiver<Arc<Row>> {
        self.desk.feed.subscribe()
    }

    pub fn feed_subscribers(&self) -> usize {
        self.desk.feed.receiver_count()
    }

    /// Resolves once a run has been queued since it last did. It is for the one runner.
    pub async fn run_queued(&self) {
        self.desk.run_queued.notified().await;
    }

    /// Waits until all that was sent before is on disk, so that a read will see it.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.write(None::<Entry>).await.map(drop)
    }

    /// How many changes are not on disk. Exact once the writer has stopped.
    pub fn unwritten(&self) -> usize {
        self.writer.depth() + self.desk.in_hand()
    }

    /// Why the last write failed, if it did.
    pub fn trouble(&self) -> Option<StoreError> {
        self.desk.trouble.read().clone()
    }

    /// Makes a change and waits until it is synced. If the caller gives up first, it is called off.
    pub async fn write<C: Change>(&self, change: C) -> Result<C::Output, StoreError> {
        self.submit(change, Unawaited::Drop).await
    }

    /// Records what has happened and waits until it is synced. It stays queued if the caller gives up.
    pub async fn record<C: Change>(&self, change: C) -> Result<C::Output, StoreError> {
        self.submit(change, Unawaited::Keep).await
    }

    /// Records what has happened without waiting. It is written before anything that is sent later.
    pub fn note(&self, change: impl Change) {
        if let Err(error) = self.writer.try_send(job(change, Unawaited::Keep).0) {
            tracing::error!(%error, "an audit row was lost");
        }
    }

    async fn submit<C: Change>(&self, change: C, unawaited: Unawaited) -> Result<C::Output, StoreError> {
        let (job, receipt) = job(change, unawaited);
        match self.writer.state() {
            State::Stopped | State::Quarantined => self.writer.send(job, WRITE_DEADLINE).await?,
            // Even a writer that is waiting for a lock will get to it.
            _ => self.writer.try_send(job)?,
        }
        timeout(WRITE_DEADLINE, receipt).await.ok().and_then(Result::ok).ok_or(StoreError::Unconfirmed)?
    }
}
