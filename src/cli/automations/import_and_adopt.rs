//! `automations import | adopt | release`.

use std::process::ExitCode;

use caesar_authoring::{AdoptionReport, ImportOutcome, ImportReport};
use caesar_automation::{AutomationSummary, ShadowSummary};
use caesar_config::Settings;
use caesar_reloader::ReloadReport;
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::automation_route;
use crate::cli::client::Client;
use crate::cli::{OutputFormat, check, output};
use crate::http::authoring::AdoptRequest;

#[derive(Args)]
pub(in crate::cli) struct AutomationSelection {
    /// Ids, or entity ids such as automation.hall
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    ids: Vec<String>,
    /// Every automation that this applies to
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: OutputFormat,
}

/// What came of adopting or releasing one automation.
#[derive(Serialize)]
#[serde(untagged)]
enum HandOverResult {
    Done(Box<AdoptionReport>),
    Failed { id: String, error: String },
}

impl AutomationSelection {
    /// Exits 1 if one that was named is refused.
    pub(super) async fn import(self) -> anyhow::Result<ExitCode> {
        let settings = Settings::load()?;
        let (existing, policy) = (check::load_automations(&settings), settings.policy().unwrap_or_default());
        let report = caesar_authoring::import(&settings, &existing, &policy, &self.ids).await?;
        let client = Client::new(&settings);
        if client.is_listening().await {
            client.post::<ReloadReport>("/v1/reload", &json!({})).await?;
        }
        if self.format.json {
            output::json(&json!({"automations": report.automations, "rules": rules_as_yaml(&report)}));
        } else {
            print_import(&report);
        }
        let is_refused =
            report.automations.iter().any(|automation| automation.outcome == ImportOutcome::Refused);
        Ok(if is_refused && !self.all { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// `--all` leaves out those that are off in Home Assistant.
    pub(super) async fn adopt(self, client: &Client, force: bool) -> anyhow::Result<ExitCode> {
        self.adopt_or_release(client, "adopt", &AdoptRequest { force }, |shadow| shadow.is_original_on).await
    }

    pub(super) async fn release(self, client: &Client) -> anyhow::Result<ExitCode> {
        self.adopt_or_release(client, "release", &json!({}), |shadow| shadow.is_adopted).await
    }

    /// One that fails does not stop the rest.
    async fn adopt_or_release(
        self,
        client: &Client,
        verb: &str,
        body: &impl Serialize,
        is_selected_by_all_flag: fn(&ShadowSummary) -> bool,
    ) -> anyhow::Result<ExitCode> {
        let listed: Vec<AutomationSummary> = client.get("/v1/automations").await?;
        let id_of = |name: &String| {
            let by_entity = listed.iter().find(|automation| automation.entity_id.as_deref() == Some(name));
            by_entity.map_or(name.clone(), |automation| automation.id.to_string())
        };
        let all = listed
            .iter()
            .filter(|automation| self.all && automation.shadow.as_ref().is_some_and(is_selected_by_all_flag));
        let mut results = Vec::new();
        for id in self.ids.iter().map(id_of).chain(all.map(|automation| automation.id.to_string())) {
            let result = match client.post(&automation_route(&[&id, verb]), body).await {
                Ok(done) => HandOverResult::Done(done),
                Err(error) => HandOverResult::Failed { id, error: error.to_string() },
            };
            if !self.format.json {
                print_adopt_or_release(&result);
            }
            results.push(result);
        }
        if self.format.json {
            output::json(&results);
        } else if results.is_empty() {
            print_line!("There is nothing to {verb}.");
        }
        let has_failed = results.iter().any(|result| matches!(result, HandOverResult::Failed { .. }));
        Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn print_adopt_or_release(result: &HandOverResult) {
    match result {
        HandOverResult::Failed { id, error } => print_line!("  FAIL  {id}: {error}"),
        HandOverResult::Done(done) => {
            let is_adopted = done.automation.shadow.as_ref().is_some_and(|shadow| shadow.is_adopted);
            print_line!(
                "    ok  {}: {} runs it",
                done.automation.id,
                if is_adopted { "CAESAR" } else { "Home Assistant" }
            );
            done.policy_warnings.iter().for_each(|note| print_line!("        {note}"));
        }
    }
}

fn print_import(report: &ImportReport) {
    if report.automations.is_empty() {
        return print_line!("Home Assistant has no automations.");
    }
    let rows = report.automations.iter().map(|automation| {
        let note = automation.note.clone().unwrap_or_default();
        [automation.outcome.name().into(), automation.id.to_string(), automation.alias.clone(), note]
    });
    output::table(["RESULT", "ID", "ALIAS", "NOTE"], rows);
    if !report.missing_rules.is_empty() {
        print_line!(
            "\nBefore you adopt them, add these rules to policy.yaml:\n\n{}",
            rules_as_yaml(report).trim_end()
        );
    }
    print_line!("\n`caesar automations list` shows how their shadow runs compare with Home Assistant's.");
}

fn rules_as_yaml(report: &ImportReport) -> String {
    let mut yaml = String::new();
    for rules in report.missing_rules.chunk_by(|first, second| first.policy_key() == second.policy_key()) {
        yaml += &format!("{}:\n", rules[0].policy_key());
        yaml.extend(rules.iter().map(|rule| format!("  - {rule}\n")));
    }
    yaml
}
