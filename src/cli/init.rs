//! `caesar init`: writes the starter files.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use caesar_config::{Secret, Settings, starter_files};
use clap::Args;

pub(super) const PRIVATE_MODE: u32 = 0o600;
const PUBLIC_MODE: u32 = 0o644;

#[derive(Args)]
pub(super) struct Init {
    /// Where to write them
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Replace files that exist. Each is kept beside the new one
    #[arg(long)]
    force: bool,
}

impl Init {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let (existing, missing): (Vec<_>, Vec<_>) = files_to_write()?
            .into_iter()
            .map(|(name, ..)| name)
            .partition(|name| self.dir.join(name).exists());
        ensure!(
            self.force || !missing.is_empty(),
            "every file is already there; --force replaces them and keeps copies"
        );
        if self.force {
            for name in existing {
                rename_to_backup(&self.dir.join(name))?;
            }
        }
        write_missing_files(&self.dir)?;
        let Ok(settings) = Settings::load_from_dotenv(&self.dir.join(".env")) else {
            print_line!("Now run `caesar check` in that folder.");
            return Ok(());
        };
        for (path, line) in [
            (&settings.policy_path, "CAESAR_POLICY__RULES_PATH=policy.yaml"),
            (&settings.triggers_path, "CAESAR_PROACTIVE__TRIGGERS_PATH=triggers.yaml"),
            (&settings.automations_path, "CAESAR_PROACTIVE__AUTOMATIONS_PATH=automations.yaml"),
        ] {
            if path.is_none() {
                print_line!("Add this line to your .env: {line}");
            }
        }
        if settings.home.is_none() {
            print_line!("Put Home Assistant's address and token in .env.");
        }
        print_line!("Then run `caesar up` in that folder.");
        Ok(())
    }
}

/// Renames a file to the first free `NAME.oldN`.
pub(super) fn rename_to_backup(path: &Path) -> anyhow::Result<()> {
    let mut copies = (1..).map(|n| path.with_added_extension(format!("old{n}")));
    let copy = copies.find(|copy| !copy.exists()).context("no free name for a copy")?;
    fs::rename(path, &copy).with_context(|| format!("cannot move {} aside", path.display()))?;
    print_line!("kept  {}", copy.display());
    Ok(())
}

pub(super) fn write_missing_files(dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    for (name, mode, content) in files_to_write()? {
        let path = dir.join(name);
        if !path.exists() {
            write_new_file(&path, mode, &content)?;
            print_line!("wrote {}", path.display());
        }
    }
    Ok(())
}

pub(super) fn write_new_file(path: &Path, mode: u32, content: &str) -> anyhow::Result<()> {
    let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(content.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Each starter file's name, permissions and content.
fn files_to_write() -> anyhow::Result<Vec<(&'static str, u32, String)>> {
    Ok(vec![
        (".env", PRIVATE_MODE, starter_files::dotenv(Secret::random().expose(), Secret::random().expose())),
        ("policy.yaml", PUBLIC_MODE, starter_files::POLICY.to_owned()),
        ("triggers.yaml", PRIVATE_MODE, starter_files::triggers(Secret::random().expose())),
        ("automations.yaml", PRIVATE_MODE, starter_files::AUTOMATIONS.to_owned()),
        ("praetor.nkey", PRIVATE_MODE, nkeys::KeyPair::new_user().seed()? + "\n"),
    ])
}
