//! `legion new-worker` and `legion run-worker`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use caesar_config::Settings;
use caesar_config::manifest::check_worker_id;
use caesar_legion::Legion;
use caesar_legion::bus::{praetor_nats_user_config, worker_nats_user_config};
use caesar_supervisors::{Supervisor, Tree};
use clap::Subcommand;
use nkeys::KeyPair;

use super::init;
use super::signals::Signals;
use crate::{praetor, supervisor_events};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Mint an NKEY for another machine, and print what nats-server needs to know of it
    NewWorker {
        #[arg(long, value_parser = parse_worker_id)]
        name: String,
        /// A worker that the machine will host. May be repeated [default: the name]
        #[arg(long = "worker", value_name = "ID", value_parser = parse_worker_id)]
        workers: Vec<String>,
        /// Where to write the seed [default: NAME.nkey]
        #[arg(long)]
        out: Option<PathBuf>,
    },
    /// Host this machine's built-in workers and plugins for a Praetor elsewhere
    RunWorker,
}

pub(super) fn parse_worker_id(text: &str) -> Result<String, String> {
    check_worker_id(text).map(|()| text.to_owned())
}

impl Command {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::NewWorker { name, workers, out } => {
                let out = out.unwrap_or_else(|| format!("{name}.nkey").into());
                new_worker(&if workers.is_empty() { vec![name] } else { workers }, &out)
            }
            Self::RunWorker => run_worker().await,
        }
    }
}

/// Writes a new NKEY seed to `out`. What it prints can be pasted whole into nats-server's configuration.
fn new_worker(worker_ids: &[String], out: &Path) -> anyhow::Result<()> {
    let key = KeyPair::new_user();
    let configured_seed =
        Settings::load()?.legion.bus.and_then(|bus| Some(bus.nkey_seed?.expose().to_owned()));
    let praetor_seed = configured_seed.or_else(|| std::fs::read_to_string("praetor.nkey").ok());
    let praetor_key = praetor_seed
        .map(|seed| KeyPair::from_seed(seed.trim()))
        .transpose()
        .context("Praetor's own seed is not an NKEY")?;
    init::write_new_file(out, init::PRIVATE_MODE, &(key.seed()? + "\n"))?;

    print_line!(
        "# Move {} to the other machine, and set CAESAR_BUS__AUTH__NKEY_SEED_PATH to it there.",
        out.display()
    );
    print_line!("# If the server already has an authorization block, add only the last user to it.");
    print_line!("authorization {{\n  users = [");
    if let Some(praetor_key) = praetor_key {
        print_line!("    # Praetor\n{}", praetor_nats_user_config(&praetor_key.public_key()));
    }
    print_line!(
        "    # {}\n{}\n  ]\n}}",
        worker_ids.join(", "),
        worker_nats_user_config(&key.public_key(), worker_ids)
    );
    Ok(())
}

async fn run_worker() -> anyhow::Result<()> {
    let settings = Arc::new(Settings::load()?);
    let bus = settings
        .legion
        .bus
        .as_ref()
        .context("set CAESAR_BUS__ENABLED=true, and CAESAR_BUS__URL to the NATS server")?;
    let _log = crate::logging::start(&settings)?;
    let unknown_worker_warnings = caesar_legion::unknown_worker_warnings(&settings, &[]);
    settings.warnings.iter().chain(&unknown_worker_warnings).for_each(|warning| tracing::warn!("{warning}"));
    let signals = Signals::listen()?;

    let (legion, bus_task_receiver) = Legion::for_worker_machine(&settings, bus);
    // "outpost" is the root supervisor of a worker machine, as "praetor" is the daemon's.
    let root = Supervisor::new("outpost").with(legion.supervisor()).with(bus_task_receiver);
    let tree = Tree::start(&root, praetor::restart_policy(&settings), |event| supervisor_events::log(&event))
        .await?;
    tracing::info!(version = crate::VERSION, "hosting workers");
    let reload = async || {
        root.restart_parked();
        Ok(legion.reload_plugins(Settings::load()?.legion.plugins).await.map(drop)?)
    };
    signals.handle_until_stop(async {}, reload).await;
    tree.shut_down(Duration::from_secs(8)).await;
    Ok(())
}
