//! Writes, as values that the writer applies.

use caesar_types::{AuditId, Event};
use sqlx::SqliteConnection;
use tokio::sync::Notify;

use crate::{AuditRow, NewAuditRow, timestamp};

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

/// Applies the second change only if the first gives `Ok`. They share one transaction.
pub struct AndThen<A, B>(pub A, pub B);

impl<E: Send + 'static, A: Change<Output = Result<(), E>>, B: Change> Change for AndThen<A, B> {
    type Output = Result<B::Output, E>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        if let Err(error) = self.0.apply(tx).await? {
            return Ok(Err(error));
        }
        self.1.apply(tx).await.map(Ok)
    }
}

impl<C: Change> Change for std::sync::Arc<C> {
    type Output = C::Output;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<C::Output> {
        C::apply(self, tx).await
    }
}

/// The writer's open transaction.
pub struct Tx<'a> {
    pub db: &'a mut SqliteConnection,
    /// The audit rows inserted so far. They are published on `Store::subscribe_rows` after the commit.
    pub(crate) inserted_rows: &'a mut Vec<AuditRow>,
    pub(crate) max_string_chars: usize,
    /// Wakes the runner when a run is queued.
    pub(crate) run_queued: &'a Notify,
}

impl Tx<'_> {
    pub async fn audit(&mut self, event: Event) -> sqlx::Result<AuditId> {
        self.insert(&NewAuditRow::new(event)).await
    }

    pub(crate) async fn insert(&mut self, new_row: &NewAuditRow) -> sqlx::Result<AuditId> {
        let (ts, payload) = (timestamp(new_row.at), new_row.truncated_payload(self.max_string_chars));
        let insert = sqlx::query("INSERT INTO audit_log (ts, event_type, payload) VALUES (?, ?, ?)");
        let inserted =
            insert.bind(&ts).bind(&*new_row.event_type).bind(&payload).execute(&mut *self.db).await?;
        let id = AuditId(inserted.last_insert_rowid());
        self.inserted_rows.push(AuditRow { id, ts, event_type: new_row.event_type.clone(), payload });
        Ok(id)
    }
}
