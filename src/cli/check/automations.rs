//! Finds automations that are valid, but whose steps would be refused.

use caesar_authoring::denial_and_missing_rules;
use caesar_automation::{AutomationFiles, Definition, PlannedCall};
use caesar_config::triggers::WebhookAuth;
use caesar_config::{Policy, Settings};
use caesar_types::FIRE_EVENT;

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
                findings.warn("automations", format!("{}, {}: {problem}", definition.id, call.step_path));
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
    call: &PlannedCall,
    policy: &Policy,
    tools: &KnownTools,
) -> Option<String> {
    let tool = &call.tool;
    if tool != FIRE_EVENT
        && let Some(unknown) = tools.describe_unknown(tool)
    {
        return Some(format!("it uses {unknown}"));
    }
    let Some((reason, rules)) = denial_and_missing_rules(definition, call, policy) else {
        return if tools.is_not_set_up(tool) {
            Some(format!("it uses {tool}, which is not set up"))
        } else {
            None
        };
    };
    let lines: Vec<_> = rules.iter().map(|rule| format!("- {rule}")).collect();
    Some(match rules.first() {
        Some(first) => {
            format!("{reason}. This under {} would allow it: {}", first.policy_key(), lines.join(" "))
        }
        None => format!("{reason}; see its `caesar:` keys"),
    })
}
