//! Finds automations that are valid, but whose steps would be refused.

use caesar_automation::{AutomationFiles, Definition, PlannedCall};
use caesar_config::triggers::WebhookAuth;
use caesar_config::{Policy, Settings};
use caesar_gate::{OfflineVerdict, ServiceCall, judge};
use caesar_types::{CALL_SERVICE, FIRE_EVENT, Ruling, Scope};

use super::tools::KnownTools;
use crate::cli::findings::Findings;

/// As the daemon would. A broken agents or triggers file counts as empty, and is reported apart.
pub(in crate::cli) fn load_automations(settings: &Settings) -> AutomationFiles {
    let agents = settings.agents().unwrap_or_default();
    AutomationFiles::load(settings, &agents, &settings.triggers(&agents).unwrap_or_default())
}

pub(super) fn check_automations(settings: &Settings, tools: &KnownTools, findings: &mut Findings) {
    let files = load_automations(settings);
    if settings.automations_path.is_some() || !files.entries.is_empty() {
        findings
            .ok("automations", format!("{} of {} can run", files.definitions().count(), files.entries.len()));
    }
    files.errors().for_each(|error| findings.fail("automations", error));
    let Ok(policy) = settings.policy() else { return };
    for definition in files.definitions() {
        let calls = definition.planned_calls();
        for call in &calls {
            if let Some(problem) = call_problem(definition, call, &policy, tools) {
                findings.warn("automations", format!("{}, {}: {problem}", definition.id, call.path));
            }
        }
        if let Some(WebhookAuth::Bearer(secret) | WebhookAuth::Hmac(secret)) =
            &definition.options.webhook_auth
            && secret.is_placeholder()
        {
            findings.warn(
                "automations",
                format!("{} has the manual's own secret; put in a random one", definition.id),
            );
        }
    }
}

fn call_problem(
    definition: &Definition,
    PlannedCall { tool, input, has_templates, .. }: &PlannedCall,
    policy: &Policy,
    tools: &KnownTools,
) -> Option<String> {
    if tool != FIRE_EVENT
        && let Some(unknown) = tools.describe_unknown(tool)
    {
        return Some(format!("it uses {unknown}"));
    }
    let scope =
        Scope { initiator: Some(definition.id.clone().into()), limits: definition.options.limits.clone() };
    let service = ServiceCall::parse(input).ok().filter(|_| tool == CALL_SERVICE);
    // Without the house, only a rule that lists entities can be applied to a call that lists entities.
    let has_place_rule = policy.services.iter().flat_map(|rule| &rule.target).any(|target| {
        !(target.area_id.is_empty() && target.floor_id.is_empty() && target.label_id.is_empty())
    });
    let verdict = match &service {
        Some(call) if *has_templates || has_place_rule || !names_only_entities(call) => {
            judge::deny_without_resolving(policy, &scope, call).filter(|_| !call.is_generic())?
        }
        _ => OfflineVerdict::of(policy, &scope, tool, input, None)?.verdict,
    };
    if verdict.ruling != Ruling::Deny {
        return if tools.is_not_set_up(tool) {
            Some(format!("it uses {tool}, which is not set up"))
        } else {
            None
        };
    }
    let reason = verdict.reason.split(';').next().unwrap_or_default();
    if reason.contains("of this run") {
        return Some(format!("{reason}; see its `caesar:` keys"));
    }
    let (list, rule) = match &service {
        Some(call) => ("allowed_services", service_rule(call, *has_templates)),
        None if tool == FIRE_EVENT => ("allowed_events", input["event_type"].as_str()?.to_owned()),
        None => ("allowed_tools", tool.clone()),
    };
    Some(format!("{reason}. This under {list} would allow it: - {rule}"))
}

fn names_only_entities(call: &ServiceCall) -> bool {
    let target = &call.target;
    [&target.areas, &target.devices, &target.floors, &target.labels].iter().all(|ids| ids.is_empty())
        && target.entities.iter().all(|id| id.contains('.') && !id.starts_with("group."))
}

/// The narrowest rule that is sure to cover the call.
fn service_rule(call: &ServiceCall, has_templates: bool) -> String {
    match &call.target.entities[..] {
        entities @ [first, ..] if names_only_entities(call) && !has_templates => format!(
            "{{service: {}, target: {{entity_id: [{}]}}}}",
            call.name_for(&first.as_str().into()),
            entities.join(", ")
        ),
        _ => call.name(),
    }
}
