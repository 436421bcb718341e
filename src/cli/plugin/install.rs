//! `plugin install`: a copy, with a record of where it came from. Nothing in it is run.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, ensure};
use caesar_config::manifest::Manifest;
use clap::Args;
use serde_json::json;
use tokio::process::Command;

use super::folder::{INSTALL_SOURCE_FILE, PluginsFolder};

const GIT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Args)]
pub(in crate::cli) struct Install {
    /// A repository with plugin.toml at its top
    #[arg(long, value_name = "URL", required_unless_present = "path", conflicts_with = "path")]
    git: Option<String>,
    /// A branch or a tag
    #[arg(long = "ref", value_name = "NAME", requires = "git")]
    git_ref: Option<String>,
    #[arg(long, value_name = "FOLDER")]
    path: Option<PathBuf>,
}

impl Install {
    pub(super) async fn run(self, folder: &PluginsFolder<'_>) -> anyhow::Result<()> {
        let staged = folder.staging_dir()?;
        let copy = staged.path().canonicalize()?.join("plugin");
        let install_source = if let Some(url) = &self.git {
            let branch = self.git_ref.map(|name| format!("--branch={name}"));
            run_git(
                Command::new("git")
                    .args(["clone", "--quiet", "--depth=1"])
                    .args(branch)
                    .arg("--")
                    .arg(url)
                    .arg(&copy),
            )
            .await?;
            let commit = run_git(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(&copy)).await?;
            fs::remove_dir_all(copy.join(".git"))?;
            print_line!("Fetched commit {commit}.");
            json!({"git": without_credentials(url), "commit": commit})
        } else {
            let source = self.path.unwrap_or_default();
            Manifest::load(&source)?;
            let source = source.canonicalize()?;
            ensure!(
                !copy.starts_with(&source),
                "{} holds the plugins folder itself; use `plugin link`",
                source.display()
            );
            copy_folder(&source, &copy).with_context(|| format!("cannot copy {}", source.display()))?;
            json!({"path": source.to_string_lossy()})
        };
        // The plugin may have a symbolic link of this name, which the write would follow.
        let _ = fs::remove_file(copy.join(INSTALL_SOURCE_FILE));
        fs::write(copy.join(INSTALL_SOURCE_FILE), install_source.to_string())?;
        folder.install_staged(&copy)
    }
}

async fn run_git(command: &mut Command) -> anyhow::Result<String> {
    let output = tokio::time::timeout(GIT_TIMEOUT, command.kill_on_drop(true).output()).await;
    let output = output.context("git did not finish in ten minutes")?.context("cannot run git")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn without_credentials(url: &str) -> String {
    match url.parse::<caesar_config::Endpoint>() {
        Ok(endpoint) => endpoint.to_string(),
        Err(_) => url.to_owned(),
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        } else if kind.is_dir() && entry.file_name() != ".git" {
            copy_folder(&entry.path(), &target)?;
        }
    }
    Ok(())
}
