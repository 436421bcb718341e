//! The plugins folder. A plugin arrives in it whole or not at all, and never over another.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_legion::plugin::discover;
use tempfile::TempDir;

/// Where an installed plugin came from, as JSON.
pub(super) const ORIGIN: &str = ".origin.json";

pub(super) struct Shelf<'a>(pub(super) &'a Plugins);

impl Shelf<'_> {
    /// A folder that discovery passes over, on the same file system.
    pub(super) fn stage(&self) -> anyhow::Result<TempDir> {
        let dir = &self.0.dir;
        fs::create_dir_all(dir)
            .and_then(|()| TempDir::with_prefix_in(".new", dir))
            .with_context(|| format!("cannot write in {}", dir.display()))
    }

    pub(super) fn place(&self, staged: &Path) -> anyhow::Result<()> {
        let manifest = Manifest::load(staged)?;
        fs::rename(staged, self.room_for(&manifest)?)?;
        self.announce(&manifest);
        Ok(())
    }

    pub(super) fn link(&self, source: &Path) -> anyhow::Result<()> {
        let manifest = Manifest::load(source)?;
        fs::create_dir_all(&self.0.dir)?;
        std::os::unix::fs::symlink(source.canonicalize()?, self.room_for(&manifest)?)?;
        self.announce(&manifest);
        Ok(())
    }

    /// A folder is moved aside rather than deleted, since it may hold the only copy of somebody's work.
    pub(super) fn remove(&self, name: &str) -> anyhow::Result<()> {
        let path = self.0.dir.join(name);
        let Ok(found) = path.symlink_metadata() else {
            match discover(self.0).iter().find(|found| found.entry_point == name) {
                Some(found) => bail!(
                    "{} is loaded through import_roots; take it out of agents.yaml",
                    found.path.display()
                ),
                None => bail!(
                    "{} has no {name}; CAESAR_LEGION__INPROCESS_WORKERS chooses the built-in workers",
                    self.0.dir.display()
                ),
            }
        };
        if found.is_symlink() {
            fs::remove_file(&path)?;
            say!("Removed the link {}.", path.display());
        } else {
            let aside = self
                .0
                .dir
                .join(format!(".uninstalled-{name}-{}", chrono::Utc::now().format("%Y%m%dT%H%M%S%.3f")));
            fs::rename(&path, &aside)?;
            say!("Uninstalled {name}. Its files are in {}, which you may delete.", aside.display());
        }
        say!("Run `caesar reload` to stop it.");
        Ok(())
    }

    pub(super) fn vacancy(&self, name: &str) -> anyhow::Result<PathBuf> {
        let path = self.0.dir.join(name);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists; run `caesar plugin uninstall {name}` first",
            path.display()
        );
        Ok(path)
    }

    /// Of two that clash, the one that sorts first loads, so a newcomer could put out a plugin that works.
    fn room_for(&self, newcomer: &Manifest) -> anyhow::Result<PathBuf> {
        let path = self.vacancy(&newcomer.worker_id)?;
        for found in discover(self.0) {
            if let Some(clash) = found.clash_with(newcomer) {
                bail!("the plugin {} already has {clash}", found.entry_point);
            }
        }
        Ok(path)
    }

    fn announce(&self, manifest: &Manifest) {
        say!("{} is in place.", self.0.dir.join(&manifest.worker_id).display());
        let verdict = discover(self.0)
            .into_iter()
            .find(|found| found.entry_point == manifest.worker_id)
            .map(|found| found.verdict);
        if let Some(Err(rejection)) = verdict {
            say!("It will not load yet: {rejection}");
        }
        if !manifest.capabilities.is_empty() {
            say!("\nAdd the tools that CAESAR may use to the allowed_tools in your policy:\n");
            manifest
                .capabilities
                .iter()
                .for_each(|capability| say!("  - {}", caesar_legion::tool_name(capability)));
        }
        say!("\nThen run `caesar reload`.");
    }
}
