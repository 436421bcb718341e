//! Intent rows: a side effect is written down before it starts, and its result afterwards.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use caesar_types::event::{AbandonedIntent, Attribution, Call, CallEnded, CallIntent, CallOutcomeUnknown};
use caesar_types::{AuditId, Event};
use serde_json::Value;

use crate::{AndThen, Change, NewAuditRow, Store, StoreError, Tx};

/// Proof that a `tool.intent` row is on disk.
#[derive(Debug)]
#[must_use = "an intent with no result becomes tool.outcome_unknown"]
pub struct Intent(AuditId);

impl Store {
    /// Writes a call's intent row.
    ///
    /// `precondition` shares the commit. If it gives an error, no intent is written.
    pub async fn open_intent<E: Send + 'static>(
        &self,
        precondition: impl Change<Output = Result<(), E>>,
        attribution: &Attribution,
        tool: &str,
        input: &Value,
    ) -> Result<Result<Intent, E>, StoreError> {
        static NEXT_SERIAL: AtomicI64 = AtomicI64::new(1);
        let serial = NEXT_SERIAL.fetch_add(1, Relaxed);
        let row = CallIntent {
            attribution: attribution.clone(),
            tool: tool.to_owned(),
            input: input.clone(),
            serial,
        };
        let open = OpenIntent(NewAuditRow::new(Event::ToolIntent(row)));
        let mut guard = WithdrawOnDrop { store: self, serial, may_be_written: true };
        let written = self.write(AndThen(precondition, open)).await;
        guard.may_be_written = matches!(written, Err(StoreError::Unconfirmed));
        Ok(written?.map(Intent))
    }

    /// Writes the rows that say what came of an intent, and gives the last one's id.
    pub async fn close_intent(
        &self,
        intent: Intent,
        result: Vec<NewAuditRow>,
    ) -> Result<AuditId, StoreError> {
        self.record(CloseIntent { intent_id: intent.0, result_rows: result }).await
    }

    /// Like [`close_intent`](Self::close_intent), for a caller that is about to commit something of its own.
    pub fn close_intent_with_next_commit(&self, intent: Intent, result: Vec<NewAuditRow>) {
        self.record_with_next_commit(CloseIntent { intent_id: intent.0, result_rows: result });
    }

    /// Like [`close_intent`](Self::close_intent), without waiting.
    pub fn close_intent_later(&self, intent: Intent, result: Vec<NewAuditRow>) {
        self.record_later(CloseIntent { intent_id: intent.0, result_rows: result });
    }
}

/// Withdraws an intent that may be written after its caller stopped waiting. That action never starts, so
/// its intent must not stay open.
struct WithdrawOnDrop<'a> {
    store: &'a Store,
    /// Identifies the intent among the open ones, which all belong to this process.
    serial: i64,
    may_be_written: bool,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        if self.may_be_written {
            self.store.record_later(WithdrawIntent(self.serial));
        }
    }
}

/// Removes the open intent that has this serial number.
struct WithdrawIntent(i64);

impl Change for WithdrawIntent {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let delete = sqlx::query(
            "DELETE FROM open_intents
             WHERE (SELECT payload ->> 'serial' FROM audit_log WHERE id = audit_log_id) = ?",
        );
        delete.bind(self.0).execute(&mut *tx.db).await.map(drop)
    }
}

/// Writes the intent row, and lists it as open.
struct OpenIntent(NewAuditRow);

impl Change for OpenIntent {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        let id = self.0.apply(tx).await?;
        sqlx::query("INSERT INTO open_intents VALUES (?)").bind(id.0).execute(&mut *tx.db).await?;
        Ok(id)
    }
}

/// Removes an intent from the open ones, and writes its result rows.
struct CloseIntent {
    intent_id: AuditId,
    result_rows: Vec<NewAuditRow>,
}

impl Change for CloseIntent {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        sqlx::query("DELETE FROM open_intents WHERE audit_log_id = ?")
            .bind(self.intent_id.0)
            .execute(&mut *tx.db)
            .await?;
        let mut last = self.intent_id;
        for row in &self.result_rows {
            last = row.apply(tx).await?;
        }
        Ok(last)
    }
}

/// At boot, writes `tool.outcome_unknown` for each intent that the previous process left open.
pub(crate) struct RecoverIntents;

impl Change for RecoverIntents {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        // CROSS fixes the order of the tables. Left to itself, SQLite scans the whole log.
        let open =
            sqlx::query_as("SELECT id, payload FROM open_intents CROSS JOIN audit_log ON id = audit_log_id");
        let open: Vec<(i64, String)> = open.fetch_all(&mut *tx.db).await?;
        for (id, payload) in open {
            let Ok(CallIntent { attribution, tool, input, serial }) = serde_json::from_str(&payload) else {
                tracing::error!(audit_log_id = id, "an open intent cannot be read; its outcome is unknown");
                continue;
            };
            let error = Some("CAESAR stopped before the result was recorded".to_owned());
            let ended =
                CallEnded { error, ..CallEnded::new(Call { attribution, tool, input, judgement: None }) };
            let abandoned = Some(AbandonedIntent { intent_id: AuditId(id), serial });
            tx.audit(Event::ToolOutcomeUnknown(CallOutcomeUnknown { ended, abandoned })).await?;
        }
        sqlx::query("DELETE FROM open_intents").execute(&mut *tx.db).await.map(drop)
    }
}
