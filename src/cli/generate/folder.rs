//! Writes into a plugin's folder, which may hold the user's own code.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub(super) struct OutputFolder {
    pub(super) path: PathBuf,
    /// Start from the template, and keep the old file beside the new.
    pub(super) force: bool,
}

impl OutputFolder {
    /// Changes a file, or the template if there is no file yet.
    pub(super) fn edit(
        &self,
        name: &str,
        template: &str,
        change: impl FnOnce(String) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        let path = self.path.join(name);
        let edit = || {
            let old = if path.exists() { Some(fs::read_to_string(&path)?) } else { None };
            let new = match &old {
                Some(old) if !self.force => change(old.clone())?,
                _ => change(template.to_owned())?,
            };
            if old.as_ref() != Some(&new) {
                if self.force && old.is_some() {
                    crate::cli::init::rename_to_backup(&path)?;
                }
                replace_file(&path, &new)?;
                print_line!(
                    "{} {}",
                    if old.is_some() && !self.force { "added to" } else { "wrote" },
                    path.display()
                );
            }
            anyhow::Ok(())
        };
        edit().with_context(|| path.display().to_string())
    }
}

/// Replaces a file atomically, and keeps its permissions.
fn replace_file(path: &Path, content: &str) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or(path.to_owned());
    let temporary = path.with_added_extension("new");
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::write(&temporary, content)?;
    if let Ok(old) = path.metadata() {
        fs::set_permissions(&temporary, old.permissions())?;
    }
    fs::rename(temporary, path)
}
