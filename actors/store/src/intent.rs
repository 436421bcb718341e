//! Intent rows: a side effect is written down before it starts, and its result afterwards.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use serde_json::json;

use crate::{AuditId, Change, Entry, Store, StoreError, Tx};

/// In a decision id, what comes before this is the id of the larger decision that it is a part of.
pub const PART_OF: char = '+';

/// Proof that a `tool.intent` row is on disk.
#[derive(Debug)]
#[must_use = "an intent with no result becomes tool.outcome_unknown"]
pub struct Intent(AuditId);

impl Store {
    pub async fn intend(
        &self,
        decision_id: &str,
        tool: &str,
        input: &serde_json::Value,
    ) -> Result<Intent, StoreError> {
        static NEXT_SERIAL: AtomicI64 = AtomicI64::new(1);
        let serial = NEXT_SERIAL.fetch_add(1, Relaxed);
        let row = json!({"decision_id": decision_id, "tool": tool, "input": input, "serial": serial});
        let mut guard = Unclaimed { store: self, serial, may_have_landed: true };
        let written = self.write(Open(Entry::new("tool.intent", row))).await;
        guard.may_have_landed = matches!(written, Err(StoreError::Unconfirmed));
        written.map(Intent)
    }

    /// Writes the rows that say what came of an intent, and gives the last one's id.
    pub async fn settle(&self, intent: Intent, result: Vec<Entry>) -> Result<AuditId, StoreError> {
        self.record(Settle(intent.0, result)).await
    }

    /// Like [`settle`](Self::settle), for where nothing can wait.
    pub fn settle_later(&self, intent: Intent, result: Vec<Entry>) {
        self.note(Settle(intent.0, result));
    }
}

/// An intent may land after its caller has gone. Nothing was then done, so it must not stay open.
struct Unclaimed<'a> {
    store: &'a Store,
    /// Tells it from the other open intents, which are all this process's.
    serial: i64,
    may_have_landed: bool,
}

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        if self.may_have_landed {
            self.store.note(Withdraw(self.serial));
        }
    }
}

struct Withdraw(i64);

impl Change for Withdraw {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let delete = sqlx::query(
            "DELETE FROM open_intents
             WHERE (SELECT payload ->> 'serial' FROM audit_log WHERE id = audit_log_id) = ?",
        );
        delete.bind(self.0).execute(&mut *tx.db).await.map(drop)
    }
}

struct Open(Entry);

impl Change for Open {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        let id = tx.audit(&self.0).await?;
        sqlx::query("INSERT INTO open_intents VALUES (?); UPDATE runs SET acted = 1 WHERE decision_id = ?")
            .bind(id.0)
            .bind(self.0.payload["decision_id"].as_str().and_then(|id| id.split(PART_OF).next()))
            .execute(&mut *tx.db)
            .await?;
        Ok(id)
    }
}

struct Settle(AuditId, Vec<Entry>);

impl Change for Settle {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        sqlx::query("DELETE FROM open_intents WHERE audit_log_id = ?")
            .bind(self.0.0)
            .execute(&mut *tx.db)
            .await?;
        let mut last = self.0;
        for row in &self.1 {
            last = tx.audit(row).await?;
        }
        Ok(last)
    }
}

/// At boot: whatever the last process began and did not settle may or may not have happened.
pub(crate) struct RecoverIntents;

impl Change for RecoverIntents {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        // CROSS fixes the order of the tables. Left to itself, SQLite scans the whole log.
        let open =
            sqlx::query_as("SELECT id, payload FROM open_intents CROSS JOIN audit_log ON id = audit_log_id");
        let open: Vec<(i64, String)> = open.fetch_all(&mut *tx.db).await?;
        for (id, payload) in open {
            let mut payload: serde_json::Map<_, _> = serde_json::from_str(&payload).unwrap_or_default();
            payload.insert("intent_id".into(), id.into());
            payload.insert("error".into(), "CAESAR stopped before the result was recorded".into());
            tx.audit(&Entry::new("tool.outcome_unknown", payload.into())).await?;
        }
        sqlx::query("DELETE FROM open_intents").execute(&mut *tx.db).await.map(drop)
    }
}
