//! Keeps one caller's decisions from another, and a protected agent's from every other agent.

use caesar_gate::Origin;
use caesar_store::{Change, DECISION_OF_ROW, StoreError, Tx, timestamp};
use caesar_types::{Audience, DecisionId};
use chrono::Utc;

use crate::Memory;

/// SQL for the audience of a row of `audit_log`. A notice may quote any caller's call, so it gets the
/// audience `*`, which no model can recall.
pub(crate) fn sql_for_row() -> String {
    let notice = DecisionId::NOTICE_PREFIX;
    format!(
        "coalesce((SELECT audience FROM decision_audiences WHERE decision_id = {DECISION_OF_ROW}),
                  iif({DECISION_OF_ROW} LIKE '{notice}%', '*', ''))"
    )
}

impl Memory {
    /// Records the decision's audience. Await it before the decision writes any other row. It writes nothing
    /// if the audience is the household.
    pub async fn record_audience(&self, origin: &Origin) -> Result<(), StoreError> {
        match SetAudience::of(origin) {
            Some(set_audience) => self.store.record(set_audience).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn has_private_decisions(&self) -> Result<bool, StoreError> {
        Ok(sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM decision_audiences)")
            .fetch_one(self.store.reader().pool())
            .await?)
    }

    /// Whether the decision has a narrower audience than the household.
    pub(crate) async fn is_private(&self, decision_id: &DecisionId) -> Result<bool, StoreError> {
        let found =
            sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM decision_audiences WHERE decision_id = ?)");
        Ok(found.bind(decision_id.to_string()).fetch_one(self.store.reader().pool()).await?)
    }
}

pub(crate) struct SetAudience(DecisionId, pub(crate) Audience);

impl SetAudience {
    /// `None` if the audience is the household.
    pub(crate) fn of(origin: &Origin) -> Option<Self> {
        let audience = origin.audience();
        if audience.is_household() { None } else { Some(Self(origin.decision_id.clone(), audience)) }
    }
}

impl Change for SetAudience {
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
