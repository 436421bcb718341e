//! `automations run | why | backtest`: the commands that show a run's steps.

use std::path::PathBuf;

use anyhow::{Context, bail};
use caesar_authoring::{CurrentEntityState, DryRunReport, StepVerdict, WhyReport};
use caesar_automation::{AutomationFiles, BacktestReport, Trace};
use chrono::{DateTime, Utc};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::{automation_route, local_time, print_json_or_sentence};
use crate::cli::client::Client;
use crate::cli::replay::parse_age_or_date;
use crate::cli::{OutputFormat, output};
use crate::http::authoring::{BacktestEvent, BacktestRequest};
use crate::http::automations::RunRequest;
use crate::http::triggers::QueuedRun;

/// How many of a backtest's runs are printed as text.
const MAX_PRINTED_RUNS: usize = 50;

/// An automation in force, or one in a file.
#[derive(Args)]
struct IdOrFile {
    #[arg(required_unless_present = "file")]
    id: Option<String>,
    /// Try one from this file, which need not be in force
    #[arg(long)]
    file: Option<PathBuf>,
}

#[derive(Args)]
pub(in crate::cli) struct Run {
    #[command(flatten)]
    id_or_file: IdOrFile,
    /// Only show each step with the policy's verdict, skipping waits
    #[arg(long, required_unless_present = "id")]
    dry_run: bool,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Args)]
pub(in crate::cli) struct Backtest {
    #[command(flatten)]
    id_or_file: IdOrFile,
    /// A span such as 7d, or a date or a time
    #[arg(long, default_value = "7d", value_parser = parse_age_or_date)]
    since: DateTime<Utc>,
    /// The same [default: now]
    #[arg(long, value_parser = parse_age_or_date)]
    until: Option<DateTime<Utc>>,
    #[command(flatten)]
    format: OutputFormat,
}

impl IdOrFile {
    /// Its id, and its YAML if it is from a file.
    fn resolve(self) -> anyhow::Result<(String, Option<String>)> {
        let Some(file) = self.file else { return Ok((self.id.unwrap_or_default(), None)) };
        let files = AutomationFiles::read(&file);
        if let Some(error) = files.broken_files.first() {
            bail!("{error}");
        }
        let ids = files.entries.iter().map(|entry| entry.id.as_str()).collect::<Vec<_>>().join(", ");
        let entry = match (&self.id, &files.entries[..]) {
            (None, [only]) => Some(only),
            (id, entries) => entries.iter().find(|entry| Some(entry.id.as_str()) == id.as_deref()),
        };
        let entry =
            entry.with_context(|| format!("name one of the automations in {}: {ids}", file.display()))?;
        Ok((entry.id.to_string(), entry.definition.clone()?.to_yaml()))
    }
}

impl Run {
    pub(super) async fn run(self, client: &Client) -> anyhow::Result<()> {
        let (id, yaml) = self.id_or_file.resolve()?;
        if yaml.is_some() && !self.dry_run {
            bail!("one from a file can only be tried; add --dry-run");
        }
        let (route, request) = (automation_route(&[&id, "run"]), RunRequest { dry_run: self.dry_run, yaml });
        if !self.dry_run {
            let queued: QueuedRun = client.post(&route, &request).await?;
            let sentence = format!("Queued. See it with: caesar audit --decision {}", queued.decision_id);
            print_json_or_sentence(&queued, self.format, &sentence);
            return Ok(());
        }
        let report: DryRunReport = client.post(&route, &request).await?;
        if self.format.json {
            output::json(&report)
        } else {
            print_dry_run(report)
        }
        Ok(())
    }
}

