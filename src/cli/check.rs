//! `check`: everything that can be known without a network.

use caesar_config::triggers::{Source, Trigger};
use caesar_config::{Policy, Settings};
use caesar_gate::judge::{self, Ruling};
use caesar_gate::{CALL_SERVICE, Origin};
use caesar_legion::plugin::{Found, discover};
use caesar_memory::Recall;

use super::findings::Findings;
use crate::surroundings::House;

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
    settings
        .warnings
        .iter()
        .cloned()
        .chain(caesar_legion::worker_warnings(settings, &Recall::ALL.map(Recall::worker_id)))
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
    let plugins = &settings.legion.plugins;
    for Found { entry_point, verdict, .. } in if plugins.enabled { discover(plugins) } else { Vec::new() } {
        findings.tried(
            "plugins",
            verdict.map(|_| &entry_point).map_err(|rejection| format!("{entry_point}: {rejection}")),
        );
    }
    match (&settings.agents_path, crate::agents::load(settings)) {
        (None, _) => {}
        (_, Err(error)) => findings.fail("agents", error),
        (Some(path), Ok((agents, warnings))) => {
            let names: Vec<_> = agents.agents.iter().map(|agent| &*agent.name).collect();
            findings.ok("agents", format!("{}: {}", path.display(), names.join(", ")));
            warnings.iter().for_each(|warning| findings.warn("agents", warning));
        }
    }
    if let Err(error) = House::new(None, &settings.reflex) {
        findings.fail("reflex", format!("{error:#}"));
    }
    match (&settings.triggers_path, settings.triggers(&settings.agents().unwrap_or_default())) {
        (None, _) => {}
        (_, Err(error)) => findings.fail("triggers", error),
        (Some(path), Ok(file)) => {
            let enabled: Vec<_> = file.triggers.iter().filter(|trigger| trigger.enabled).collect();
            findings.ok(
                "triggers",
                format!("{}: {} of {} enabled", path.display(), enabled.len(), file.triggers.len()),
            );
            file.rejected.iter().for_each(|rejection| findings.fail("triggers", &rejection.error));
            let policy = settings.policy().unwrap_or_default();
            for trigger in enabled {
                obstacles(trigger, settings, &policy)
                    .for_each(|why| findings.warn("triggers", format!("{} {why}", trigger.id)));
            }
        }
    }
}

/// Why a valid trigger would still do nothing.
fn obstacles(trigger: &Trigger, settings: &Settings, policy: &Policy) -> impl Iterator<Item = String> {
    let is_deaf = matches!(trigger.source, Source::HaEvent(_)) && settings.home.is_none();
    let is_allowed = |tool: &str| {
        tool == CALL_SERVICE || judge::tool(policy, &Origin::person(), tool).ruling != Ruling::Deny
    };
    let is_missing = |plugin: &&String| {
        let provided = discover(&settings.legion.plugins)
            .into_iter()
            .filter(|found| found.declared().provides.environment);
        !caesar_goals::built_in()
            .into_iter()
            .map(|one| one.name)
            .chain(provided.map(|found| found.entry_point))
            .any(|name| name == **plugin)
    };
    let missing = trigger
        .job
        .goal
        .as_ref()
        .map(|goal| &goal.plugin)
        .filter(is_missing)
        .map(|name| format!("has a goal for {name}, which is no environment"));
    let denied = trigger.job.actions.iter().filter(move |action| !is_allowed(&action.tool));
    let denied = denied.map(|action| format!("uses {}, which the policy does not allow", action.tool));
    denied.chain(missing).chain(is_deaf.then(|| "cannot fire until CAESAR_HA__URL is set".to_owned()))
}
