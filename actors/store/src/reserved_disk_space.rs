//! A file of spare disk space beside the database. Deleting rows needs room too, so on a full disk the
//! retention sweep deletes this file first.

use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

use crate::file::{create_private, with_suffix};

/// Enough to checkpoint a full write-ahead log, and then to delete some rows.
const RESERVE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct ReservedDiskSpace(PathBuf);

impl ReservedDiskSpace {
    pub(crate) fn beside(database: &Path) -> Self {
        Self(with_suffix(database, ".reserve"))
    }

    /// Takes up to half of the free space. It allocates blocks and writes no data.
    pub(crate) fn preallocate(&self) {
        let allocate = || {
            let file = create_private(&self.0)?;
            let (reserved_bytes, disk) = (file.metadata()?.len(), fstatvfs(&file)?);
            let wanted = RESERVE_BYTES.min((reserved_bytes + disk.f_bavail * disk.f_frsize) / 2);
            if wanted > reserved_bytes {
                fallocate(&file, FallocateFlags::empty(), 0, wanted)?;
            }
            std::io::Result::Ok(())
        };
        if let Err(error) = allocate() {
            tracing::warn!(%error, "cannot reserve disk space, so a sweep may not run on a full disk");
        }
    }

    pub(crate) fn release(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
