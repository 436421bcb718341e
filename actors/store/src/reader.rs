//! Reading, with or without a daemon.

use std::time::Duration;

use caesar_config::settings::Database;
use chrono::{DateTime, Utc};
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{AssertSqlSafe, QueryBuilder, Sqlite, SqlitePool};

use crate::{AuditId, OpenError, PART_OF, Row, StoreError, file, migrate, timestamp};

/// SQL for a row's decision id, in the form that is indexed.
pub const DECISION_OF_ROW: &str =
    "CASE WHEN json_valid(payload) THEN json_extract(payload, '$.decision_id') END";

/// SQL for the types in the log. It takes one step along the index for each, and not one for each row.
const TYPES: &str = "
    WITH RECURSIVE types (name) AS (
        SELECT min(event_type) FROM audit_log
        UNION ALL
        SELECT (SELECT min(event_type) FROM audit_log WHERE event_type > name) FROM types WHERE name NOT NULL
    )";

/// Which rows of the audit log to read.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// The first rows after this one. Without it, the last rows of all.
    pub after: Option<AuditId>,
    /// Only rows older than this one.
    pub before: Option<AuditId>,
    /// Types, or families such as `tool`. With none, every type.
    pub event_types: Vec<String>,
    pub decision_id: Option<String>,
    pub limit: u32,
}

impl Query {
    /// Whether a row is of the type and the decision that are asked for.
    pub fn admits(&self, row: &Row) -> bool {
        let is_in = |family: &String| {
            row.event_type.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        (self.event_types.is_empty() || self.event_types.iter().any(is_in))
            && self.decision_id.as_ref().is_none_or(|id| {
                row.json()["decision_id"]
                    .as_str()
                    .is_some_and(|own| own == id || own.split(PART_OF).next() == Some(id))
            })
    }

    fn sql(&self) -> QueryBuilder<Sqlite> {
        let mut sql = QueryBuilder::new(TYPES);
        sql.push(" SELECT id, ts, event_type, payload FROM ");
        match &self.decision_id {
            Some(decision_id) => {
                // Its parts too. No character of an id sorts before the one that marks a part.
                sql.push(format!("audit_log WHERE {DECISION_OF_ROW} BETWEEN ")).push_bind(decision_id);
                sql.push(" AND ").push_bind(format!("{decision_id}{PART_OF}~"));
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
        let id = if self.decision_id.is_some() { "+id" } else { "id" };
        sql.push(format!(" AND {id} > ")).push_bind(self.after.unwrap_or_default().0);
        sql.push(format!(" AND {id} < ")).push_bind(self.before.map_or(i64::MAX, |before| before.0));
        sql.push(format!(" ORDER BY {id}{}", if self.after.is_some() { "" } else { " DESC" }));
        sql.push(" LIMIT ").push_bind(self.limit);
    }
}

#[derive(Clone)]
pub struct Reader(SqlitePool);

impl Reader {
    /// For commands that look at a database which a daemon may be writing.
    pub fn open(database: &Database) -> Result<Self, OpenError> {
        if database.path.exists() {
            Ok(Self::new(database))
        } else {
            Err(OpenError::Missing(database.path.clone()))
        }
    }

    /// Each connection is a thread, so they are opened on demand and closed when idle.
    pub(crate) fn new(database: &Database) -> Self {
        let pool = SqlitePoolOptions::new()
            .max_connections(2)
            .idle_timeout(Duration::from_secs(300))
            .max_lifetime(None)
            .test_before_acquire(false);
        Self(pool.connect_lazy_with(file::options(database).pragma("query_only", "ON")))
    }

    pub fn pool(&self) -> &SqlitePool {
        &self.0
    }

    /// Looks for damage, and for a schema that this version could not use.
    pub async fn check(&self) -> Result<(), OpenError> {
        let path = self.0.connect_options().get_filename().to_owned();
        let failed = |cause| OpenError::Sql { path: path.clone(), cause };
        migrate::verify(&mut *self.0.acquire().await.map_err(failed)?, &path).await.map(drop)
    }

    /// Oldest first.
    pub async fn rows(&self, query: &Query) -> Result<Vec<Row>, StoreError> {
        let rows = query.sql().build_query_as().fetch_all(&self.0).await?;
        let row = |(id, ts, event_type, payload)| Row { id: AuditId(id), ts, event_type, payload };
        let mut rows: Vec<Row> = rows.into_iter().map(row).collect();
        rows.sort_by_key(|row| row.id);
        Ok(rows)
    }

    /// Every row of one decision, oldest first.
    pub async fn decision(&self, decision_id: &str) -> Result<Vec<Row>, StoreError> {
        self.rows(&Query { decision_id: Some(decision_id.to_owned()), limit: 10_000, ..Query::default() })
            .await
    }

    /// The newest row's id, or 0.
    pub async fn last_id(&self) -> Result<AuditId, StoreError> {
        let last = sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM audit_log");
        Ok(AuditId(last.fetch_one(&self.0).await?))
    }

    /// The id to read after, for every row that was written since then.
    pub async fn cursor_at(&self, time: DateTime<Utc>) -> Result<AuditId, StoreError> {
        let first = sqlx::query_scalar::<_, Option<i64>>("SELECT min(+id) FROM audit_log WHERE ts >= ?");
        let first = first.bind(timestamp(time)).fetch_one(&self.0).await?;
        Ok(AuditId(first.map_or(i64::MAX, |first| first - 1)))
    }

    /// In order of name.
    pub async fn event_types(&self) -> Result<Vec<String>, StoreError> {
        let sql = AssertSqlSafe(format!("{TYPES} SELECT name FROM types WHERE name NOT NULL"));
        Ok(sqlx::query_scalar(sql).fetch_all(&self.0).await?)
    }
}
