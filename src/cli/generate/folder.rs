//! Writes into a plugin's folder, where the user's own work is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Start from the template, and keep the old file beside the new.
    pub(super) force: bool,
}

impl Folder {
    /// Changes a file, or the template if there is no file yet.
    pub(super) fn edit(
        &self,
        name: &str,
        template: &str,
        change: impl FnOnce(String) -> anyhow::Result<String>,
    ) -> anyhow::Result<()> {
        let path = self.path.join(name);
        let edit = || {
            let old = path.exists().then(|| fs::read_to_string(&path)).transpose()?;
            let new = change(old.clone().filter(|_| !self.force).unwrap_or_else(|| template.to_owned()))?;
            if old.as_ref() != Some(&new) {
                if self.force && old.is_some() {
                    crate::cli::init::set_aside(&path)?;
                }
                replace(&path, &new)?;
                say!(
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

/// Whole or not at all.
fn replace(path: &Path, content: &str) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or(path.to_owned());
    let draft = path.with_added_extension("new");
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&draft, content)?;
    path.metadata().ok().map(|old| fs::set_permissions(&draft, old.permissions())).transpose()?;
    fs::rename(draft, path)
}
