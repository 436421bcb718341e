//! The plugins folder. A plugin is added atomically, and never replaces another.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_legion::plugin::discover;
use tempfile::TempDir;

/// The file that records where an installed plugin came from.
pub(super) const INSTALL_SOURCE_FILE: &str = ".origin.json";

pub(super) struct PluginsFolder<'a> {
    pub(super) settings: &'a Plugins,
}

impl PluginsFolder<'_> {
    /// Makes a temporary folder that discovery ignores, on the same file system so that it can be renamed.
    pub(super) fn staging_dir(&self) -> anyhow::Result<TempDir> {
        let dir = &self.settings.dir;
        fs::create_dir_all(dir)
            .and_then(|()| TempDir::with_prefix_in(".new", dir))
            .with_context(|| format!("cannot write in {}", dir.display()))
    }

    pub(super) fn install_staged(&self, staged: &Path) -> anyhow::Result<()> {
        let manifest = Manifest::load(staged)?;
        fs::rename(staged, self.destination_for(&manifest)?)?;
        self.print_next_steps(&manifest);
        Ok(())
    }

    pub(super) fn link(&self, source: &Path) -> anyhow::Result<()> {
        let manifest = Manifest::load(source)?;
        fs::create_dir_all(&self.settings.dir)?;
        std::os::unix::fs::symlink(source.canonicalize()?, self.destination_for(&manifest)?)?;
        self.print_next_steps(&manifest);
        Ok(())
    }

    /// A folder is moved aside rather than deleted, since it may hold the only copy of somebody's work.
    pub(super) fn remove(&self, name: &str) -> anyhow::Result<()> {
        let path = self.settings.dir.join(name);
        let Ok(metadata) = path.symlink_metadata() else {
            match discover(self.settings).iter().find(|plugin| plugin.folder_name == name) {
                Some(plugin) => bail!(
                    "{} is loaded through import_roots; take it out of agents.yaml",
                    plugin.path.display()
                ),
                None => bail!(
                    "{} has no {name}; CAESAR_LEGION__INPROCESS_WORKERS chooses the built-in workers",
                    self.settings.dir.display()
                ),
            }
        };
        if metadata.is_symlink() {
            fs::remove_file(&path)?;
            print_line!("Removed the link {}.", path.display());
        } else {
            let backup = self
                .settings
                .dir
                .join(format!(".uninstalled-{name}-{}", chrono::Utc::now().format("%Y%m%dT%H%M%S%.3f")));
            fs::rename(&path, &backup)?;
            print_line!("Uninstalled {name}. Its files are in {}, which you may delete.", backup.display());
        }
        print_line!("Run `caesar reload` to stop it.");
        Ok(())
    }

    /// The path for a new plugin of this name. It is an error if something is there already.
    pub(super) fn path_for_new_plugin(&self, name: &str) -> anyhow::Result<PathBuf> {
        let path = self.settings.dir.join(name);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists; run `caesar plugin uninstall {name}` first",
            path.display()
        );
        Ok(path)
    }

    /// Refuses a plugin that conflicts with an installed one. Of two such plugins only the first by name
    /// loads, so the new one could disable one that works.
    fn destination_for(&self, manifest: &Manifest) -> anyhow::Result<PathBuf> {
        let path = self.path_for_new_plugin(&manifest.worker_id)?;
        for plugin in discover(self.settings) {
            if let Some(clash) = plugin.conflict_with(manifest) {
                bail!("the plugin {} already has {clash}", plugin.folder_name);
            }
        }
        Ok(path)
    }

    fn print_next_steps(&self, manifest: &Manifest) {
        print_line!("{} is in place.", self.settings.dir.join(&manifest.worker_id).display());
        let plugin_or_rejection = discover(self.settings)
            .into_iter()
            .find(|plugin| plugin.folder_name == manifest.worker_id)
            .map(|plugin| plugin.plugin_or_rejection);
        if let Some(Err(rejection)) = plugin_or_rejection {
            print_line!("It will not load yet: {rejection}");
        }
        if !manifest.capabilities.is_empty() {
            print_line!("\nAdd the tools that CAESAR may use to the allowed_tools in your policy:\n");
            for capability in &manifest.capabilities {
                print_line!("  - {}", caesar_legion::tool_name(capability));
            }
        }
        print_line!("\nThen run `caesar reload`.");
    }
}
