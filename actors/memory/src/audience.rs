//! Keeps one caller's decisions from another, and a protected agent's from every other agent.
//!
//! "The household" is the default audience, which is not stored: the owner, through any agent that is not protected.

use caesar_gate::Origin;
use caesar_store::{AuditRow, Change, DECISION_ID_SQL, StoreError, Tx, timestamp};
use caesar_types::{Audience, AuditId, DecisionId};
use chrono::{DateTime, Utc};
use sqlx::QueryBuilder;

use crate::Memory;

/// How many of the latest audit rows are searched for a named caller.
const MAX_ROWS_SCANNED: u32 = 20_000;

/// Which audit rows to recall. A part that is empty or `None` matches every row.
#[derive(Default)]
pub struct RowFilter<'a> {
    pub event_types: Vec<&'a str>,
    pub decision_id: Option<DecisionId>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    /// Text that the row's JSON must hold.
    pub containing: Option<String>,
    pub limit: u32,
}

/// SQL for the audience of a row of `audit_log`. A notice may quote any caller's call, so it gets the
/// audience `*`, which no model can recall.
pub(crate) fn row_audience_sql() -> String {
    let notice = DecisionId::NOTICE_PREFIX;
    format!(
        "coalesce((SELECT audience FROM decision_audiences WHERE decision_id = {DECISION_ID_SQL}),
                  iif({DECISION_ID_SQL} LIKE '{notice}%', '*', ''))"
    )
}

impl Memory {
    /// Records the decision's audience. Await it before the decision writes any other row. It writes nothing
    /// if the audience is the household.
    pub async fn record_audience(&self, origin: &Origin) -> Result<(), StoreError> {
        match SetAudience::unless_household(origin) {
            Some(set_audience) => self.store.record(set_audience).await,
            None => Ok(()),
        }
    }

    /// The latest rows that `audience` may recall, newest first.
    pub async fn recallable_rows(
        &self,
        filter: &RowFilter<'_>,
        audience: &Audience,
    ) -> Result<Vec<AuditRow>, StoreError> {
        let mut sql = QueryBuilder::new("SELECT id, ts, event_type, payload FROM audit_log WHERE ");
        sql.push(row_audience_sql()).push(" IN (").push_bind(audience.to_string());
        sql.push(", ").push_bind(audience.without_agent().to_string()).push(")");
        if !filter.event_types.is_empty() {
            let mut types = sql.push(" AND event_type IN (").separated(", ");
            for &event_type in &filter.event_types {
                types.push_bind(event_type);
            }
            sql.push(")");
        }
        if let Some(decision_id) = &filter.decision_id {
            sql.push(format!(" AND {DECISION_ID_SQL} = ")).push_bind(decision_id.to_string());
        }
        if let Some(from) = filter.from {
            sql.push(" AND ts >= ").push_bind(timestamp(from));
        }
        if let Some(to) = filter.to {
            sql.push(" AND ts < ").push_bind(timestamp(to));
        }
        if let Some(text) = &filter.containing {
            sql.push(" AND instr(payload, ").push_bind(text).push(")");
        }
        if audience.named_caller.is_some() {
            sql.push(" AND id > (SELECT max(id) FROM audit_log) - ").push_bind(MAX_ROWS_SCANNED);
        }
        sql.push(" ORDER BY id DESC LIMIT ").push_bind(filter.limit);
        let rows = sql.build_query_as().fetch_all(self.store.reader().pool()).await?;
        Ok(rows
            .into_iter()
            .map(|(id, ts, event_type, payload)| AuditRow { id: AuditId(id), ts, event_type, payload })
            .collect())
    }

    /// Whether any decision is hidden from some caller or agent.
    pub(crate) async fn has_decisions_with_limited_audience(&self) -> Result<bool, StoreError> {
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

pub(crate) struct SetAudience {
    decision_id: DecisionId,
    pub(crate) audience: Audience,
}

impl SetAudience {
    /// `None` if the audience is the household.
    pub(crate) fn unless_household(origin: &Origin) -> Option<Self> {
        let audience = origin.audience();
        if audience.is_owner_unprotected() {
            None
        } else {
            Some(Self { decision_id: origin.decision_id.clone(), audience })
        }
    }
}

impl Change for SetAudience {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert = sqlx::query("REPLACE INTO decision_audiences VALUES (?, ?, ?)");
        insert
            .bind(self.decision_id.to_string())
            .bind(self.audience.to_string())
            .bind(timestamp(Utc::now()))
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}
