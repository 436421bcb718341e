//! `caesar reload`: has the daemon read its files again, and reports their problems.

use caesar_config::Settings;
use caesar_reloader::ReloadReport;
use serde_json::json;

use super::client::Client;
use super::findings::Findings;

pub(super) async fn run() -> anyhow::Result<Findings> {
    let report: ReloadReport = Client::new(&Settings::load()?).post("/v1/reload", &json!({})).await?;
    let mut findings = Findings::default();
    let fallback_note = " (any earlier version stays in force)";
    for (subject, problems, success, note) in [
        ("policy", report.policy, "reloaded", fallback_note),
        ("agents", report.agents, "reloaded", fallback_note),
        ("triggers", report.triggers, "reloaded", fallback_note),
        ("automations", report.automations, "reloaded", fallback_note),
        ("plugins", report.plugins, "reloaded (`caesar status` shows whether they start)", ""),
    ] {
        if problems.is_empty() {
            findings.ok(subject, success);
        }
        problems.iter().for_each(|problem| findings.fail(subject, format!("{problem}{note}")));
    }
    report.notes.iter().for_each(|note| findings.warn("settings", note));
    Ok(findings)
}
