//! `check`: validates the settings and every file, without using the network.

mod automations;
mod time_zones;
mod tools;
mod triggers;

use std::path::Path;

use caesar_config::Settings;
use caesar_home::SessionHome;
use caesar_legion::plugin::{DiscoveredPlugin, discover};
use caesar_memory::RecallKind;
use caesar_reloader::NO_POLICY_NOTE;

pub(super) use self::automations::load_automations;
pub(super) use self::time_zones::check_time_zones;
use self::tools::KnownTools;
use self::triggers::TriggerCheck;
use super::findings::Findings;

pub(super) fn run() -> Findings {
    let (mut findings, settings) = check_settings_and_files();
    if let Some(settings) = settings {
        check_time_zones(&settings, None, &mut findings);
    }
    findings
}

pub(super) fn check_settings_and_files() -> (Findings, Option<Settings>) {
    let mut findings = Findings::default();
    if !Path::new(".env").exists() && Path::new(".env.txt").exists() {
        findings.warn("settings", ".env.txt is not read; rename it to .env");
    }
    let settings = Settings::load().inspect_err(|error| findings.fail("settings", error)).ok();
    if let Some(settings) = &settings {
        findings.add_result("settings", settings.server.require_token_unless_loopback().map(|()| "valid"));
        check_files(settings, &mut findings);
    }
    (findings, settings)
}

pub(super) fn settings_warnings(settings: &Settings) -> impl Iterator<Item = String> {
    settings
        .warnings
        .iter()
        .cloned()
        .chain(caesar_legion::unknown_worker_warnings(settings, &RecallKind::ALL.map(RecallKind::worker_id)))
}

pub(super) fn check_files(settings: &Settings, findings: &mut Findings) {
    settings_warnings(settings).for_each(|warning| findings.warn("settings", warning));
    let plugins = &settings.legion.plugins;
    let plugins = if plugins.enabled { discover(plugins) } else { Vec::new() };
    let tools = KnownTools::new(settings, &plugins);
    match (&settings.policy_path, settings.policy()) {
        (None, _) => findings.warn("policy", NO_POLICY_NOTE),
        (_, Err(error)) => findings.fail("policy", error),
        (Some(path), Ok(policy)) => {
            let counts =
                format!("{} service rules, {} tool rules", policy.services.len(), policy.tools.len());
            findings.ok("policy", format!("{}: {counts}", path.display()));
            for unknown in policy.tools.iter().filter_map(|rule| tools.describe_unknown(&rule.tool)) {
                findings.warn("policy", format!("it allows {unknown}"));
            }
            policy.warnings().iter().for_each(|warning| findings.warn("policy", warning));
        }
    }
    for DiscoveredPlugin { folder_name, plugin_or_rejection, .. } in &plugins {
        findings.add_result(
            "plugins",
            plugin_or_rejection
                .as_ref()
                .map(|_| folder_name)
                .map_err(|rejection| format!("{folder_name}: {rejection}")),
        );
    }
    match (&settings.agents_path, caesar_brain::load_agents(settings)) {
        (None, _) => {}
        (_, Err(error)) => findings.fail("agents", error),
        (Some(path), Ok((agents, warnings))) => {
            let names: Vec<_> = agents.agents.iter().map(|agent| &*agent.name).collect();
            findings.ok("agents", format!("{}: {}", path.display(), names.join(", ")));
            warnings.iter().for_each(|warning| findings.warn("agents", warning));
        }
    }
    if let Err(error) = SessionHome::new(None, &settings.reflex) {
        findings.fail("reflex", format!("{error:#}"));
    }
    automations::check_automations(settings, &tools, findings);
    match (&settings.triggers_path, settings.triggers(&settings.agents().unwrap_or_default())) {
        (None, _) => {}
        (_, Err(error)) => findings.fail("triggers", error),
        (Some(path), Ok(file)) => {
            let enabled: Vec<_> = file.triggers.iter().filter(|trigger| trigger.enabled).collect();
            findings.ok(
                "triggers",
                format!(
                    "{}: {} of {} enabled",
                    path.display(),
                    enabled.len(),
                    file.triggers.len() + file.rejected.len()
                ),
            );
            file.rejected.iter().for_each(|rejection| findings.fail("triggers", &rejection.error));
            let Ok(policy) = settings.policy() else { return };
            let trigger_check = TriggerCheck { settings, policy: &policy, plugins: &plugins, tools: &tools };
            for trigger in enabled {
                for problem in trigger_check.problems(trigger) {
                    findings.warn("triggers", format!("{} {problem}", trigger.id));
                }
            }
        }
    }
}
