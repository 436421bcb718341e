//! The database file: locking it, and connecting to it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use caesar_config::settings::Database;
use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::OpenError;

/// An exclusive lock on a database. The kernel releases it when the process ends, even in a crash.
pub(crate) struct FileLock {
    _lock: File,
}

impl FileLock {
    /// Creates the file and its folder if they are missing.
    pub(crate) fn acquire(path: &Path) -> Result<Self, OpenError> {
        let lock =
            Self::open_lock_file(path).map_err(|cause| OpenError::Io { path: path.to_owned(), cause })?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.to_owned())),
            Err(TryLockError::Error(cause)) => Err(OpenError::Io { path: path.to_owned(), cause }),
        }
    }

    fn open_lock_file(path: &Path) -> io::Result<File> {
        path.parent().map(fs::create_dir_all).transpose()?;
        // Closing any descriptor of a database drops the locks that SQLite holds on it.
        if !path.exists() {
            create_private(path)?;
        }
        create_private(&with_suffix(&path.canonicalize()?, ".lock"))
    }
}

/// Creates a file that only its owner can read, because the audit log holds private conversations.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn connect_options(database: &Database) -> SqliteConnectOptions {
    let options = SqliteConnectOptions::new()
        .filename(&database.path)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(Duration::from_secs(1))
        .pragma("journal_size_limit", "8388608");
    if database.logs_statements { options } else { options.disable_statement_logging() }
}

/// Moves the write-ahead log into the file first, so that a copy of that one file is whole.
pub(crate) async fn checkpoint_and_close(mut db: SqliteConnection) {
    let is_blocked =
        sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut db).await;
    if is_blocked.unwrap_or(true) {
        tracing::warn!("recent rows may be only in the -wal file; keep it with the database");
    }
    let _ = db.close().await;
}
