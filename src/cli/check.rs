//! `check`: everything that can be known without a network.

use caesar_config::Settings;

use super::findings::Findings;

pub(super) fn run() -> (Findings, Option<Settings>) {
    let mut findings = Findings::default();
    let settings = Settings::load().inspect_err(|error| findings.fail("settings", error)).ok();
    if let Some(settings) = &settings {
        findings.tried("settings", settings.server.check_exposure().map(|()| "valid"));
        files(settings, &mut findings);
    }
    (findings, settings)
}

pub(super) fn warnings(settings: &Settings) -> impl Iterator<Item = String> {
    settings.warnings.iter().cloned().chain(caesar_legion::worker_warnings(settings))
}

pub(super) fn files(settings: &Settings, findings: &mut Findings) {
    warnings(settings).for_each(|warning| findings.warn("settings", warning));
    match (&settings.policy_path, settings.policy()) {
        (None, _) => findings.warn("policy", "none, so nothing is allowed; set CAESAR_POLICY__RULES_PATH"),
        (_, Err(error)) => findings.fail("policy", error),
        (Some(path), Ok(policy)) => {
            let (services, tools) = (policy.services.len(), policy.tools.len());
            findings.ok("policy", format!("{}: {services} for services, {tools} for tools", path.display()));
            policy.warnings().iter().for_each(|warning| findings.warn("policy", warning));
        }
    }
}
