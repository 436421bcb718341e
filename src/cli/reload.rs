//! `reload`.

use caesar_config::Settings;
use serde_json::json;

use super::client::Client;
use super::findings::Findings;
use crate::reload::Report;

pub(super) async fn run() -> anyhow::Result<Findings> {
    let report: Report =
        serde_json::from_value(Client::new(&Settings::load()?).post("/v1/reload", &json!({})).await?)?;
    let mut findings = Findings::default();
    for (subject, problems) in [("policy", report.policy), ("triggers", report.triggers)] {
        if problems.is_empty() {
            findings.ok(subject, "in force");
        }
        problems.iter().for_each(|problem| {
            findings.fail(subject, format!("{problem} (any earlier version stays in force)"))
        });
    }
    Ok(findings)
}
