//! `triggers list | next | fire`. Only `fire` needs the daemon.

use anyhow::{Context, bail};
use caesar_config::triggers::{Trigger, TriggerSource, parse_time_zone};
use caesar_config::{Crontab, Settings};
use caesar_store::Reader;
use caesar_types::TriggerId;
use chrono::{DateTime, SecondsFormat, Utc};
use chrono_tz::Tz;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Map, Value};

use super::client::Client;
use super::{OutputFormat, output};
use crate::http::triggers::QueuedRun;

#[derive(Subcommand)]
pub(super) enum Command {
    /// The triggers in the file, and the one-time runs that are waiting
    List(OutputFormat),
    /// When a schedule will run
    Next(NextArgs),
    /// Queue a run now, even if the trigger is off or cooling down
    Fire {
        id: String,
        /// The event, as a JSON object
        #[arg(long, default_value = "{}", value_parser = parse_event)]
        event: Map<String, Value>,
        #[command(flatten)]
        format: OutputFormat,
    },
}

#[derive(Args)]
pub(super) struct NextArgs {
    #[arg(required_unless_present = "cron", conflicts_with_all = ["cron", "timezone"])]
    id: Option<String>,
    /// An expression to try instead
    #[arg(long)]
    cron: Option<String>,
    /// [default: UTC]
    #[arg(long, value_parser = parse_time_zone)]
    timezone: Option<Tz>,
    /// An ISO 8601 time [default: now]
    #[arg(long)]
    after: Option<String>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    #[command(flatten)]
    format: OutputFormat,
}

impl Command {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List(format) => list(format).await,
            Self::Next(next) => next.run(),
            Self::Fire { id, event, format } => {
                let path = format!(
                    "/v1/triggers/{}/fire",
                    url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>()
                );
                let settings = Settings::load()?;
                let queued = Client::new(&settings).post::<QueuedRun>(&path, &event).await;
                let queued = queued.map_err(|error| rejection_error(&settings, &id).unwrap_or(error))?;
                if format.json {
                    output::json(&queued);
                } else {
                    print_line!("Queued. See it with: caesar audit --decision {}", queued.decision_id);
                }
                Ok(())
            }
        }
    }
}

impl NextArgs {
    fn run(self) -> anyhow::Result<()> {
        let (cron, zone) = match (self.id, self.cron) {
            (Some(id), _) => schedule_of(&id)?,
            (None, cron) => (
                cron.unwrap_or_default().parse().map_err(anyhow::Error::msg)?,
                self.timezone.unwrap_or(Tz::UTC),
            ),
        };
        let after = match self.after {
            Some(text) => caesar_gate::HouseTimeZone(Some(zone)).parse(&text)?,
            None => Utc::now(),
        };
        let times = cron.times_after(after, zone).take(self.count.into());
        if self.format.json {
            output::json(&times.map(format_utc).collect::<Vec<_>>());
        } else {
            for time in times {
                print_line!("{}", time.with_timezone(&zone).format("%a %Y-%m-%d %H:%M:%S %Z"));
            }
        }
        Ok(())
    }
}

fn parse_event(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

/// Why the trigger of this id was rejected, if it was.
fn rejection_error(settings: &Settings, id: &str) -> Option<anyhow::Error> {
    let mut rejected = settings.triggers(&settings.agents().ok()?).ok()?.rejected.into_iter();
    Some(rejected.find(|rejection| rejection.trigger_id.as_deref() == Some(id))?.error.into())
}

fn schedule_of(id: &str) -> anyhow::Result<(Crontab, Tz)> {
    let settings = Settings::load()?;
    if let Some(error) = rejection_error(&settings, id) {
        return Err(error);
    }
    let file = settings.triggers(&settings.agents()?)?;
    let trigger =
        file.get(id).with_context(|| format!("there is no trigger {id}; see `caesar triggers list`"))?;
    match &trigger.source {
        TriggerSource::Schedule { cron, .. } => Ok((cron.clone(), trigger.timezone)),
        _ => bail!("{id} has no schedule"),
    }
}

#[derive(Serialize)]
struct TriggerSummary {
    id: TriggerId,
    kind: &'static str,
    enabled: bool,
    /// When it next runs, in UTC.
    #[serde(rename = "next")]
    next_run_at: Option<String>,
    /// What sets the trigger off, why it was rejected, or what a one-time run is for.
    detail: String,
}

async fn list(format: OutputFormat) -> anyhow::Result<()> {
    let settings = Settings::load()?;
    let file = settings.triggers(&settings.agents()?)?;
    let mut listed: Vec<_> = file.triggers.iter().map(|trigger| summarise(trigger)).collect();
    listed.extend(file.rejected.into_iter().map(|rejection| {
        let id = rejection.trigger_id.unwrap_or_default();
        TriggerSummary {
            id,
            kind: "rejected",
            enabled: false,
            next_run_at: None,
            detail: rejection.error.to_string(),
        }
    }));
    // With no database, or an old one that has no run queue, nothing is waiting.
    if let Ok(reader) = Reader::open(&settings.database) {
        listed.extend(reader.one_time_runs().await.unwrap_or_default().into_iter().map(|run| {
            TriggerSummary {
                id: run.trigger_id,
                kind: "once",
                enabled: true,
                next_run_at: Some(format_utc(run.due_at)),
                detail: run.job.summary(),
            }
        }));
    }
    if format.json {
        output::json(&listed);
    } else if listed.is_empty() {
        print_line!(
            "No triggers. Write some in the file that CAESAR_PROACTIVE__TRIGGERS_PATH names; \
             `caesar init` makes one."
        );
    } else {
        let row = |listed: TriggerSummary| {
            [
                listed.id.to_string(),
                listed.kind.into(),
                if listed.enabled { "on" } else { "off" }.into(),
                listed.next_run_at.unwrap_or_default(),
                listed.detail,
            ]
        };
        output::table(["ID", "KIND", "STATE", "NEXT", "DETAIL"], listed.into_iter().map(row));
    }
    Ok(())
}

fn summarise(trigger: &Trigger) -> TriggerSummary {
    let (next, detail) = (trigger.next_after(Utc::now()).map(format_utc), trigger.describe_source());
    TriggerSummary {
        id: trigger.id.clone(),
        kind: trigger.source.kind(),
        enabled: trigger.enabled,
        next_run_at: next,
        detail,
    }
}

fn format_utc(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
