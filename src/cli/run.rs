//! `caesar run`: runs a goal, through the daemon if it is up, or else in this process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use caesar_config::Settings;
use caesar_config::goal::{Expectation, GoalRequest, HOME_ENVIRONMENT};
use caesar_config::settings::LogLevel;
use caesar_gate::{Caller, Origin};
use caesar_goals::{Episode, Goals};
use caesar_types::Source;
use caesar_types::event::GoalOutcome;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory};

use super::client::Client;
use super::signals::Signals;
use super::{Cli, OutputFormat, output};
use crate::praetor::{BootMode, Praetor};

/// Added to the goal's time limit, to allow for its final verification.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(60);

#[derive(Args)]
pub(super) struct Run {
    /// What should come to be
    #[arg(long, value_name = "TEXT")]
    goal: String,
    /// The environment that verifies it
    #[arg(long, value_name = "NAME", default_value = HOME_ENVIRONMENT)]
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
    #[arg(long = "verify-only", visible_alias = "rlm")]
    is_verify_only: bool,
    #[command(flatten)]
    format: OutputFormat,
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
            is_verify_only,
            format,
        } = self;
        let request = GoalRequest {
            goal,
            environment_id: plugin,
            expect,
            zone,
            agent,
            model,
            guidance,
            delegate_to,
            max_attempts,
            max_seconds,
            max_tokens,
            seed_from_archive: seed_archive,
            is_verify_only,
            is_evolve_trial: false,
        };
        if let Err(problem) = request.check() {
            Cli::command().error(ErrorKind::ValueValidation, problem).exit();
        }
        let episode = with_goal_executor(async |executor| executor.run(request).await).await?;
        if format.json {
            output::json(&episode)
        } else {
            print_episode(&episode)
        }
        Ok(if episode.outcome == GoalOutcome::Complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn print_episode(Episode { goal_id, outcome, attempts, details, .. }: &Episode) {
    for (number, attempt) in (1..).zip(attempts) {
        for call in &attempt.observation.calls {
            let summary = caesar_gate::one_line_summary(&call.tool, &call.input);
            print_line!("{number}. › {summary} {}", call.error.as_deref().unwrap_or_default());
        }
        if let Some(assessment) = &attempt.assessment
            && let Some(feedback) = &assessment.feedback
        {
            print_line!("{number}. {feedback}");
        }
    }
    match outcome {
        GoalOutcome::Complete => print_line!("\nVerified."),
        GoalOutcome::Fail => print_line!("\nNot verified: {}", details.reason),
    }
    print_line!(
        "{} tokens, {:.1} s, var/episodes/{goal_id}.json",
        details.cost.tokens,
        details.cost.duration_ms as f64 / 1e3
    );
}

pub(super) enum GoalExecutor {
    Daemon(Client),
    InProcess { goals: Box<Goals>, owner: Caller },
}

impl GoalExecutor {
    pub(super) async fn run(&self, request: GoalRequest) -> anyhow::Result<Episode> {
        Ok(match self {
            Self::Daemon(client) => {
                let timeout = Duration::from_secs_f64(request.max_seconds) + TIMEOUT_MARGIN;
                client.post_with_timeout("/v1/goals", &request, timeout).await?
            }
            Self::InProcess { goals, owner } => {
                goals.run(request, Origin::attended(owner.clone(), Source::Goal)).await?
            }
        })
    }
}

/// Calls `work` with the running daemon, or else with one that is booted in this process and then stopped.
pub(super) async fn with_goal_executor<T>(
    work: impl AsyncFnOnce(&GoalExecutor) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let mut settings = Settings::load()?;
    let client = Client::new(&settings);
    if client.is_listening().await {
        return work(&GoalExecutor::Daemon(client)).await;
    }
    settings.log.level = settings.log.level.max(LogLevel::Warning);
    let (_log, signals) = (crate::logging::start(&settings)?, Signals::listen()?);
    let owner = Caller::authenticate_locally(&settings.server)?;
    let praetor = Praetor::boot(settings, BootMode::GoalsOnly).await?;
    let (executor, mut outcome) =
        (GoalExecutor::InProcess { goals: Box::new(praetor.handles.goals.clone()), owner }, None);
    let until_done = async {
        tokio::select! {
            done = work(&executor) => outcome = Some(done),
            () = signals.handle_until_stop(async {}, async || Ok(())) => {}
        }
    };
    praetor.run(until_done).await?;
    let Some(outcome) = outcome else { bail!("it was stopped before it had finished") };
    outcome
}
