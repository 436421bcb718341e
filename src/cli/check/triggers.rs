//! Finds triggers that are valid but could never fire, or whose actions would be refused.

use caesar_config::triggers::{Action, EventFilter, Trigger, TriggerSource, WebhookAuth};
use caesar_config::{Policy, Settings};
use caesar_gate::{ServiceCall, judge};
use caesar_legion::plugin::DiscoveredPlugin;
use caesar_types::{CALL_SERVICE, CallLimits, OWNER, PolicyContext, Ruling};
use serde_json::Value;

use super::tools::KnownTools;

/// Domains whose state is `on` or `off`.
const BINARY_DOMAINS: [&str; 5] = ["binary_sensor", "fan", "input_boolean", "light", "switch"];

/// Domains whose state is the time of their last event.
const TIMESTAMP_DOMAINS: [&str; 5] = ["button", "event", "input_button", "scene", "tag"];

pub(super) struct TriggerCheck<'a> {
    pub(super) settings: &'a Settings,
    pub(super) policy: &'a Policy,
    pub(super) plugins: &'a [DiscoveredPlugin],
    pub(super) tools: &'a KnownTools,
}

impl TriggerCheck<'_> {
    /// Each problem completes a sentence that begins with the trigger's id.
    pub(super) fn problems(&self, Trigger { source, job, .. }: &Trigger) -> Vec<String> {
        let limits = CallLimits { further_limits: None, ..job.limits() };
        let actions = job.actions.iter().filter_map(|action| self.action_problem(action, &limits));
        let unknown_tools = job.tools.iter().flatten().filter_map(|name| self.tools.describe_unknown(name));
        let unknown_environment =
            job.goal.as_ref().map(|goal| &goal.environment_id).filter(|name| !self.is_an_environment(name));
        // Only the daemon can tell whether a plugin or another machine can reach the owner.
        let may_have_notifier = self.settings.legion.bus.is_some() || !self.plugins.is_empty();
        let unreachable = job.deliver_to.iter().filter(|person| {
            self.settings.channels.kinds_for_person(person).is_empty()
                && !(*person == OWNER && may_have_notifier)
        });
        actions
            .chain(unreachable.map(|person| format!("delivers to {person}, who has no channel")))
            .chain(unknown_tools.map(|tool| format!("names {tool}")))
            .chain(unknown_environment.map(|name| format!("has a goal for {name}, which is no environment")))
            .chain(self.source_problem(source))
            .collect()
    }

    fn source_problem(&self, source: &TriggerSource) -> Option<String> {
        match source {
            TriggerSource::HaEvent(filter) => match impossible_state_problem(filter) {
                None if self.settings.home.is_none() => {
                    Some("cannot fire until CAESAR_HA__URL is set".into())
                }
                problem => problem,
            },
            TriggerSource::Webhook(WebhookAuth::Bearer(secret) | WebhookAuth::Hmac(secret))
                if secret.is_placeholder() =>
            {
                Some("has the manual's own secret; put in a random one".into())
            }
            TriggerSource::Webhook(_) | TriggerSource::Schedule { .. } => None,
        }
    }

    fn action_problem(&self, Action { tool, input }: &Action, limits: &CallLimits) -> Option<String> {
        let (policy_context, input_json) = (PolicyContext::UNLIMITED, Value::from(input.clone()));
        let is_template =
            |field: &str| input.get(field).and_then(Value::as_str).is_some_and(|text| text.contains("{{"));
        let invalid_input = |cause: String| format!("gives {tool} an input that it will refuse: {cause}");
        let outside_limits = |name: &str| format!("uses {name}, which its own tools and services leave out");
        if let Some(unknown) = self.tools.describe_unknown(tool) {
            return Some(format!("uses {unknown}"));
        }
        if tool == CALL_SERVICE {
            return match ServiceCall::parse(&input_json) {
                Ok(call) if !call.is_generic_on_off_or_toggle() && !limits.allows_service(&call.name()) => {
                    Some(outside_limits(&call.name()))
                }
                Ok(call) => judge::deny_without_resolving(self.policy, &policy_context, &call)
                    .map(|_| format!("calls {}, which the policy does not allow", call.name())),
                Err(_) if ["domain", "service", "target", "data"].into_iter().any(is_template) => None,
                Err(error) => Some(invalid_input(error.message)),
            };
        }
        if judge::tool(self.policy, &policy_context, tool).ruling == Ruling::Deny {
            return Some(format!("uses {tool}, which the policy does not allow"));
        }
        if !limits.allows_tool(tool) {
            return Some(outside_limits(tool));
        }
        if self.tools.is_not_set_up(tool) {
            return Some(format!("uses {tool}, which is not set up"));
        }
        let schema = &self.tools.spec(tool)?.input_schema;
        let mut fields = schema.json()["properties"].as_object()?.keys();
        let has_non_text_template = fields.any(|field| is_template(field) && !schema.is_string_field(field));
        if has_non_text_template {
            return None;
        }
        schema.check(&input_json).err().map(invalid_input)
    }

    fn is_an_environment(&self, name: &str) -> bool {
        caesar_goals::built_in_environments().iter().any(|environment| environment.name == name)
            || self.plugins.iter().any(|discovered| {
                discovered.folder_name == name && discovered.manifest_or_fallback().provides.environment
            })
    }
}

/// Finds a `to` or `from` state that the entities can never have. For example, Home Assistant shows a door
/// as "Open", but its state is `on`.
fn impossible_state_problem(filter: &EventFilter) -> Option<String> {
    let domains: Vec<_> =
        filter.entities.iter().filter_map(|entity| entity.as_str().split('.').next()).collect();
    let all_domains_in =
        |known: &[&str]| !domains.is_empty() && domains.iter().all(|domain| known.contains(domain));
    let is_unavailable = |state: &&String| matches!(&*state.to_lowercase(), "unavailable" | "unknown");
    if all_domains_in(&TIMESTAMP_DOMAINS)
        && let Some(state) = filter.to.iter().chain(&filter.from).find(|state| !is_unavailable(state))
    {
        return Some(format!(
            "waits for the state {state}, but the state of what it watches is the time of its last event; \
             leave out `to` and `from`"
        ));
    }
    if !all_domains_in(&BINARY_DOMAINS) {
        return None;
    }
    let is_possible =
        |state: &&String| matches!(&*state.to_lowercase(), "on" | "off" | "unavailable" | "unknown");
    let state = filter.to.iter().chain(&filter.from).find(|state| !is_possible(state))?;
    Some(format!("waits for the state {state}, but what it watches is only ever on or off"))
}
