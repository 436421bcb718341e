//! `plugin add`: asks an MCP server for its tools, and writes the manifest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use caesar_config::manifest::{MANIFEST_FILE_NAME, Manifest, Sandbox};
use caesar_legion::plugin::{Plugin, list_tools};
use clap::Args;
use serde_json::json;

use super::folder::PluginsFolder;
use crate::cli::legion::parse_worker_id;

/// `npx` and `uvx` download the server the first time.
const FIRST_START_TIMEOUT: Duration = Duration::from_secs(180);
const SCRIPT_EXTENSIONS: [&str; 5] = ["py", "js", "mjs", "cjs", "ts"];

#[derive(Args)]
pub(in crate::cli) struct Add {
    #[arg(value_parser = parse_worker_id)]
    name: String,
    /// The address of a server that speaks MCP over HTTP
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A variable that the server needs, taken from CAESAR_PLUGINS__<NAME>__<VARIABLE>. May be repeated
    #[arg(long, value_name = "VARIABLE", conflicts_with = "url")]
    env: Vec<String>,
    /// Send CAESAR_PLUGINS__<NAME>__TOKEN as a bearer token
    #[arg(long, requires = "url")]
    bearer: bool,
    /// Give it no sandbox, so that it can do whatever CAESAR's user can
    #[arg(long, conflicts_with = "url")]
    unconfined: bool,
    /// The command that starts a server on stdio
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
}

impl Add {
    pub(super) async fn run(self, folder: &PluginsFolder<'_>) -> anyhow::Result<()> {
        folder.path_for_new_plugin(&self.name)?;
        anyhow::ensure!(
            self.env.iter().all(|name| !name.contains('=')),
            "--env takes only a name; its value goes in .env"
        );
        let mut secret_settings: Vec<_> = self.env.iter().map(|name| name.to_lowercase()).collect();
        if self.bearer {
            secret_settings.push("token".into());
        }
        let properties: serde_json::Map<_, _> = secret_settings
            .iter()
            .map(|field| (field.clone(), json!({"type": "string", "writeOnly": true})))
            .collect();
        let mut manifest = Manifest {
            worker_id: self.name,
            version: "0.1.0".into(),
            requires_caesar: ">=2.0,<3.0".into(),
            command: match self.url {
                Some(_) => None,
                None => Some(self.command.iter().enumerate().map(absolute_if_path).collect()),
            },
            url: self.url,
            settings: if secret_settings.is_empty() {
                None
            } else {
                Some(json!({"type": "object", "required": secret_settings, "properties": properties}))
            },
            env: self
                .env
                .iter()
                .map(|name| (name.clone(), format!("{{{{ settings.{} }}}}", name.to_lowercase()).into()))
                .collect(),
            ..Manifest::default()
        };
        if let Some(command) = manifest.command.as_ref().filter(|_| !self.unconfined) {
            let own_paths = [std::env::current_dir()?, std::path::absolute(&folder.settings.data_dir)?];
            let read: Vec<_> =
                command[1..].iter().filter_map(|word| sandbox_read_path(word, &own_paths)).collect();
            for path in &read {
                print_line!("Its sandbox lets it read {}.", path.display());
            }
            manifest.sandbox = Some(Sandbox { read, ..Sandbox::default() });
        }
        if self.bearer {
            manifest.headers.insert("Authorization".into(), "Bearer {{ settings.token }}".into());
        }
        manifest.check().map_err(anyhow::Error::msg)?;

        let staged = folder.staging_dir()?;
        let tools =
            list_tools(&Plugin::new(staged.path(), manifest.clone(), folder.settings)?, FIRST_START_TIMEOUT)
                .await?;
        for tool in tools {
            print_line!(
                "{}: {}",
                tool.name,
                caesar_net::excerpt(tool.description.trim().lines().next().unwrap_or_default())
            );
            manifest.capabilities.push(tool.name);
        }
        std::fs::write(staged.path().join(MANIFEST_FILE_NAME), manifest.to_toml())?;
        folder.install_staged(staged.path())
    }
}

/// The command will run in the plugin's folder, so a word that names an existing path is made absolute.
fn absolute_if_path((position, word): (usize, &String)) -> String {
    let is_path = if position == 0 { word.contains('/') } else { word.contains(['/', '.']) }
        && Path::new(word).exists();
    // Not canonical: a virtual environment's `python` is a link that must not be followed.
    match std::path::absolute(word) {
        Ok(path) if is_path => path.to_string_lossy().into_owned(),
        _ => word.clone(),
    }
}

/// What a server must be able to read, if this argument is a path. A script also gets its folder, for its
/// imports, unless one of CAESAR's `own_paths` is in there.
fn sandbox_read_path(argument: &str, own_paths: &[PathBuf]) -> Option<PathBuf> {
    let path = Some(Path::new(argument)).filter(|path| path.is_absolute())?.canonicalize().ok()?;
    let is_script =
        path.extension().is_some_and(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known));
    let holds_own_path = |folder: &Path| {
        own_paths.iter().any(|own| own.canonicalize().as_ref().unwrap_or(own).starts_with(folder))
    };
    match path.parent() {
        Some(folder) if is_script && !holds_own_path(folder) => Some(folder.into()),
        _ => Some(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_gets_its_folder_and_never_one_that_holds_caesar() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for folder in ["caesar", "server"] {
            std::fs::create_dir(root.join(folder)).unwrap();
        }
        for file in ["top.py", "caesar/own.py", "server/main.py", "server/main.conf"] {
            std::fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("caesar"), root.join("link")).unwrap();
        for (argument, readable) in [
            ("server/main.py", "server"),
            ("server/main.conf", "server/main.conf"),
            ("caesar/../top.py", "top.py"),
            ("link/own.py", "caesar/own.py"),
        ] {
            let found = sandbox_read_path(root.join(argument).to_str().unwrap(), &[root.join("caesar")]);
            assert_eq!(found, Some(root.join(readable)), "{argument}");
        }
    }
}
