//! Reading, with or without a daemon.

use std::time::Duration;

use caesar_config::settings::Database;
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{QueryBuilder, SqlitePool};

use crate::{AuditId, OpenError, Row, StoreError, file, migrate};

/// Which rows of the audit log to read.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// The first rows after this one. Without it, the last rows of all.
    pub after: Option<AuditId>,
    /// Types, or families such as `tool`. With none, every type.
    pub event_types: Vec<String>,
    pub decision_id: Option<String>,
    pub limit: u32,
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
        let mut sql = QueryBuilder::new("SELECT id, ts, event_type, payload FROM audit_log WHERE id > ");
        sql.push_bind(query.after.unwrap_or_default().0);
        for (index, family) in query.event_types.iter().enumerate() {
            sql.push(if index == 0 { " AND (" } else { " OR " });
            sql.push("instr(event_type || '.', ").push_bind(format!("{family}.")).push(") = 1");
            sql.push(if index + 1 == query.event_types.len() { ")" } else { "" });
        }
        if let Some(decision_id) = &query.decision_id {
            sql.push(" AND json_valid(payload) AND payload ->> 'decision_id' = ").push_bind(decision_id);
        }
        sql.push(if query.after.is_some() { " ORDER BY id" } else { " ORDER BY id DESC" });
        let rows = sql.push(" LIMIT ").push_bind(query.limit).build_query_as().fetch_all(&self.0).await?;
        let row = |(id, ts, event_type, payload)| Row { id: AuditId(id), ts, event_type, payload };
        let mut rows: Vec<Row> = rows.into_iter().map(row).collect();
        rows.sort_by_key(|row| row.id);
        Ok(rows)
    }

    /// A value that the operator has stored, such as `llm.system_prompt`.
    pub async fn setting(&self, key: &str) -> Result<Option<String>, StoreError> {
        Ok(sqlx::query_scalar("SELECT value FROM app_settings WHERE key = ?")
            .bind(key)
            .fetch_optional(&self.0)
            .await?)
    }
}
