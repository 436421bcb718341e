//! `run`: a goal, through the daemon if it is up and else in this process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use caesar_config::Settings;
use caesar_config::goal::{Expectation, GoalRequest, HOME};
use caesar_config::settings::LogLevel;
use caesar_gate::{Caller, Origin};
use caesar_goals::{Episode, Goals};
use caesar_types::Source;
use caesar_types::event::GoalOutcome;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory};

use super::client::Client;
use super::signals::Signals;
use super::{Cli, Format, output};
use crate::praetor::{Praetor, Purpose};

/// Beyond the goal's own time, for its last look at the world.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct Run {
    /// What should come to be
    #[arg(long, value_name = "TEXT")]
    goal: String,
    /// The environment that verifies it
    #[arg(long, value_name = "NAME", default_value = HOME)]
    plugin: String,
    /// Such as light.hall=on, climate.hall.temperature=18..22 or 'sensor.power<50'. May be repeated
    #[arg(long, value_name = "ENTITY=STATE")]
    expect: Vec<Expectation>,
    /// [default: 3]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    #[arg(long, value_name = "N", default_value_t = GoalRequest::default().max_seconds)]
    max_seconds: f64,
    #[arg(long, value_name = "N", default_value_t = GoalRequest::default().max_tokens)]
    max_tokens: u64,
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    model: Option<String>,
    /// Advice that is added to the task
    #[arg(long, value_name = "TEXT")]
    guidance: Option<String>,
    /// An agent or a model, for when the verifier asks for another
    #[arg(long, value_name = "NAME")]
    delegate_to: Option<String>,
    /// [default: the environment's primary zone]
    #[arg(long)]
    zone: Option<String>,
    /// Begin with the best strategy that `caesar evolve` has found
    #[arg(long)]
    seed_archive: bool,
    /// Only loop attempt and verify: no encoding, zone, delegation or fitness
    #[arg(long)]
    rlm: bool,
    #[command(flatten)]
    format: Format,
}

impl Run {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self {
            goal,
            plugin,
            expect,
            max_attempts,
            max_seconds,
            max_tokens,
            agent,
            model,
            guidance,
            delegate_to,
            zone,
            seed_archive,
            rlm,
            format,
        } = self;
        let request = GoalRequest {
            goal,
            plugin,
            expect,
            zone,
            agent,
            model,
            guidance,
            delegate_to,
            max_attempts,
            max_seconds,
            max_tokens,
            seed_archive,
            rlm,
            trial: false,
        };
        if let Err(problem) = request.check() {
            Cli::command().error(ErrorKind::ValueValidation, problem).exit();
        }
        let episode = with_runner(async |runner| runner.run(request).await).await?;
        if format.json {
            output::json(&episode)
        } else {
            print(&episode)
        }
        Ok(if episode.outcome == GoalOutcome::Complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print(Episode { goal_id, outcome, attempts, about, .. }: &Episode) {
    for (number, attempt) in (1..).zip(attempts) {
        attempt.observation.calls.iter().for_each(|call| {
            let summary = caesar_gate::summary(&call.tool, &call.input);
            say!("{number}. › {summary} {}", call.error.as_deref().unwrap_or_default());
        });
        attempt
            .verdict
            .iter()
            .filter_map(|verdict| verdict.feedback.as_ref())
            .for_each(|seen| say!("{number}. {seen}"));
    }
    match outcome {
        GoalOutcome::Complete => say!("\nVerified."),
        GoalOutcome::Fail => say!("\nNot verified: {}", about.reason),
    }
    say!("{} tokens, {:.1} s, var/episodes/{goal_id}.json", about.cost.tokens, about.cost.ms as f64 / 1e3);
}

pub(super) enum Runner {
    Daemon(Client),
    InProcess { goals: Box<Goals>, owner: Caller },
}

impl Runner {
    pub(super) async fn run(&self, request: GoalRequest) -> anyhow::Result<Episode> {
        Ok(match self {
            Self::Daemon(client) => {
                let timeout = Duration::from_secs_f64(request.max_seconds) + GRACE;
                client.post_within("/v1/goals", &request, timeout).await?
            }
            Self::InProcess { goals, owner } => {
                goals.run(request, Origin::attended(owner.clone(), Source::Goal)).await?
            }
        })
    }
}

pub(super) async fn with_runner<T>(
    work: impl AsyncFnOnce(&Runner) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut settings = Settings::load()?;
    let client = Client::new(&settings);
    if client.is_listening().await {
        return work(&Runner::Daemon(client)).await;
    }
    settings.log.level = settings.log.level.max(LogLevel::Warning);
    let (_log, signals) = (crate::logging::start(&settings)?, Signals::listen()?);
    let owner = Caller::authenticate_locally(&settings.server)?;
    let praetor = Praetor::boot(settings, Purpose::Goals).await?;
    let (runner, mut outcome) =
        (Runner::InProcess { goals: Box::new(praetor.handles.goals.clone()), owner }, None);
    let until_done = async {
        tokio::select! {
            done = work(&runner) => outcome = Some(done),
            () = signals.until_stop(async {}, async || Ok(())) => {}
        }
    };
    praetor.run(until_done).await?;
    let Some(outcome) = outcome else { bail!("it was stopped before it had finished") };
    outcome
}
