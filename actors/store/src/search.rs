//! Searches the audit log for text, a bounded stretch at a time. An index of words would cost every write.

use std::time::{Duration, Instant};

use caesar_types::AuditId;
use chrono::{DateTime, Utc};

use crate::{AuditRow, Query, Reader, StoreError, timestamp};

const IDS_PER_QUERY: i64 = 4000;
/// After this long, a search gives what it has found, and where to go on.
const TIME_BUDGET: Duration = Duration::from_millis(40);

pub struct SearchPage {
    /// The newest first.
    pub rows: Vec<AuditRow>,
    /// The `before` with which to go on. `None` if there is nothing older to look at.
    pub next_before: Option<AuditId>,
}

impl Reader {
    /// The newest rows that match, which may be fewer than the limit although there are more.
    pub async fn search(&self, query: &Query) -> Result<SearchPage, StoreError> {
        let first_id: i64 =
            sqlx::query_scalar("SELECT coalesce(min(id), 0) FROM audit_log").fetch_one(self.pool()).await?;
        let lowest = query.lowest_id.map_or(first_id, |lowest| lowest.0.max(first_id));
        let mut before = query.before.map_or(i64::MAX, |before| before.0).min(self.last_id().await?.0 + 1);
        let is_indexed = query.payload_contains.is_empty() || query.decision_id.is_some();
        let (began, mut rows) = (Instant::now(), Vec::<AuditRow>::new());
        while before > lowest && began.elapsed() < TIME_BUDGET {
            let range_start = if is_indexed { lowest } else { lowest.max(before - IDS_PER_QUERY) };
            let limit = query.limit - rows.len() as u32;
            let id_range_query = Query {
                before: Some(AuditId(before)),
                lowest_id: Some(AuditId(range_start)),
                limit,
                ..query.clone()
            };
            rows.extend(self.rows(&id_range_query).await?.into_iter().rev());
            if rows.len() == query.limit as usize {
                return Ok(SearchPage { next_before: rows.last().map(|oldest| oldest.id), rows });
            }
            before = range_start;
        }
        Ok(SearchPage { rows, next_before: if before > lowest { Some(AuditId(before)) } else { None } })
    }

    /// The id of the first row from that time on. If there is none, an id above every row's.
    pub async fn first_id_since(&self, time: DateTime<Utc>) -> Result<AuditId, StoreError> {
        let first = sqlx::query_scalar("SELECT id FROM audit_log WHERE ts >= ? ORDER BY ts, id LIMIT 1");
        Ok(AuditId(first.bind(timestamp(time)).fetch_optional(self.pool()).await?.unwrap_or(i64::MAX)))
    }
}
