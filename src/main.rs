//! CAESAR: a homelab AI daemon. `praetor` builds the supervision tree, `cli` has the commands, and `http`
//! has the API and the dashboard. The features are in the crates under `actors/`.

mod cli;
mod handles;
mod health;
mod http;
mod logging;
mod metrics;
mod otlp;
mod praetor;
mod row_summary;
mod supervisor_events;
mod systemd;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    limit_malloc_arenas();
    let command = cli::Cli::parse();
    if let Err(error) = command.confine_if_asked() {
        eprintln!("caesar: {error:#}");
        return ExitCode::FAILURE;
    }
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

/// glibc gives threads up to eight heaps a core, and each keeps memory that has been freed. As threads come and
/// go, that adds up to more than the daemon uses.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
fn limit_malloc_arenas() {
    // SAFETY: it takes two integers, and no other thread has started.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 2) };
}
