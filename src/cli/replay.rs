//! `replay` and `policy test`. They read the database themselves, and need no daemon.

use std::path::{Path, PathBuf};

use caesar_brain::replay::{Call, Substitute, replay, survey};
use caesar_config::{Policy, Settings};
use caesar_llm::Gateway;
use caesar_store::Reader;
use caesar_types::Ruling;
use chrono::{DateTime, Local, TimeDelta, Utc};
use clap::{Args, Subcommand};

use super::{Format, output};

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
    format: Format,
}

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
    /// Show which past verdicts a policy would change
    Test {
        /// [default: the policy in the settings]
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Such as 90m, 12h, 30d or 2w, or a date
        #[arg(long, default_value = "30d", value_parser = since)]
        since: DateTime<Utc>,
        #[command(flatten)]
        format: Format,
    },
}

fn since(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let ago = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)].into_iter().find_map(
        |(unit, seconds)| {
            let count: u32 = text.strip_suffix(unit)?.trim().parse().ok()?;
            Utc::now().checked_sub_signed(TimeDelta::try_seconds(i64::from(count) * seconds)?)
        },
    );
    ago.or_else(|| caesar_gate::parse_time(text, Local).ok()).ok_or("expected a span such as 30d, or a date")
}

fn open(policy: Option<&Path>) -> anyhow::Result<(Reader, Policy, Settings)> {
    let settings = Settings::load()?;
    let policy = policy.map_or_else(|| settings.policy(), Policy::load)?;
    Ok((Reader::open(&settings.database)?, policy, settings))
}

impl Replay {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let (reader, policy, mut settings) = open(self.policy.as_deref())?;
        // An answer from some other model would pass for this one's.
        settings.llm.fallback.clear();
        let llm = Gateway::new(settings.llm);
        let substitute = self.model.as_deref().map(|model| Substitute { llm: &llm, model });
        let replayed = replay(&reader, &self.decision_id.into(), &policy, substitute).await?;
        if self.format.json {
            output::json(&replayed);
            return Ok(());
        }
        if !replayed.calls.is_empty() {
            output::table(["WAS", "NOW", "CALL", "WHY"], replayed.calls.iter().map(cells));
        }
        replayed.recorded_reply.iter().for_each(|reply| say!("Its reply was: {reply}"));
        replayed
            .reply
            .iter()
            .filter(|_| self.model.is_some())
            .for_each(|reply| say!("Its reply now: {reply}"));
        replayed.inexact.iter().for_each(|doubt| say!("This replay is inexact: {doubt}."));
        say!(
            "{} Nothing was done.",
            if replayed.diverged { "It diverged." } else { "It went the same way." }
        );
        Ok(())
    }
}

impl PolicyCommand {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let Self::Test { policy, since, format } = self;
        let (reader, policy, _) = open(policy.as_deref())?;
        let survey = survey(&reader, &policy, since).await?;
        if format.json {
            output::json(&survey);
            return Ok(());
        }
        if survey.changed > 0 {
            let rows = survey.changes.iter().map(|change| {
                let [was, now, _, why] = cells(&change.call);
                [change.count.to_string(), was, now, change.decision_id.to_string(), why]
            });
            output::table(["CALLS", "WAS", "NOW", "LATEST DECISION", "WHY"], rows);
        }
        say!("{} of {} verdicts would change.", survey.changed, survey.calls);
        Ok(())
    }
}

fn cells(call: &Call) -> [String; 4] {
    let word = |ruling| match ruling {
        Some(Ruling::Allow) => "allowed",
        Some(Ruling::Confirm) => "needs approval",
        Some(Ruling::Deny) => "denied",
        None if call.has_changed() => "not made",
        None => "not judged",
    };
    let doubt = if call.is_guess { " (inexact: judged by its name)" } else { "" };
    let why = format!("{}{doubt}", call.reason.as_deref().unwrap_or_default());
    let summary = caesar_net::excerpt(&caesar_gate::summary(&call.tool, &call.input));
    [word(call.was).into(), word(call.now).into(), summary, why]
}
