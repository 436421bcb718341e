//! Which rows of the audit log to read, and SQL that finds them without a scan.

use caesar_types::{AuditId, DecisionId, EventType};
use sqlx::{QueryBuilder, Sqlite};

use crate::AuditRow;

/// SQL for a row's decision id, in the form that is indexed.
pub const DECISION_ID_SQL: &str =
    "CASE WHEN json_valid(payload) THEN json_extract(payload, '$.decision_id') END";

/// SQL for the event types in the log. It takes one step along the index for each, and not one for each row.
pub(crate) const EVENT_TYPES_CTE: &str = "
    WITH RECURSIVE types (name) AS (
        SELECT min(event_type) FROM audit_log
        UNION ALL
        SELECT (SELECT min(event_type) FROM audit_log WHERE event_type > name) FROM types WHERE name NOT NULL
    )";

/// A filter and a page of the audit log.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// The first rows after this one. Without it, the last rows of all.
    pub after: Option<AuditId>,
    /// Only rows older than this one.
    pub before: Option<AuditId>,
    /// Types, or families such as `tool`. With none, every type.
    pub event_types: Vec<String>,
    /// This decision's rows, and those of its attempts.
    pub decision_id: Option<DecisionId>,
    pub limit: u32,
    /// The lowest id to look at. Unlike `after`, it does not make the oldest rows come first.
    pub lowest_id: Option<AuditId>,
    /// The payload must hold one text of each list, in any ASCII case. No index helps: use [`Reader::search`](crate::Reader::search).
    pub payload_contains: Vec<Vec<String>>,
}

impl Query {
    pub fn of_types(event_types: &[EventType], limit: u32) -> Self {
        let event_types = event_types.iter().map(|event_type| event_type.name().to_owned()).collect();
        Self { event_types, limit, ..Self::default() }
    }

    /// Whether a row is of the type and the decision that are asked for.
    pub fn matches(&self, row: &AuditRow) -> bool {
        let is_in_family = |family: &String| {
            row.event_type.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.event_types.is_empty() || self.event_types.iter().any(is_in_family))
            && self.decision_id.as_ref().is_none_or(|id| {
                row.event().decision_id().is_some_and(|row_decision_id| id.includes(row_decision_id))
            })
    }

    pub(crate) fn sql(&self) -> QueryBuilder<Sqlite> {
        let mut sql = QueryBuilder::new(EVENT_TYPES_CTE);
        sql.push(" SELECT id, ts, event_type, payload FROM ");
        match &self.decision_id {
            Some(decision_id) => {
                let (first, last) = decision_id.sort_bounds();
                sql.push(format!("audit_log WHERE {DECISION_ID_SQL} BETWEEN ")).push_bind(first);
                sql.push(" AND ").push_bind(last);
                self.push_types(sql.push(" AND "), "event_type");
            }
            None if self.event_types.is_empty() => _ = sql.push("audit_log WHERE true"),
            // A page of each type and then a page of those, so that a rare type costs no scan of the log.
            None => {
                self.push_types(sql.push("types CROSS JOIN audit_log WHERE "), "name");
                self.push_page(sql.push(" AND id IN (SELECT id FROM audit_log WHERE event_type = name"));
                sql.push(")");
            }
        }
        self.push_page(&mut sql);
        sql
    }

    fn push_types(&self, sql: &mut QueryBuilder<Sqlite>, column: &str) {
        sql.push(format!("({}", self.event_types.is_empty()));
        for family in &self.event_types {
            sql.push(format!(" OR instr({column} || '.', ")).push_bind(format!("{family}.")).push(") = 1");
        }
        sql.push(")");
    }

    fn push_page(&self, sql: &mut QueryBuilder<Sqlite>) {
        // The plus keeps SQLite from walking the whole log in order, in place of the decision's few rows.
        let id_column = if self.decision_id.is_some() { "+id" } else { "id" };
        for texts in &self.payload_contains {
            sql.push(" AND (false");
            for text in texts {
                let escaped = text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
                sql.push(" OR payload LIKE ").push_bind(format!("%{escaped}%")).push(r" ESCAPE '\'");
            }
            sql.push(")");
        }
        let after = self.after.max(self.lowest_id.map(|lowest| AuditId(lowest.0 - 1)));
        sql.push(format!(" AND {id_column} > ")).push_bind(after.unwrap_or_default().0);
        sql.push(format!(" AND {id_column} < ")).push_bind(self.before.map_or(i64::MAX, |before| before.0));
        sql.push(format!(" ORDER BY {id_column}{}", if self.after.is_some() { "" } else { " DESC" }));
        sql.push(" LIMIT ").push_bind(self.limit);
    }
}
