//! `caesar automations`. Only `check` and `import` need no daemon.

mod import_and_adopt;
mod traces;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use caesar_automation::{AutomationFiles, AutomationSummary, RunSummary};
use caesar_config::Settings;
use caesar_types::{RunId, TriggerId};
use chrono::{DateTime, Local, Utc};
use clap::{Args, Subcommand};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;

use super::client::Client;
use super::{OutputFormat, output};
use crate::http::automations::CancelledRun;

const SETUP_HINT: &str =
    "Set CAESAR_PROACTIVE__AUTOMATIONS_PATH to a file or a folder; `caesar init` makes one";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Each automation and its state
    List(OutputFormat),
    /// Validate automations, with no daemon, Home Assistant or policy
    Check {
        /// A file or a folder [default: those that the daemon reads]
        file: Option<PathBuf>,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// The runs in progress, and what each waits for
    Runs {
        id: Option<String>,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// End a run where it is
    Cancel {
        run: String,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Switch one on, and lift its quarantine
    On(OneAutomation),
    /// Switch one off, and cancel its runs. This lasts through a restart
    Off(OneAutomation),
    /// Run one now, without its conditions
    Run(traces::Run),
    /// Its last firings, each with the steps that it took or the condition that failed
    Why(OneAutomation),
    /// When it would have run on Home Assistant's history, and what it would have called
    Backtest(traces::Backtest),
    /// Copy Home Assistant's automations. They run in shadow, and call nothing
    Import(import_and_adopt::AutomationSelection),
    /// Switch the originals off in Home Assistant, and have CAESAR run them
    Adopt {
        #[command(flatten)]
        selection: import_and_adopt::AutomationSelection,
        /// Even if the policy would deny some of their steps
        #[arg(long)]
        force: bool,
    },
    /// Switch the originals on again, and put CAESAR's copies back in shadow
    Release(import_and_adopt::AutomationSelection),
}

#[derive(Args)]
pub(super) struct OneAutomation {
    id: String,
    #[command(flatten)]
    format: OutputFormat,
}

/// One line of `check`.
#[derive(Serialize)]
struct CheckResult<'a> {
    /// `None` for a file that cannot be read at all.
    id: Option<&'a TriggerId>,
    ok: bool,
    error: Option<String>,
    delegated: &'a [String],
}

impl Command {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let client = || anyhow::Ok(Client::new(&Settings::load()?));
        match self {
            Self::Check { file, format } => return check(file, format),
            Self::List(format) => print_automations(client()?.get("/v1/automations").await?, format),
            Self::Runs { id, format } => print_runs(
                client()?.get(&id.map_or("/v1/runs".into(), |id| automation_route(&[&id, "runs"]))).await?,
                format,
            ),
            Self::Cancel { run, format } => {
                let cancelled: CancelledRun = client()?
                    .post(
                        &automation_route(&[&RunId::from(run.as_str()).trigger_id(), "runs", &run, "cancel"]),
                        &json!({}),
                    )
                    .await?;
                print_json_or_sentence(&cancelled, format, "Cancelled.");
            }
            Self::On(automation) => automation.switch(client()?, "on").await?,
            Self::Off(automation) => automation.switch(client()?, "off").await?,
            Self::Run(run) => run.run(&client()?).await?,
            Self::Why(OneAutomation { id, format }) => traces::why(&client()?, &id, format).await?,
            Self::Backtest(backtest) => backtest.run(&client()?).await?,
            Self::Import(selection) => return selection.import().await,
            Self::Adopt { selection, force } => return selection.adopt(&client()?, force).await,
            Self::Release(selection) => return selection.release(&client()?).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl OneAutomation {
    async fn switch(self, client: Client, verb: &str) -> anyhow::Result<()> {
        let automation: AutomationSummary =
            client.post(&automation_route(&[&self.id, verb]), &json!({})).await?;
        print_json_or_sentence(
            &automation,
            self.format,
            &format!("{} is {}.", automation.id, automation.state.name()),
        );
        Ok(())
    }
}

/// A route under `/v1/automations`. An id can be any text.
fn automation_route(segments: &[&str]) -> String {
    let encode = |segment: &&str| utf8_percent_encode(segment, NON_ALPHANUMERIC).to_string();
    format!("/v1/automations/{}", segments.iter().map(encode).collect::<Vec<_>>().join("/"))
}

fn print_json_or_sentence(result: &impl Serialize, format: OutputFormat, sentence: &str) {
    if format.json {
        output::json(result);
    } else {
        output::line(sentence);
    }
}

fn local_time(time: Option<DateTime<Utc>>) -> String {
    time.map(|time| time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()).unwrap_or_default()
}

fn print_automations(automations: Vec<AutomationSummary>, format: OutputFormat) {
    if format.json || automations.is_empty() {
        return print_json_or_sentence(&automations, format, &format!("No automations. {SETUP_HINT}."));
    }
    let row = |automation: AutomationSummary| {
        [
            automation.id.to_string(),
            automation.state.name().into(),
            automation.active_run_count.to_string(),
            local_time(automation.last_triggered),
            local_time(automation.next_fire_at),
            problem_or_alias(automation),
        ]
    };
    output::table(["ID", "STATE", "RUNS", "LAST", "NEXT", "DETAIL"], automations.into_iter().map(row));
}

/// What is wrong with it, or else its alias, and in shadow how it compares.
fn problem_or_alias(AutomationSummary { error, alias, shadow, .. }: AutomationSummary) -> String {
    let problem = error.or_else(|| shadow.as_ref()?.problem());
    let agreement = shadow.filter(|shadow| !shadow.is_adopted).map(|shadow| shadow.agreement.to_string());
    problem.unwrap_or_else(|| alias.into_iter().chain(agreement).collect::<Vec<_>>().join(": "))
}

fn print_runs(runs: Vec<RunSummary>, format: OutputFormat) {
    if format.json || runs.is_empty() {
        return print_json_or_sentence(&runs, format, "No run is in progress.");
    }
    let steps = runs.iter().flat_map(|run| run.steps.iter().map(move |step| (run, step)));
    let rows = steps.map(|(run, step)| {
        [
            run.id.to_string(),
            local_time(Some(run.started_at)),
            step.alias.clone().unwrap_or(step.path.clone()),
            local_time(step.until),
            step.waits_for.clone(),
        ]
    });
    output::table(["RUN", "STARTED", "STEP", "UNTIL", "WAITS FOR"], rows);
}

fn check(file: Option<PathBuf>, format: OutputFormat) -> anyhow::Result<ExitCode> {
    let files = match file {
        Some(path) => AutomationFiles::read(&path),
        None => {
            let settings = Settings::load()?;
            let files = super::check::load_automations(&settings);
            ensure!(
                settings.automations_path.is_some() || !files.entries.is_empty(),
                "there is nothing to check. {SETUP_HINT}"
            );
            files
        }
    };
    let broken = files.broken_files.iter().map(|error| CheckResult {
        id: None,
        ok: false,
        error: Some(error.to_string()),
        delegated: &[],
    });
    let entries = files.entries.iter().map(|entry| CheckResult {
        id: Some(&entry.id),
        ok: entry.definition.is_ok(),
        error: entry.definition.as_ref().err().map(ToString::to_string),
        delegated: entry.definition.as_ref().map_or(&[], |definition| &definition.delegated_parts),
    });
    let checked: Vec<_> = broken.chain(entries).collect();
    if format.json {
        output::json(&checked);
    } else {
        for CheckResult { id, error, delegated, .. } in &checked {
            match error {
                Some(error) => print_line!("  FAIL  {error}"),
                None => print_line!("    ok  {}", id.map_or("", |id| id)),
            }
            delegated.iter().for_each(|part| print_line!("        Home Assistant evaluates {part}"));
        }
        print_line!("{} of {} can run.", files.definitions().count(), files.entries.len());
    }
    Ok(if checked.iter().all(|one| one.ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
