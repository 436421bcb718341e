//! `db backup`, `db restore` and `memory sweep`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use caesar_config::Settings;
use caesar_memory::retention;
use caesar_store::{OpenError, Reader, Store};
use caesar_supervisors::{RestartPolicy, Supervisor, Tree};
use clap::{ArgGroup, Subcommand};
use serde_json::json;

use super::client::Client;
use super::{OutputFormat, output};

#[derive(Subcommand)]
pub(super) enum DbCommand {
    /// Copy the database. It is safe while CAESAR runs
    Backup {
        #[arg(long, value_name = "FILE")]
        to: PathBuf,
        #[arg(long)]
        overwrite: bool,
    },
    /// Check a backup and put it in place. CAESAR must be stopped
    Restore {
        #[arg(long, value_name = "FILE")]
        from: PathBuf,
        /// Replace the database that is there. It is kept under another name
        #[arg(long)]
        force: bool,
    },
}

impl DbCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let database = Settings::load()?.database;
        match self {
            Self::Backup { to, overwrite } => {
                ensure!(!to.is_dir(), "{} is a folder; name the file to write", to.display());
                ensure!(overwrite || !to.exists(), "{} exists; --overwrite replaces it", to.display());
                caesar_store::back_up(&database, &to).await?;
                print_line!("Copied {} to {}.", database.path.display(), to.display());
            }
            Self::Restore { from, force } => {
                ensure!(
                    force || !database.path.exists(),
                    "{} exists; with CAESAR stopped, --force replaces it and keeps it",
                    database.path.display()
                );
                let old_database = caesar_store::restore(&database, &from).await?;
                print_line!("Restored {} from {}.", database.path.display(), from.display());
                if let Some(old_database) = old_database {
                    print_line!("What was there is kept as {}.", old_database.display());
                }
            }
        }
        Ok(())
    }
}

#[derive(Subcommand)]
pub(super) enum MemoryCommand {
    /// Remove old audit rows, and all that was derived from them
    #[command(group(ArgGroup::new("mode").required(true)))]
    Sweep {
        /// Only count them
        #[arg(long, group = "mode")]
        dry_run: bool,
        /// Remove them
        #[arg(long, group = "mode")]
        apply: bool,
        /// How many days to keep [default: CAESAR_MEMORY__RETENTION_DAYS]
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
        days: Option<u32>,
        #[command(flatten)]
        format: OutputFormat,
    },
}

impl MemoryCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let Self::Sweep { apply, days, format, .. } = self;
        let settings = Settings::load()?;
        let days = days.or(settings.memory.retention_days).context("retention is off; give --days")?;
        let reader = Reader::open(&settings.database)?;
        let row_count = if apply {
            sweep(&settings, days).await?
        } else {
            retention::count_expired_rows(&reader, days).await?
        };
        if format.json {
            output::json(&json!({"rows": row_count, "days": days, "applied": apply}));
        } else {
            print_line!(
                "{} {row_count} rows older than {days} days.",
                if apply { "Removed" } else { "Would remove" }
            );
        }
        Ok(())
    }
}

/// The database allows one writer, so this asks the daemon if it is running, and otherwise starts a writer.
async fn sweep(settings: &Settings, days: u32) -> anyhow::Result<u64> {
    let (store, _migration) = match Store::open(&settings.database).await {
        Err(OpenError::InUse(_)) => {
            let answer: serde_json::Value =
                Client::new(settings).post("/v1/memory/sweep", &json!({"days": days})).await?;
            return answer["deleted"].as_u64().context("the daemon did not say how many");
        }
        opened => opened?,
    };
    let tree =
        Tree::start(&Supervisor::new("sweep").with(store.writer()), RestartPolicy::default(), drop).await?;
    let deleted = retention::sweep(&store, days).await;
    tree.shut_down(Duration::from_secs(5)).await;
    Ok(deleted?)
}
