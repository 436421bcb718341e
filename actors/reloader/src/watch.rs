//! Notices that a file has changed. Polling works on every kind of mount, and follows editors that replace
//! a file instead of writing to it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use caesar_config::Settings;
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A file must stay the same this long, so that it is not read half saved.
const SETTLE_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileVersion {
    inode: u64,
    size: u64,
    modified: SystemTime,
}

impl FileVersion {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self { inode: file.ino(), size: file.len(), modified: file.modified().ok()? })
    }
}

/// `None` for a file that is not set or not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileVersions {
    pub(crate) policy: Option<FileVersion>,
    pub(crate) agents: Option<FileVersion>,
    pub(crate) triggers: Option<FileVersion>,
}

impl FileVersions {
    pub(crate) fn has_any_file(settings: &Settings) -> bool {
        settings.policy_path.is_some() || settings.agents_path.is_some() || settings.triggers_path.is_some()
    }

    pub(crate) fn read(settings: &Settings) -> Self {
        Self {
            policy: settings.policy_path.as_deref().and_then(FileVersion::of),
            agents: settings.agents_path.as_deref().and_then(FileVersion::of),
            triggers: settings.triggers_path.as_deref().and_then(FileVersion::of),
        }
    }
}

/// Waits for one interval. True if a file then differs from `loaded` and has stopped changing.
pub(crate) async fn poll_for_change(settings: &Settings, loaded: FileVersions) -> bool {
    sleep(POLL_INTERVAL).await;
    let current_versions = FileVersions::read(settings);
    if current_versions == loaded {
        return false;
    }
    sleep(SETTLE_TIME).await;
    current_versions == FileVersions::read(settings)
}
