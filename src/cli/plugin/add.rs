//! `plugin add`: asks an MCP server for its tools, and writes the manifest.

use std::path::Path;
use std::time::Duration;

use caesar_config::manifest::{MANIFEST, Manifest};
use caesar_legion::plugin::{Plugin, list_tools};
use clap::Args;
use serde_json::json;

use super::folder::Shelf;
use crate::cli::legion::worker_id;

/// `npx` and `uvx` download the server the first time.
const FIRST_START: Duration = Duration::from_secs(180);

#[derive(Args)]
pub(in crate::cli) struct Add {
    #[arg(value_parser = worker_id)]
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
    /// The command that starts a server on stdio
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<String>,
}

impl Add {
    pub(super) async fn run(self, folder: &Shelf<'_>) -> anyhow::Result<()> {
        folder.vacancy(&self.name)?;
        anyhow::ensure!(
            self.env.iter().all(|name| !name.contains('=')),
            "--env takes only a name; its value goes in .env"
        );
        let fields: Vec<_> = self
            .env
            .iter()
            .map(|name| name.to_lowercase())
            .chain(self.bearer.then(|| "token".into()))
            .collect();
        let properties: serde_json::Map<_, _> = fields
            .iter()
            .map(|field| (field.clone(), json!({"type": "string", "writeOnly": true})))
            .collect();
        let mut manifest = Manifest {
            worker_id: self.name,
            version: "0.1.0".into(),
            requires_caesar: ">=2.0,<3.0".into(),
            command: self.url.is_none().then(|| self.command.iter().enumerate().map(anchor).collect()),
            url: self.url,
            settings: (!fields.is_empty())
                .then(|| json!({"type": "object", "required": fields, "properties": properties})),
            env: self
                .env
                .iter()
                .map(|name| (name.clone(), format!("{{{{ settings.{} }}}}", name.to_lowercase()).into()))
                .collect(),
            headers: self
                .bearer
                .then(|| ("Authorization".into(), "Bearer {{ settings.token }}".into()))
                .into_iter()
                .collect(),
            ..Manifest::default()
        };
        manifest.check().map_err(anyhow::Error::msg)?;

        let staged = folder.stage()?;
        let tools = list_tools(&Plugin::new(staged.path(), manifest.clone(), folder.0)?, FIRST_START).await?;
        for tool in tools {
            say!(
                "{}: {}",
                tool.name,
                caesar_net::excerpt(tool.description.trim().lines().next().unwrap_or_default())
            );
            manifest.capabilities.push(tool.name);
        }
        std::fs::write(staged.path().join(MANIFEST), manifest.to_toml())?;
        folder.place(staged.path())
    }
}

/// The command will run in the plugin's folder, so a path that means something here is made absolute.
fn anchor((position, word): (usize, &String)) -> String {
    let is_path = if position == 0 { word.contains('/') } else { word.contains(['/', '.']) }
        && Path::new(word).exists();
    // Not canonical: a virtual environment's `python` is a link that must not be followed.
    std::path::absolute(word)
        .ok()
        .filter(|_| is_path)
        .map_or_else(|| word.clone(), |path| path.to_string_lossy().into_owned())
}
