//! Keeps one caller's decisions from another, and a protected agent's from every other agent.

use caesar_gate::Origin;
use caesar_store::{Change, DECISION_OF_ROW, StoreError, Tx, timestamp};
use caesar_types::{Audience, DecisionId};
use chrono::Utc;

use crate::Memory;

/// SQL for the audience of a row of `audit_log`.
/// A notice may quote anybody's call, so it gets one that no model has.
pub(crate) fn of_row() -> String {
    let notice = DecisionId::NOTICE_PREFIX;
    format!(
        "coalesce((SELECT audience FROM decision_audiences WHERE decision_id = {DECISION_OF_ROW}),
                  iif({DECISION_OF_ROW} LIKE '{notice}%', '*', ''))"
    )
}

impl Memory {
    /// To be awaited before the decision writes anything else. It costs nothing for the household's own.
    pub async fn confine(&self, origin: &Origin) -> Result<(), StoreError> {
        match Confine::of(origin) {
            Some(confine) => self.store.record(confine).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn has_audiences(&self) -> Result<bool, StoreError> {
        Ok(sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM decision_audiences)")
            .fetch_one(self.store.reader().pool())
            .await?)
    }

    pub(crate) async fn is_confined(&self, decision_id: &DecisionId) -> Result<bool, StoreError> {
        let found =
            sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM decision_audiences WHERE decision_id = ?)");
        Ok(found.bind(decision_id.to_string()).fetch_one(self.store.reader().pool()).await?)
    }
}

pub(crate) struct Confine(DecisionId, pub(crate) Audience);

impl Confine {
    /// `None` for the household's own.
    pub(crate) fn of(origin: &Origin) -> Option<Self> {
        let audience = origin.audience();
        if audience.is_household() { None } else { Some(Self(origin.decision_id.clone(), audience)) }
    }
}

impl Change for Confine {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert = sqlx::query("REPLACE INTO decision_audiences VALUES (?, ?, ?)");
        insert
            .bind(self.0.to_string())
            .bind(self.1.to_string())
            .bind(timestamp(Utc::now()))
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}