impl Backtest {
    pub(super) async fn run(self, client: &Client) -> anyhow::Result<()> {
        let (id, yaml) = self.id_or_file.resolve()?;
        let request = BacktestRequest { since: self.since, until: self.until, yaml, stream: true };
        let bar =
            ProgressBar::new(100).with_style(ProgressStyle::with_template("Replaying {bar:40} {pos}%")?);
        let mut outcome = Err("the daemon went away before it had answered".to_owned());
        let on_event = |event| match event {
            BacktestEvent::Progress(fraction_done) => bar.set_position((fraction_done * 100.0) as u64),
            BacktestEvent::Done(report) => outcome = Ok(report),
            BacktestEvent::Error { detail } => outcome = Err(detail),
        };
        client.post_for_events(&automation_route(&[&id, "backtest"]), &request, on_event).await?;
        bar.finish_and_clear();
        let report = outcome.map_err(anyhow::Error::msg)?;
        if self.format.json {
            output::json(&report)
        } else {
            print_backtest(&report)
        }
        Ok(())
    }
}

pub(super) async fn why(client: &Client, id: &str, format: OutputFormat) -> anyhow::Result<()> {
    let why: WhyReport = client.get(&automation_route(&[id, "why"])).await?;
    if format.json {
        output::json(&why);
        return Ok(());
    }
    let (state, next_fire_at) = (why.automation.state, why.automation.next_fire_at);
    print_line!(
        "{}",
        format!("{id} is {}. {}", state.name(), super::problem_or_alias(why.automation)).trim_end()
    );
    why.description.iter().flat_map(|text| text.lines()).for_each(|line| print_line!("  {line}"));
    output::line("");
    if why.firings.is_empty() {
        print_line!("No trigger has fired since CAESAR started, and no run is on record.");
    }
    why.firings.iter().for_each(print_trace);
    if next_fire_at.is_some() {
        print_line!("It next fires at {}.", local_time(next_fire_at));
    }
    if !why.entities.is_empty() {
        output::line("");
        let row = |CurrentEntityState { entity_id, state, last_changed: since }| {
            [entity_id.to_string(), state.unwrap_or("(no such entity)".into()), local_time(since)]
        };
        output::table(["ENTITY", "NOW", "SINCE"], why.entities.into_iter().map(row));
    }
    Ok(())
}

fn print_trace(trace: &Trace) {
    let reason = trace.reason.as_ref().map(|reason| format!(", because {reason}")).unwrap_or_default();
    print_line!("{}  {}: it {}{reason}", local_time(Some(trace.at)), trace.trigger, trace.outcome.describe());
    trace
        .steps
        .iter()
        .for_each(|step| print_line!("    {}", format!("{}  {}", step.path, step.detail).trim_start()));
    if trace.omitted_step_count > 0 {
        print_line!("    and {} more steps", trace.omitted_step_count);
    }
}

fn print_dry_run(report: DryRunReport) {
    print_line!("As if set off by: {}", report.simulated_firing);
    if let Some(reason) = report.not_run_because {
        print_line!("It would not run now, because {reason}. Its steps would be:");
    }
    for step in report.steps {
        print_line!(
            "{:>14}  {}  {}",
            step.verdict.map_or("", StepVerdict::name),
            step.traced.path,
            step.traced.detail
        );
        if let Some(reason) = step.reason.filter(|_| step.verdict != Some(StepVerdict::Allowed)) {
            print_line!("{:>14}  {reason}", "");
        }
    }
    if let Some(error) = report.error {
        print_line!("It did not reach its end: {error}");
    }
    print_line!("Nothing was done.");
}

fn print_backtest(report: &BacktestReport) {
    let printed = &report.runs[report.runs.len().saturating_sub(MAX_PRINTED_RUNS)..];
    if printed.len() < report.run_count {
        print_line!("The last {} runs:", printed.len());
    }
    printed.iter().for_each(print_trace);
    let BacktestReport { run_count, not_run_count, change_count, .. } = report;
    print_line!(
        "Runs: {run_count}. Firings that started no run: {not_run_count}. Changes replayed: {change_count}."
    );
    report.notes.iter().for_each(|note| print_line!("Not replayed: {note}."));
}
