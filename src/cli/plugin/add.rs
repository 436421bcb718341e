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
            let read = command[1..].iter().filter_map(|word| sandbox_read_path(word)).collect();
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

/// What a server must be able to read, if this argument is a path. A script also gets its folder, unless
/// CAESAR's own files are in there.
fn sandbox_read_path(argument: &str) -> Option<PathBuf> {
    let path = Some(Path::new(argument)).filter(|path| path.is_absolute() && path.exists())?;
    let working_dir = std::env::current_dir().ok()?;
    match path.parent() {
        Some(folder) if path.is_file() && !working_dir.starts_with(folder) => Some(folder.into()),
        _ => Some(path.into()),
    }
}
