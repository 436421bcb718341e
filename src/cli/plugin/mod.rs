//! `plugin …`. These only change the plugins folder; `caesar reload` applies the change to the daemon.

mod add;
mod folder;
mod install;
mod list;

use std::path::PathBuf;

use caesar_config::{Settings, starter_files};
use clap::{Subcommand, ValueEnum};

use self::folder::PluginsFolder;
use super::OutputFormat;
use super::legion::parse_worker_id;

#[derive(Subcommand)]
pub(super) enum Command {
    /// The built-in workers and the plugins
    List(OutputFormat),
    /// One of them in detail
    Info {
        name: String,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Write a small plugin that works as it is, with a test
    New {
        #[arg(value_parser = parse_worker_id)]
        name: String,
        #[arg(long, value_enum, default_value_t = Language::Python)]
        lang: Language,
        #[arg(long, value_enum, default_value_t = Kind::Tool)]
        kind: Kind,
    },
    /// Make an existing MCP server a plugin
    Add(add::Add),
    /// Use a plugin where it lies, through a symbolic link
    Link {
        #[arg(long, value_name = "FOLDER")]
        from: PathBuf,
    },
    /// Copy a plugin in
    Install(install::Install),
    /// Remove a plugin. The source of a link is never touched
    Uninstall {
        #[arg(value_parser = parse_folder_name)]
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Language {
    Python,
    Rust,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Kind {
    Tool,
    /// Verifies goals
    Environment,
}

/// Accepts more than worker ids, so that a folder with an invalid name can be removed too.
fn parse_folder_name(text: &str) -> Result<String, &'static str> {
    let is_valid_name = !text.is_empty() && !text.starts_with('.') && !text.contains('/');
    if is_valid_name { Ok(text.to_owned()) } else { Err("give the name that `caesar plugin list` shows") }
}

impl Command {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let settings = Settings::load()?;
        let folder = PluginsFolder { settings: &settings.legion.plugins };
        match self {
            Self::List(format) => list::list(&settings, format).await,
            Self::Info { name, format } => list::info(&settings, &name, format).await?,
            Self::New { name, lang, kind } => {
                let staged = folder.staging_dir()?;
                let files = match (kind, lang) {
                    (Kind::Tool, Language::Python) => starter_files::python_plugin(&name),
                    (Kind::Tool, Language::Rust) => starter_files::rust_plugin(&name),
                    (Kind::Environment, Language::Python) => starter_files::environment_plugin(&name),
                    (Kind::Environment, Language::Rust) => {
                        anyhow::bail!("the starter environment is in Python only")
                    }
                };
                files
                    .iter()
                    .try_for_each(|(file, content)| std::fs::write(staged.path().join(file), content))?;
                if let Language::Rust = lang {
                    build_rust_plugin(staged.path());
                }
                folder.install_staged(staged.path())?;
            }
            Self::Add(add) => add.run(&folder).await?,
            Self::Link { from } => folder.link(&from)?,
            Self::Install(install) => install.run(&folder).await?,
            Self::Uninstall { name } => folder.remove(&name)?,
        }
        Ok(())
    }
}

/// Cargo cannot run in the sandbox, so the plugin's command is the binary that this builds.
fn build_rust_plugin(folder: &std::path::Path) {
    let mut cargo = std::process::Command::new("cargo");
    cargo.args(["build", "--release", "--quiet", "--target-dir", "target"]).current_dir(folder);
    let sentence_start = if cargo.status().is_ok_and(|status| status.success()) {
        "After each change"
    } else {
        "It is not built yet. To build it"
    };
    print_line!("{sentence_start}, run `cargo build --release` in its folder.");
}
