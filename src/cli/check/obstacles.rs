//! Why a valid trigger would still not do what it says.

use caesar_config::triggers::{Action, EventFilter, Proof, Source, Trigger};
use caesar_config::{Policy, Settings};
use caesar_gate::{ServiceCall, judge};
use caesar_legion::plugin::Found;
use caesar_types::{CALL_SERVICE, Limits, Ruling, Scope};
use serde_json::Value;

use super::tools::Tools;

const ON_OR_OFF: [&str; 5] = ["binary_sensor", "fan", "input_boolean", "light", "switch"];

const STATE_IS_A_TIME: [&str; 5] = ["button", "event", "input_button", "scene", "tag"];

pub(super) struct TriggerCheck<'a> {
    pub(super) settings: &'a Settings,
    pub(super) policy: &'a Policy,
    pub(super) plugins: &'a [Found],
    pub(super) tools: &'a Tools,
}

impl TriggerCheck<'_> {
    /// Each completes a sentence that begins with the trigger's id.
    pub(super) fn obstacles(&self, Trigger { source, job, .. }: &Trigger) -> Vec<String> {
        let limits = Limits { within: None, ..job.limits() };
        let actions = job.actions.iter().filter_map(|action| self.to_action(action, &limits));
        let misspelt = job.tools.iter().flatten().filter_map(|name| self.tools.unknown(name));
        let goal = job.goal.as_ref().map(|goal| &goal.plugin).filter(|name| !self.is_an_environment(name));
        actions
            .chain(misspelt.map(|tool| format!("names {tool}")))
            .chain(goal.map(|name| format!("has a goal for {name}, which is no environment")))
            .chain(self.to_source(source))
            .collect()
    }

    fn to_source(&self, source: &Source) -> Option<String> {
        match source {
            Source::HaEvent(filter) => impossible_state(filter).or_else(|| {
                self.settings.home.is_none().then(|| "cannot fire until CAESAR_HA__URL is set".into())
            }),
            Source::Webhook(Proof::Bearer(secret) | Proof::Hmac(secret)) => {
                secret.is_a_placeholder().then(|| "has the manual's own secret; put in a random one".into())
            }
            Source::Schedule { .. } => None,
        }
    }

    fn to_action(&self, Action { tool, input }: &Action, limits: &Limits) -> Option<String> {
        let (scope, whole) = (Scope::UNLIMITED, Value::from(input.clone()));
        let is_filled_later =
            |field: &str| input.get(field).and_then(Value::as_str).is_some_and(|text| text.contains("{{"));
        let unfit = |cause: String| format!("gives {tool} an input that it will refuse: {cause}");
        let left_out = |name: &str| format!("uses {name}, which its own tools and services leave out");
        if let Some(unknown) = self.tools.unknown(tool) {
            return Some(format!("uses {unknown}"));
        }
        if tool == CALL_SERVICE {
            return match ServiceCall::parse(&whole) {
                Ok(call) if !call.is_generic() && !limits.allow_service(&call.name()) => {
                    Some(left_out(&call.name()))
                }
                Ok(call) => judge::deny_without_resolving(self.policy, &scope, &call)
                    .map(|_| format!("calls {}, which the policy does not allow", call.name())),
                Err(_) if ["domain", "service", "target", "data"].into_iter().any(is_filled_later) => None,
                Err(error) => Some(unfit(error.message)),
            };
        }
        if judge::tool(self.policy, &scope, tool).ruling == Ruling::Deny {
            return Some(format!("uses {tool}, which the policy does not allow"));
        }
        if !limits.allow_tool(tool) {
            return Some(left_out(tool));
        }
        if self.tools.is_not_set_up(tool) {
            return Some(format!("uses {tool}, which is not set up"));
        }
        let schema = &self.tools.spec(tool)?.input;
        let mut fields = schema.json()["properties"].as_object()?.keys();
        let gets_its_type_later = fields.any(|field| is_filled_later(field) && !schema.wants_text(field));
        schema.check(&whole).err().filter(|_| !gets_its_type_later).map(unfit)
    }

    fn is_an_environment(&self, name: &str) -> bool {
        caesar_goals::built_in().iter().any(|built_in| built_in.name == name)
            || self
                .plugins
                .iter()
                .any(|found| found.entry_point == name && found.declared().provides.environment)
    }
}

/// Home Assistant shows a door as "Open", but its state is `on`. An event entity's state is a time.
fn impossible_state(filter: &EventFilter) -> Option<String> {
    let domains: Vec<_> =
        filter.entities.iter().filter_map(|entity| entity.as_str().split('.').next()).collect();
    let are_all = |known: &[&str]| !domains.is_empty() && domains.iter().all(|domain| known.contains(domain));
    let is_missing = |state: &&String| matches!(&*state.to_lowercase(), "unavailable" | "unknown");
    if are_all(&STATE_IS_A_TIME)
        && let Some(state) = filter.to.iter().chain(&filter.from).find(|state| !is_missing(state))
    {
        return Some(format!(
            "waits for the state {state}, but the state of what it watches is the time of its last event; \
                     leave out `to` and `from`"
        ));
    }
    let is_binary = are_all(&ON_OR_OFF);
    let is_possible =
        |state: &&String| matches!(&*state.to_lowercase(), "on" | "off" | "unavailable" | "unknown");
    let state = filter.to.iter().chain(&filter.from).find(|state| is_binary && !is_possible(state))?;
    Some(format!("waits for the state {state}, but what it watches is only ever on or off"))
}
