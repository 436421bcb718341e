//! Writes, as values that the writer applies.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sqlx::SqliteConnection;
use tokio::sync::{Notify, oneshot};

use crate::{AuditId, Entry, Row, StoreError, timestamp};

/// A write that happens whole or not at all. It may be applied again after a rollback, so it must
/// touch nothing but the transaction.
pub trait Change: Send + Sync + 'static {
    type Output: Send + 'static;

    fn apply(&self, tx: &mut Tx<'_>) -> impl Future<Output = sqlx::Result<Self::Output>> + Send;
}

impl<A: Change, B: Change> Change for (A, B) {
    type Output = (A::Output, B::Output);

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        Ok((self.0.apply(tx).await?, self.1.apply(tx).await?))
    }
}

impl<C: Change> Change for Option<C> {
    type Output = Option<C::Output>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let Some(change) = self else { return Ok(None) };
        change.apply(tx).await.map(Some)
    }
}

impl<C: Change> Change for Vec<C> {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        for change in self {
            change.apply(tx).await?;
        }
        Ok(())
    }
}

/// The writer's open transaction.
pub struct Tx<'a> {
    pub db: &'a mut SqliteConnection,
    /// Published once they are committed.
    pub(crate) rows: &'a mut Vec<Row>,
    pub(crate) max_string_chars: usize,
    pub(crate) run_queued: &'a Notify,
}

impl Tx<'_> {
    pub async fn audit(&mut self, entry: &Entry) -> sqlx::Result<AuditId> {
        let (ts, payload) = (timestamp(entry.at), entry.clamped(self.max_string_chars));
        let insert = sqlx::query("INSERT INTO audit_log (ts, event_type, payload) VALUES (?, ?, ?)");
        let inserted =
            insert.bind(&ts).bind(&*entry.event_type).bind(&payload).execute(&mut *self.db).await?;
        let id = AuditId(inserted.last_insert_rowid());
        self.rows.push(Row { id, ts, event_type: entry.event_type.to_string(), payload });
        Ok(id)
    }
}

/// What becomes of a queued change when nobody waits for it any more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unawaited {
    /// It records something that did happen.
    Keep,
    /// It was to come before something that now will not happen.
    Drop,
}

/// A change with its type erased, and whoever is waiting for it.
pub(crate) trait Job: Send {
    fn apply<'a>(&'a mut self, tx: &'a mut Tx<'_>) -> BoxFuture<'a, sqlx::Result<()>>;
    fn is_abandoned(&self) -> bool;
    /// Whether it records something that did happen, and so is still worth writing late.
    fn is_a_record(&self) -> bool;

    /// Tells whoever is waiting. Only the first call does anything.
    fn finish(&mut self, committed: Result<(), StoreError>);
}

pub(crate) type Receipt<C> = oneshot::Receiver<Result<<C as Change>::Output, StoreError>>;

pub(crate) fn job<C: Change>(change: C, unawaited: Unawaited) -> (Box<dyn Job>, Receipt<C>) {
    let (reply, receipt) = oneshot::channel();
    (Box::new(Pending { change, unawaited, output: None, reply: Some(reply) }), receipt)
}

struct Pending<C: Change> {
    change: C,
    unawaited: Unawaited,
    output: Option<C::Output>,
    reply: Option<oneshot::Sender<Result<C::Output, StoreError>>>,
}

impl<C: Change> Job for Pending<C> {
    fn apply<'a>(&'a mut self, tx: &'a mut Tx<'_>) -> BoxFuture<'a, sqlx::Result<()>> {
        async {
            // Or the same change would crash each new writer in turn, and end the process.
            let applied = AssertUnwindSafe(self.change.apply(tx)).catch_unwind().await;
            self.output = Some(applied.map_err(|_| sqlx::Error::Protocol("a write panicked".into()))??);
            Ok(())
        }
        .boxed()
    }

    fn is_abandoned(&self) -> bool {
        self.unawaited == Unawaited::Drop && self.reply.as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    fn is_a_record(&self) -> bool {
        self.unawaited == Unawaited::Keep
    }

    fn finish(&mut self, committed: Result<(), StoreError>) {
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(committed.and(self.output.take().ok_or(StoreError::Unconfirmed)));
        }
    }
}
