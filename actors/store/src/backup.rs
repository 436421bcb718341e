//! Backing up and restoring the database.

use std::path::{Path, PathBuf};
use std::{fs, io};

use caesar_config::settings::Database;
use chrono::Utc;
use sqlx::{ConnectOptions, Connection};

use crate::file::{self, FileLock, with_suffix};
use crate::{OpenError, migrate};

/// Copies the database to `to`, which is replaced atomically. It is safe while a daemon is writing.
pub async fn back_up(database: &Database, to: &Path) -> Result<(), OpenError> {
    let partial = write_partial_copy(database, to).await?;
    fs::rename(partial, to).map_err(|cause| OpenError::Io { path: to.to_owned(), cause })
}

/// Replaces the database with the backup at `from`. Returns where the old database was moved, if any.
pub async fn restore(database: &Database, from: &Path) -> Result<Option<PathBuf>, OpenError> {
    let (path, existed) = (&database.path, database.path.exists());
    let source = Database { path: from.to_owned(), ..database.clone() };
    let mut db = connect(&source).await?;
    if !migrate::verify_and_has_data(&mut db, from).await? {
        return Err(OpenError::Missing(from.to_owned()));
    }
    let _ = db.close().await;

    let _lock = FileLock::acquire(path)?;
    let to_open_error = |cause| OpenError::Io { path: path.clone(), cause };
    let path = path.canonicalize().map_err(to_open_error)?;
    let partial = write_partial_copy(&source, &path).await?;
    expire_approvals(&Database { path: partial.clone(), ..database.clone() }).await?;
    // It may be too damaged to open, which is no reason not to replace it.
    if existed && let Ok(old) = connect(database).await {
        file::checkpoint_and_close(old).await;
    }
    let old_copy = if existed {
        Some(with_suffix(&path, &Utc::now().format(".replaced-%Y%m%dT%H%M%S%.3f").to_string()))
    } else {
        None
    };
    // The write-ahead log moves with the old database, or SQLite would replay it into the restored one.
    let set_aside = |suffix: &str| match &old_copy {
        Some(old_copy) => fs::rename(with_suffix(&path, suffix), with_suffix(old_copy, suffix)),
        None => fs::remove_file(with_suffix(&path, suffix)),
    };
    for suffix in ["", "-wal", "-shm"] {
        set_aside(suffix).or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(to_open_error(error)) }
        })?;
    }
    fs::rename(partial, path).map_err(to_open_error)?;
    Ok(old_copy)
}

/// Expires a backup's pending approvals, which may have been approved and run since it was taken.
async fn expire_approvals(copy: &Database) -> Result<(), OpenError> {
    let mut db = connect(copy).await?;
    let expire = async {
        let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = 'approvals'");
        if table.fetch_optional(&mut db).await?.is_some() {
            sqlx::query("UPDATE approvals SET expires_at = 0 WHERE state = 'pending'")
                .execute(&mut db)
                .await?;
        }
        db.close().await
    };
    expire.await.map_err(|cause| OpenError::Sql { path: copy.path.clone(), cause })
}

/// Writes a synced copy beside `destination`.
async fn write_partial_copy(source: &Database, destination: &Path) -> Result<PathBuf, OpenError> {
    let to_open_error = |cause| OpenError::Io { path: destination.to_owned(), cause };
    let mut db = connect(source).await?;
    if destination.canonicalize().ok() == source.path.canonicalize().ok() {
        return Err(to_open_error(io::Error::other("it is the file that is being copied")));
    }
    destination.parent().map(fs::create_dir_all).transpose().map_err(to_open_error)?;
    let partial = with_suffix(destination, &format!(".partial-{}", std::process::id()));
    migrate::copy(&mut db, &partial).await?;
    let _ = db.close().await;
    fs::File::open(&partial).and_then(|file| file.sync_all()).map_err(to_open_error)?;
    Ok(partial)
}

async fn connect(database: &Database) -> Result<sqlx::SqliteConnection, OpenError> {
    if !database.path.is_file() {
        return Err(OpenError::Missing(database.path.clone()));
    }
    file::connect_options(database)
        .connect()
        .await
        .map_err(|cause| OpenError::Sql { path: database.path.clone(), cause })
}
