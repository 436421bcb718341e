use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use caesar_supervisors::CallError;

/// Why a database cannot be used at all.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0} is in use by another CAESAR; stop that one, or give this one its own CAESAR_DB__URL")]
    InUse(PathBuf),
    #[error(
        "{path} was written by a newer CAESAR (schema {schema}) and is untouched; \
         upgrade, or restore a backup"
    )]
    Newer { path: PathBuf, schema: String },
    #[error("{0} is some other program's database and is untouched; set CAESAR_DB__URL to another file")]
    Foreign(PathBuf),
    #[error("{path} is damaged: {report}; restore a backup")]
    Damaged { path: PathBuf, report: String },
    #[error("there is no database at {0}; check the path, and that this is CAESAR's folder")]
    Missing(PathBuf),
    #[error("cannot use {path}: {cause}; check CAESAR_DB__URL and the folder's permissions")]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot open {path}: {cause}; check the disk, or restore a backup")]
    Sql { path: PathBuf, cause: sqlx::Error },
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}; check the space and health of its disk")]
    Sql(Arc<sqlx::Error>),
    #[error("the database is damaged: {0}; stop CAESAR, and restore a backup with `caesar db restore`")]
    Damaged(Arc<sqlx::Error>),
    #[error("the database file was deleted or replaced, so nothing more is written; {0}")]
    Deleted(Arc<str>),
    /// The change was cancelled, and will never be written.
    #[error("the database did not take a write in time; see whether another program has locked it")]
    TimedOut,
    /// The change may yet be written.
    #[error("the database did not confirm a write in time; see whether another program has locked it")]
    Unconfirmed,
    #[error(transparent)]
    Writer(#[from] CallError),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        if is_corrupt(&error) { Self::Damaged(Arc::new(error)) } else { Self::Sql(Arc::new(error)) }
    }
}

/// Whether another connection holds the lock: SQLITE_BUSY.
pub(crate) fn is_busy(error: &sqlx::Error) -> bool {
    primary_code(error) == Some(5)
}

/// Whether the fault is the disk's and not the write's: SQLITE_READONLY, SQLITE_IOERR or SQLITE_FULL.
pub(crate) fn is_disk_fault(error: &sqlx::Error) -> bool {
    matches!(primary_code(error), Some(8 | 10 | 13))
}

/// SQLITE_CORRUPT or SQLITE_NOTADB.
fn is_corrupt(error: &sqlx::Error) -> bool {
    matches!(primary_code(error), Some(11 | 26))
}

fn primary_code(error: &sqlx::Error) -> Option<u32> {
    Some(error.as_database_error()?.code()?.parse::<u32>().ok()? & 0xFF)
}
