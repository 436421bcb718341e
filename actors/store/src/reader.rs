//! Reading, with or without a daemon.

use std::time::Duration;

use crate::DECISION_ID_SQL;
use caesar_config::settings::Database;
use caesar_types::{AuditId, DecisionId, RunId, TriggerId};
use chrono::{DateTime, Utc};
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{AssertSqlSafe, SqlitePool};
use sqlx::{QueryBuilder, Sqlite};

use crate::health::Health;
use crate::query::EVENT_TYPES_CTE;
use crate::{AuditRow, OpenError, Query, StoreError, file, migrate, timestamp};

/// A pool of read-only connections.
#[derive(Clone)]
pub struct Reader {
    pool: SqlitePool,
    health: Health,
}

impl Reader {
    /// For commands that look at a database which a daemon may be writing.
    pub fn open(database: &Database) -> Result<Self, OpenError> {
        if database.path.exists() {
            Ok(Self::new(database, Health::default()))
        } else {
            Err(OpenError::Missing(database.path.clone()))
        }
    }

    /// Each connection is a thread, so they are opened on demand and closed when idle.
    pub(crate) fn new(database: &Database, health: Health) -> Self {
        let pool = SqlitePoolOptions::new()
            .max_connections(2)
            .idle_timeout(Duration::from_secs(300))
            .max_lifetime(None)
            .test_before_acquire(false);
        Self {
            pool: pool.connect_lazy_with(file::connect_options(database).pragma("query_only", "ON")),
            health,
        }
    }

    /// Converts a read's error. If it shows that the file is damaged, the daemon's health says so too.
    pub(crate) fn to_store_error_noting_damage(&self, error: sqlx::Error) -> StoreError {
        let error = StoreError::from(error);
        if let StoreError::Damaged(_) = error {
            self.health.set(Some(error.clone()));
        }
        error
    }

    pub fn pool(&self) -> &SqlitePool {
        &self.pool
    }

    /// Looks for damage, and for a schema that this version could not use.
    pub async fn check(&self) -> Result<(), OpenError> {
        let path = self.pool.connect_options().get_filename().to_owned();
        let to_open_error = |cause| OpenError::Sql { path: path.clone(), cause };
        migrate::verify_and_has_data(&mut *self.pool.acquire().await.map_err(to_open_error)?, &path)
            .await
            .map(drop)
    }

    /// The audit rows that match `query`, oldest first.
    pub async fn rows(&self, query: &Query) -> Result<Vec<AuditRow>, StoreError> {
        self.fetch_rows(query.sql()).await
    }

    async fn fetch_rows(&self, mut sql: QueryBuilder<Sqlite>) -> Result<Vec<AuditRow>, StoreError> {
        let rows = sql
            .build_query_as()
            .fetch_all(&self.pool)
            .await
            .map_err(|error| self.to_store_error_noting_damage(error))?;
        let row = |(id, ts, event_type, payload)| AuditRow { id: AuditId(id), ts, event_type, payload };
        let mut rows: Vec<AuditRow> = rows.into_iter().map(row).collect();
        rows.sort_by_key(|row| row.id);
        Ok(rows)
    }

    /// The last rows of one trigger's runs, oldest first. Some may be of a trigger whose id begins the same.
    pub async fn run_rows_of_trigger(
        &self,
        trigger_id: &TriggerId,
        limit: u32,
    ) -> Result<Vec<AuditRow>, StoreError> {
        let (first, last) = RunId::sort_bounds(trigger_id);
        let mut sql = QueryBuilder::new(format!(
            "SELECT id, ts, event_type, payload FROM audit_log WHERE id IN
                (SELECT id FROM audit_log WHERE {DECISION_ID_SQL} BETWEEN "
        ));
        sql.push_bind(first)
            .push(" AND ")
            .push_bind(last)
            .push(" ORDER BY +id DESC LIMIT ")
            .push_bind(limit)
            .push(")");
        self.fetch_rows(sql).await
    }

    /// Every row of one decision, oldest first.
    pub async fn decision_rows(&self, decision_id: &DecisionId) -> Result<Vec<AuditRow>, StoreError> {
        self.rows(&Query { decision_id: Some(decision_id.clone()), limit: 10_000, ..Query::default() }).await
    }

    /// The newest row's id, or 0.
    pub async fn last_id(&self) -> Result<AuditId, StoreError> {
        let last = sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM audit_log");
        Ok(AuditId(last.fetch_one(&self.pool).await?))
    }

    /// The value of [`Query::after`] that selects every row written since `time`.
    pub async fn id_before_time(&self, time: DateTime<Utc>) -> Result<AuditId, StoreError> {
        let first = sqlx::query_scalar::<_, Option<i64>>("SELECT min(+id) FROM audit_log WHERE ts >= ?");
        let first = first.bind(timestamp(time)).fetch_one(&self.pool).await?;
        Ok(AuditId(first.map_or(i64::MAX, |first| first - 1)))
    }

    /// The event types that occur in the log, in order of name.
    pub async fn event_types(&self) -> Result<Vec<String>, StoreError> {
        let sql = AssertSqlSafe(format!("{EVENT_TYPES_CTE} SELECT name FROM types WHERE name NOT NULL"));
        Ok(sqlx::query_scalar(sql).fetch_all(&self.pool).await?)
    }
}
