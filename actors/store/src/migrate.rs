//! Brings a database up to this version's schema, after a backup. `PRAGMA user_version` counts the
//! migrations that it has had.

use std::path::{Path, PathBuf};
use std::time::Duration;

use caesar_config::settings::Database;
use chrono::Utc;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, SqliteConnection};

use crate::{OpenError, file};

/// Append only: a released migration is never edited.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_audit_log.sql"),
    include_str!("../migrations/0002_runs.sql"),
    include_str!("../migrations/0003_memory.sql"),
    include_str!("../migrations/0004_approvals.sql"),
    include_str!("../migrations/0005_oversight.sql"),
    include_str!("../migrations/0006_audiences.sql"),
    include_str!("../migrations/0007_run_states.sql"),
    include_str!("../migrations/0008_messages.sql"),
];
pub const SCHEMA_VERSION: usize = MIGRATIONS.len();

/// The last Alembic revision of CAESAR 0.4.
const LAST_PYTHON_REVISION: &str = "0004";

/// What opening the database did to its schema.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MigrationReport {
    /// The schema version before the migrations.
    pub from_version: usize,
    /// A copy from before the migrations, unless there was nothing to do or nothing to lose.
    pub backup: Option<PathBuf>,
}

enum SchemaKind {
    Empty,
    Ours { version: usize },
    Newer(String),
    Foreign,
}

/// Backs the database up if it needs migrating, and then migrates it.
pub(crate) async fn run(database: &Database) -> Result<MigrationReport, OpenError> {
    let to_open_error = |cause| OpenError::Sql { path: database.path.clone(), cause };
    let options = file::connect_options(database).busy_timeout(Duration::from_secs(30));
    let mut db = options.connect().await.map_err(to_open_error)?;
    let migration_report = match schema_version(&mut db, &database.path).await? {
        None => MigrationReport { from_version: 0, backup: None },
        Some(SCHEMA_VERSION) => MigrationReport { from_version: SCHEMA_VERSION, backup: None },
        Some(version) => {
            let suffix = format!(".before-schema-{SCHEMA_VERSION}-{}", Utc::now().format("%Y%m%dT%H%M%S"));
            let backup = file::with_suffix(&database.path, &suffix);
            copy(&mut db, &backup).await?;
            MigrationReport { from_version: version, backup: Some(backup) }
        }
    };
    if let Err(cause) = apply_migrations(&mut db, migration_report.from_version).await {
        // The transaction left the database as it was, and a copy at each restart would fill the disk.
        if let Some(backup) = &migration_report.backup {
            let _ = std::fs::remove_file(backup);
        }
        return Err(to_open_error(cause));
    }
    db.close().await.map_err(to_open_error)?;
    Ok(migration_report)
}

/// Fails unless the database is undamaged and this version can open it. Gives whether it holds anything.
pub(crate) async fn verify_and_has_data(db: &mut SqliteConnection, path: &Path) -> Result<bool, OpenError> {
    let version = schema_version(db, path).await?;
    let report = sqlx::query_scalar::<_, String>("PRAGMA quick_check(1)").fetch_one(db).await;
    match report.map_err(|cause| OpenError::Sql { path: path.to_owned(), cause })? {
        report if report == "ok" => Ok(version.is_some()),
        report => Err(OpenError::Damaged { path: path.to_owned(), report }),
    }
}

/// `None` for a database with nothing in it.
async fn schema_version(db: &mut SqliteConnection, path: &Path) -> Result<Option<usize>, OpenError> {
    let path = path.to_owned();
    match detect_schema(db).await {
        Ok(SchemaKind::Empty) => Ok(None),
        Ok(SchemaKind::Ours { version }) => Ok(Some(version)),
        Ok(SchemaKind::Newer(schema)) => Err(OpenError::Newer { path, schema }),
        Ok(SchemaKind::Foreign) => Err(OpenError::Foreign(path)),
        Err(cause) => Err(OpenError::Sql { path, cause }),
    }
}

async fn detect_schema(db: &mut SqliteConnection) -> sqlx::Result<SchemaKind> {
    let version: u32 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut *db).await?;
    let tables = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'");
    let tables: Vec<String> = tables.fetch_all(&mut *db).await?;
    let has_table = |table: &str| tables.iter().any(|name| name == table);
    if version as usize > SCHEMA_VERSION {
        return Ok(SchemaKind::Newer(version.to_string()));
    }
    if !has_table("audit_log") {
        return Ok(if tables.is_empty() { SchemaKind::Empty } else { SchemaKind::Foreign });
    }
    if version == 0 && has_table("alembic_version") {
        let newer = sqlx::query_scalar("SELECT version_num FROM alembic_version WHERE version_num > ?");
        if let Some(revision) = newer.bind(LAST_PYTHON_REVISION).fetch_optional(db).await? {
            return Ok(SchemaKind::Newer(revision));
        }
    }
    Ok(SchemaKind::Ours { version: version as usize })
}

/// Writes a consistent copy of the database to a new file, or leaves none.
pub(crate) async fn copy(db: &mut SqliteConnection, to: &Path) -> Result<(), OpenError> {
    file::create_private(to).map_err(|cause| OpenError::Io { path: to.to_owned(), cause })?;
    let copied = sqlx::query("VACUUM INTO ?").bind(to.to_string_lossy().as_ref()).execute(db).await;
    copied.map(drop).map_err(|cause| {
        let _ = std::fs::remove_file(to);
        OpenError::Sql { path: to.to_owned(), cause }
    })
}

async fn apply_migrations(db: &mut SqliteConnection, from: usize) -> sqlx::Result<()> {
    sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&mut *db).await?;
    if from == SCHEMA_VERSION {
        return Ok(());
    }
    let mut tx = db.begin_with("BEGIN IMMEDIATE").await?;
    for migration in &MIGRATIONS[from..] {
        sqlx::raw_sql(*migration).execute(&mut *tx).await?;
    }
    sqlx::raw_sql(AssertSqlSafe(format!("PRAGMA user_version = {SCHEMA_VERSION}"))).execute(&mut *tx).await?;
    tx.commit().await
}
