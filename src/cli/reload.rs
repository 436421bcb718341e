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
    let kept = " (any earlier version stays in force)";
    for (subject, problems, note) in [
        ("policy", report.policy, kept),
        ("agents", report.agents, kept),
        ("triggers", report.triggers, kept),
        ("plugins", report.plugins, ""),
    ] {
        if problems.is_empty() {
            findings.ok(subject, "reloaded");
        }
        problems.iter().for_each(|problem| findings.fail(subject, format!("{problem}{note}")));
    }
    Ok(findings)
}
