//! CAESAR: a homelab AI daemon. `praetor` declares its tree, and `cli` and `http` are its two faces.

mod agents;
mod budget;
mod cli;
mod demo;
mod gist;
mod http;
mod logging;
mod metrics;
mod notices;
mod praetor;
mod recall;
mod reload;
mod report;
mod surroundings;
mod systemd;
mod traces;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    let command = cli::Cli::parse();
    // Two threads keep one slow task from stalling the rest. More would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_timeout(Duration::from_millis(250));
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("caesar: {error:#}");
        ExitCode::FAILURE
    })
}
