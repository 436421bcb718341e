//! Whether the database can be trusted with writes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::sync::watch;

use crate::StoreError;
use crate::file::with_suffix;

/// The database's current fault, shared by the writer and the readers.
#[derive(Clone, Default)]
pub(crate) struct Health(watch::Sender<Option<StoreError>>);

impl Health {
    pub(crate) fn fault(&self) -> Option<StoreError> {
        self.0.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<StoreError>> {
        self.0.subscribe()
    }

    /// Sets the fault, or clears it with `None`. A damaged or deleted file stays so until a restart.
    pub(crate) fn set(&self, fault: Option<StoreError>) {
        self.0.send_if_modified(|current| {
            if matches!(current, Some(StoreError::Damaged(_) | StoreError::Deleted(_))) {
                return false;
            }
            let should_notify = current.is_some() != fault.is_some();
            *current = fault;
            should_notify
        });
    }
}

/// A file as it was when the writer opened it.
///
/// SQLite goes on writing to a file that has been deleted, and all of that is lost at the next stop.
pub(crate) struct OpenedFile {
    path: PathBuf,
    id: Option<FileId>,
}

/// Device and inode.
type FileId = (u64, u64);

impl OpenedFile {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { id: file_id(&path), path }
    }

    pub(crate) fn write_ahead_log_of(database: &Path) -> Self {
        Self::at(with_suffix(&database.canonicalize().unwrap_or(database.to_owned()), "-wal"))
    }

    pub(crate) fn is_still_at_path(&self) -> bool {
        self.id.is_none() || file_id(&self.path) == self.id
    }
}

fn file_id(path: &Path) -> Option<FileId> {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino()))
}
