//! The commands. Each exits 0, or 1 for a failure, or 2 for bad usage.

#[macro_use]
mod output;

mod approvals;
mod audit;
mod automations;
mod backup;
mod chat;
mod check;
mod client;
mod database;
mod demo;
mod doctor;
mod evolve;
mod findings;
mod generate;
mod init;
mod legion;
mod plugin;
mod reload;
mod replay;
mod run;
mod serve;
mod signals;
mod status;
mod triggers;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

/// A homelab AI daemon that acts on Home Assistant through a deny-by-default policy.
///
/// Settings come from .env in the working folder and from CAESAR_* variables.
#[derive(Parser)]
#[command(name = "caesar", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Set up this folder if need be, serve, and say what works and what to set next
    Up {
        #[command(flatten)]
        listen: serve::ListenArgs,
        /// Look round a simulated house instead, in a temporary folder
        #[arg(long)]
        demo: bool,
    },
    #[command(hide = true)]
    DemoWorker,
    /// Enter a plugin's sandbox, and run its program
    #[command(hide = true, name = caesar_legion::plugin::sandbox::CONFINE_COMMAND)]
    Confine { confinement: String, program: OsString, arguments: Vec<OsString> },
    /// Write the settings, files, automations, plugins and database to one archive
    Backup(backup::Backup),
    /// Unpack such an archive into this folder
    Restore(backup::Restore),
    /// Write starter files
    Init(init::Init),
    /// The daemon itself
    #[command(subcommand)]
    Praetor(PraetorCommand),
    /// Validate the settings and every file, offline
    Check(OutputFormat),
    /// Try every configured service, and say how to mend it
    Doctor(OutputFormat),
    /// Talk to the running daemon
    Chat(chat::Chat),
    /// Pursue a goal until the world shows that it holds
    Run(Box<run::Run>),
    /// Rank the strategies that goals have used, and keep the best
    Evolve(evolve::Evolve),
    /// Show the supervision tree
    Status(OutputFormat),
    /// See and answer the calls that wait for a person
    Approvals(approvals::Approvals),
    /// Read the audit log
    Audit(audit::Audit),
    /// Run a past decision again, with no side effect
    Replay(replay::Replay),
    /// Try a policy on what has happened
    #[command(subcommand)]
    Policy(replay::PolicyCommand),
    /// Have the running daemon read its files again, and retry parked actors
    Reload(OutputFormat),
    /// Automations in Home Assistant's syntax
    #[command(subcommand)]
    Automations(automations::Command),
    /// What CAESAR does unasked
    #[command(subcommand)]
    Triggers(triggers::Command),
    /// Add, write and remove plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Write a Python plugin for agents.yaml, or add what it lacks
    Generate(generate::Generate),
    /// Workers on other machines
    #[command(subcommand)]
    Legion(legion::Command),
    /// What is remembered
    #[command(subcommand)]
    Memory(database::MemoryCommand),
    /// Back up and restore
    #[command(subcommand)]
    Db(database::DbCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum PraetorCommand {
    /// Serve until SIGTERM or Ctrl-C
    Serve(serve::ListenArgs),
    /// Back up and migrate the database, as serve would
    Migrate,
}

#[derive(Args, Clone, Copy)]
struct OutputFormat {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Cli {
    /// For `caesar confine`, enters the sandbox and executes the plugin. Call it before any thread starts.
    pub(crate) fn confine_if_asked(&self) -> anyhow::Result<()> {
        let Command::Confine { confinement, program, arguments } = &self.command else { return Ok(()) };
        let Err(error) = caesar_legion::plugin::sandbox::confine_and_run(confinement, program, arguments);
        anyhow::bail!("cannot run {} in its sandbox: {error}", program.display())
    }
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::Check(format) => return Ok(check::run().print(format)),
            Command::Doctor(format) => return Ok(doctor::run().await.print(format)),
            Command::Reload(format) => return Ok(reload::run().await?.print(format)),
            Command::Run(run) => return run.run().await,
            Command::Automations(command) => return command.run().await,
            Command::Evolve(evolve) => evolve.run().await?,
            Command::Triggers(command) => command.run().await?,
            Command::Plugin(command) => command.run().await?,
            Command::Legion(command) => command.run().await?,
            Command::Memory(command) => command.run().await?,
            Command::Db(command) => command.run().await?,
            Command::Approvals(approvals) => approvals.run().await?,
            Command::Up { listen, demo: false } => serve::up(listen).await?,
            Command::Up { listen, demo: true } => serve::demo(listen).await?,
            Command::DemoWorker => demo::worker::run().await?,
            Command::Init(init) => init.run()?,
            Command::Confine { .. } => self.confine_if_asked()?,
            Command::Backup(backup) => backup.run().await?,
            Command::Restore(restore) => restore.run().await?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "caesar", &mut script);
                output::print(&String::from_utf8(script)?);
            }
            Command::Generate(generate) => generate.run()?,
            Command::Praetor(PraetorCommand::Serve(listen)) => serve::serve(listen).await?,
            Command::Praetor(PraetorCommand::Migrate) => serve::migrate().await?,
            Command::Chat(chat) => chat.run().await?,
            Command::Status(format) => status::run(format).await?,
            Command::Audit(audit) => audit.run().await?,
            Command::Replay(replay) => replay.run().await?,
            Command::Policy(command) => command.run().await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
