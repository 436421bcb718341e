//! Notices that a file has changed. Polling works on every kind of mount, and follows editors that replace
//! a file instead of writing to it.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use caesar_config::Settings;
use caesar_config::ha_yaml::yaml_files_in;
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A file must stay the same this long, so that it is not read half saved.
const DEBOUNCE_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    /// A hash of the versions of all the files that the automations came from, or could come from.
    pub(crate) automations_hash: u64,
}

impl FileVersions {
    /// `automation_paths` are those that the last load read. A folder stands for the files in it.
    pub(crate) fn read(settings: &Settings, automation_paths: &BTreeSet<PathBuf>) -> Self {
        let mut hasher = DefaultHasher::new();
        for path in automation_paths {
            let files = if path.is_dir() { yaml_files_in(path) } else { vec![path.clone()] };
            files
                .iter()
                .filter_map(|file| Some((file, FileVersion::of(file)?)))
                .for_each(|version| version.hash(&mut hasher));
        }
        Self {
            automations_hash: hasher.finish(),
            policy: settings.policy_path.as_deref().and_then(FileVersion::of),
            agents: settings.agents_path.as_deref().and_then(FileVersion::of),
            triggers: settings.triggers_path.as_deref().and_then(FileVersion::of),
        }
    }
}

/// Waits for one interval. True if a file then differs from `loaded_versions` and has stopped changing.
pub(crate) async fn poll_for_change(
    read_versions: impl Fn() -> FileVersions,
    loaded_versions: impl Fn() -> FileVersions,
) -> bool {
    sleep(POLL_INTERVAL).await;
    let current_versions = read_versions();
    if current_versions == loaded_versions() {
        return false;
    }
    sleep(DEBOUNCE_TIME).await;
    current_versions == read_versions()
}
