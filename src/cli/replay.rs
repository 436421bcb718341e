//! `replay` and `policy test`. They read the database themselves, and need no daemon.

use std::path::{Path, PathBuf};

use caesar_brain::replay::{ReplayedCall, SubstituteModel, policy_impact, replay};
use caesar_config::{Policy, Settings};
use caesar_llm::Gateway;
use caesar_store::Reader;
use caesar_types::Ruling;
use chrono::{DateTime, TimeDelta, Utc};
use clap::{Args, Subcommand};

use super::{OutputFormat, output};

#[derive(Args)]
pub(super) struct Replay {
    decision_id: String,
    /// Judge its calls by this file [default: the policy in the settings]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Ask this model, in place of the recorded answers
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
    /// Show which past verdicts a policy would change
    Test {
        /// [default: the policy in the settings]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Such as 90m, 12h, 30d or 2w, or a date
        #[arg(long, default_value = "30d", value_parser = parse_age_or_date)]
        since: DateTime<Utc>,
        #[command(flatten)]
        format: OutputFormat,
    },
}

pub(super) fn parse_age_or_date(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let ago = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)].into_iter().find_map(
        |(unit, seconds)| {
            let count: u32 = text.strip_suffix(unit)?.trim().parse().ok()?;
            Utc::now().checked_sub_signed(TimeDelta::try_seconds(i64::from(count) * seconds)?)
        },
    );
    ago.or_else(|| caesar_gate::HouseTimeZone::default().parse(text).ok())
        .ok_or("expected a span such as 30d, or a date")
}

fn load_inputs(policy: Option<&Path>) -> anyhow::Result<(Reader, Policy, Settings)> {
    let settings = Settings::load()?;
    let policy = match policy {
        Some(path) => Policy::load(path)?,
        None => settings.policy()?,
    };
    Ok((Reader::open(&settings.database)?, policy, settings))
}

impl Replay {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (reader, policy, mut settings) = load_inputs(self.policy.as_deref())?;
        // A fallback's answer would be mistaken for that of the model under test.
        settings.llm.fallback.clear();
        let llm = Gateway::new(settings.llm);
        let substitute = self.model.as_deref().map(|model| SubstituteModel { llm: &llm, model });
        let replayed = replay(&reader, &self.decision_id.into(), &policy, substitute).await?;
        if self.format.json {
            output::json(&replayed);
            return Ok(());
        }
        if !replayed.calls.is_empty() {
            output::table(["WAS", "NOW", "CALL", "WHY"], replayed.calls.iter().map(table_cells));
        }
        if let Some(reply) = &replayed.recorded_reply {
            print_line!("Its reply was: {reply}");
        }
        if let Some(reply) = &replayed.reply
            && self.model.is_some()
        {
            print_line!("Its reply now: {reply}");
        }
        for caveat in &replayed.inexact_reasons {
            print_line!("This replay is inexact: {caveat}.");
        }
        print_line!(
            "{} Nothing was done.",
            if replayed.diverged { "It diverged." } else { "It went the same way." }
        );
        Ok(())
    }
}

impl PolicyCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let Self::Test { policy, since, format } = self;
        let (reader, policy, _) = load_inputs(policy.as_deref())?;
        let impact = policy_impact(&reader, &policy, since).await?;
        if format.json {
            output::json(&impact);
            return Ok(());
        }
        if impact.changed_count > 0 {
            let rows = impact.changes.iter().map(|change| {
                let [was, now, _, why] = table_cells(&change.call);
                [change.count.to_string(), was, now, change.decision_id.to_string(), why]
            });
            output::table(["CALLS", "WAS", "NOW", "LATEST DECISION", "WHY"], rows);
        }
        print_line!("{} of {} verdicts would change.", impact.changed_count, impact.rejudged_count);
        Ok(())
    }
}

fn table_cells(call: &ReplayedCall) -> [String; 4] {
    let ruling_label = |ruling| match ruling {
        Some(Ruling::Allow) => "allowed",
        Some(Ruling::Confirm) => "needs approval",
        Some(Ruling::Deny) => "denied",
        None if call.has_changed() => "not made",
        None => "not judged",
    };
    let caveat = if call.is_reach_unknown { " (inexact: judged by its name)" } else { "" };
    let why = format!("{}{caveat}", call.reason.as_deref().unwrap_or_default());
    let summary = caesar_net::excerpt(&caesar_gate::one_line_summary(&call.tool, &call.input));
    [ruling_label(call.recorded_ruling).into(), ruling_label(call.new_ruling).into(), summary, why]
}
