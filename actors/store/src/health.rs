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
            let is_news = current.is_some() != fault.is_some();
            *current = fault;
            is_news
        });
    }
}

/// The database and its write-ahead log, as they were when the writer opened them.
///
/// SQLite goes on writing to a file that has been deleted, and all of that is lost at the next stop.
pub(crate) struct OpenFiles([(PathBuf, Option<FileId>); 2]);

/// Device and inode.
type FileId = (u64, u64);

impl OpenFiles {
    pub(crate) fn of(database: &Path) -> Self {
        let real = database.canonicalize().unwrap_or(database.to_owned());
        Self([database.to_owned(), with_suffix(&real, "-wal")].map(|path| (path.clone(), file_id(&path))))
    }

    pub(crate) fn are_in_place(&self) -> bool {
        self.0.iter().all(|(path, opened)| opened.is_none() || file_id(path) == *opened)
    }
}

fn file_id(path: &Path) -> Option<FileId> {
    let file = path.metadata().ok()?;
    Some((file.dev(), file.ino()))
}
