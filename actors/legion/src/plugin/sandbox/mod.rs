//! Confines a plugin with Landlock and resource limits.
//!
//! The daemon works out a [`Confinement`], and starts itself again as `caesar confine`. That process enters
//! the sandbox and then becomes the plugin, so no instruction of the plugin's runs unconfined.

mod denial;
mod enforce;
mod system_paths;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use caesar_config::manifest::Sandbox;
pub use enforce::{confine_and_run, unenforceable_restrictions};
use serde::{Deserialize, Serialize};

use super::Plugin;

pub const CONFINE_COMMAND: &str = "confine";
pub(super) const DEFAULT_MEMORY_LIMIT_MIB: u32 = 1024;

/// What one plugin's processes may do. Every path is absolute.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Confinement {
    #[serde(rename = "plugin")]
    plugin_id: String,
    data_folder: PathBuf,
    #[serde(rename = "read")]
    readable_paths: Vec<PathBuf>,
    #[serde(rename = "write")]
    writable_paths: Vec<PathBuf>,
    /// `None` allows all TCP.
    allowed_tcp_ports: Option<Vec<u16>>,
    /// How many processes and threads it may add to those that the user already has.
    max_processes: u32,
    memory_limit_mib: u32,
}

impl Plugin {
    /// `None` if its manifest has no `[sandbox]`. `daemon_port` is where it reaches CAESAR.
    pub fn confinement(&self, daemon_port: Option<u16>) -> Option<Confinement> {
        let Sandbox { read, write, network, max_processes } = self.manifest.sandbox.as_ref()?;
        let absolute = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder.join(path),
        };
        let program_paths =
            self.program().into_iter().flat_map(|program| system_paths::program_installation_paths(&program));
        Some(Confinement {
            plugin_id: self.manifest.worker_id.clone(),
            data_folder: self.data_folder.clone(),
            readable_paths: read
                .iter()
                .map(absolute)
                .chain([self.folder.clone()])
                .chain(program_paths)
                .collect(),
            writable_paths: write.iter().map(absolute).chain([self.data_folder.clone()]).collect(),
            allowed_tcp_ports: if *network { None } else { Some(daemon_port.into_iter().collect()) },
            max_processes: *max_processes,
            memory_limit_mib: self.manifest.memory_limit_mib.unwrap_or(DEFAULT_MEMORY_LIMIT_MIB),
        })
    }

    /// The file that its command names, if there is one.
    pub(super) fn program(&self) -> Option<PathBuf> {
        let name = self.manifest.command.as_ref()?.first()?;
        let folders = if name.contains('/') {
            vec![self.folder.clone()]
        } else {
            std::env::split_paths(&std::env::var_os("PATH")?).collect()
        };
        folders.into_iter().map(|folder| self.folder.join(folder).join(name)).find(|path| path.is_file())
    }
}

impl Confinement {
    /// The command that runs `program` confined. It makes the data folder, and empties the temporary one.
    pub(super) fn command(&self, program: &Path) -> io::Result<Command> {
        let tmp_folder = self.data_folder.join("tmp");
        let _ = fs::remove_dir_all(&tmp_folder);
        fs::create_dir_all(&tmp_folder)?;
        // Unlike the binary's path, this still works after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg(CONFINE_COMMAND).arg(serde_json::to_string(self)?).arg("--").arg(program);
        Ok(command)
    }

    /// With `HOME` there too, `npx` and `uvx` keep their caches in the data folder.
    pub(super) fn env_vars(&self) -> [(&'static str, PathBuf); 3] {
        let data = &self.data_folder;
        [("CAESAR_PLUGIN_DATA", data.clone()), ("HOME", data.clone()), ("TMPDIR", data.join("tmp"))]
    }

    pub fn can_read(&self, path: &Path) -> bool {
        self.can_write(path)
            || is_beneath_any(path, &self.readable_paths)
            || is_beneath_any(path, &system_paths::readable())
    }

    pub fn can_write(&self, path: &Path) -> bool {
        is_beneath_any(path, &self.writable_paths)
    }
}

fn is_beneath_any(path: &Path, folders: &[PathBuf]) -> bool {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    folders.iter().filter_map(|folder| folder.canonicalize().ok()).any(|folder| path.starts_with(folder))
}
