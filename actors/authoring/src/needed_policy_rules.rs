//! The narrowest policy rules that an automation's steps need.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use caesar_automation::{Definition, House, PlannedCall};
use caesar_config::Policy;
use caesar_gate::{OfflineVerdict, ServiceCall, judge};
use caesar_types::{CALL_SERVICE, FIRE_EVENT, PolicyContext, Ruling};

/// Ids by their key in a rule's target, such as `entity_id`.
type IdsByTargetKey = BTreeMap<&'static str, BTreeSet<String>>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyRule {
    /// With an empty target, the service is allowed on anything.
    Service(String, IdsByTargetKey),
    Event(String),
    Tool(String),
}

impl PolicyRule {
    /// The list in `policy.yaml` that it belongs in.
    pub fn policy_key(&self) -> &'static str {
        match self {
            Self::Service(..) => "allowed_services",
            Self::Event(_) => "allowed_events",
            Self::Tool(_) => "allowed_tools",
        }
    }
}

impl Display for PolicyRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(name, target) if !target.is_empty() => {
                let format_target_entry = |(key, ids): (_, &BTreeSet<String>)| {
                    format!("{key}: [{}]", Vec::from_iter(ids.clone()).join(", "))
                };
                write!(
                    f,
                    "{{service: {name}, target: {{{}}}}}",
                    target.iter().map(format_target_entry).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Service(name, _) | Self::Tool(name) => f.write_str(name),
            Self::Event(name) if name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) => {
                f.write_str(name)
            }
            Self::Event(name) => write!(f, "{name:?}"),
        }
    }
}

/// Why the policy is sure to deny a step, judged without Home Assistant, and the rules that would allow it.
/// There are none if the automation's own limits deny it.
pub fn denial_and_missing_rules(
    definition: &Definition,
    step: &PlannedCall,
    policy: &Policy,
) -> Option<(String, Vec<PolicyRule>)> {
    let policy_context = PolicyContext {
        initiator: Some(definition.id.clone().into()),
        limits: definition.options.limits.clone(),
    };
    // Without the house, only a rule that lists entities can be applied to a call that lists entities.
    let has_area_floor_or_label_rule = policy.services.iter().flat_map(|rule| &rule.target).any(|target| {
        !(target.area_id.is_empty() && target.floor_id.is_empty() && target.label_id.is_empty())
    });
    let verdict = match service_call(step) {
        Some(call) if step.has_templates || has_area_floor_or_label_rule || !targets_only_entities(&call) => {
            judge::deny_without_resolving(policy, &policy_context, &call)
                .filter(|_| !call.is_generic_on_off_or_toggle())?
        }
        _ => OfflineVerdict::of(policy, &policy_context, &step.tool, &step.input, None)?.verdict,
    };
    if verdict.ruling != Ruling::Deny {
        return None;
    }
    let reason = verdict.reason.split(';').next().unwrap_or_default().to_owned();
    let rules = if verdict.is_outside_run_limits { Vec::new() } else { rules_for(step, None) };
    Some((reason, rules))
}

/// The rules that these automations need and the policy lacks, with one rule for each service.
pub(crate) fn missing_rules<'a>(
    definitions: impl IntoIterator<Item = &'a Definition>,
    policy: &Policy,
    house: &House,
) -> Vec<PolicyRule> {
    let (mut services, mut event_and_tool_rules) =
        (BTreeMap::<String, IdsByTargetKey>::new(), BTreeSet::new());
    let needed = definitions
        .into_iter()
        .flat_map(|definition| definition.planned_calls_with_devices(&*house.registries))
        .flat_map(|step| rules_for(&step, Some(house)));
    for rule in needed.filter(|rule| !is_in_policy(rule, policy)) {
        let PolicyRule::Service(name, target) = rule else {
            event_and_tool_rules.insert(rule);
            continue;
        };
        let merged = services.entry(name).or_insert_with(|| target.clone());
        if merged.is_empty() || target.is_empty() {
            merged.clear();
        } else {
            target.into_iter().for_each(|(key, ids)| merged.entry(key).or_default().extend(ids));
        }
    }
    services
        .into_iter()
        .map(|(name, target)| PolicyRule::Service(name, target))
        .chain(event_and_tool_rules)
        .collect()
}

fn is_in_policy(rule: &PolicyRule, policy: &Policy) -> bool {
    match rule {
        PolicyRule::Tool(name) => policy.tools.iter().any(|rule| rule.tool == *name),
        PolicyRule::Event(name) => policy.events.iter().any(|rule| rule.matches(name)),
        PolicyRule::Service(name, needed_target) => {
            let targets: Vec<_> = policy
                .services
                .iter()
                .filter(|rule| rule.service.matches(name))
                .map(|rule| rule.target.as_ref())
                .collect();
            let is_listed = |key: &str, id: &String| {
                targets.iter().flatten().any(|target| match key {
                    "entity_id" => target.entity_id.iter().any(|pattern| pattern.matches(id)),
                    "area_id" => target.area_id.contains(id),
                    "floor_id" => target.floor_id.contains(id),
                    _ => target.label_id.contains(id),
                })
            };
            targets.iter().any(Option::is_none)
                || (!needed_target.is_empty()
                    && needed_target.iter().all(|(key, ids)| ids.iter().all(|id| is_listed(key, id))))
        }
    }
}

fn service_call(step: &PlannedCall) -> Option<ServiceCall> {
    if step.tool == CALL_SERVICE { ServiceCall::parse(&step.input).ok() } else { None }
}

fn targets_only_entities(call: &ServiceCall) -> bool {
    let target = &call.target;
    [&target.areas, &target.devices, &target.floors, &target.labels].iter().all(|ids| ids.is_empty())
        && target.entities.iter().all(|id| id.contains('.') && !id.starts_with("group."))
}

/// The narrowest rules that are sure to cover a step. `house` resolves devices and registry ids.
fn rules_for(step: &PlannedCall, house: Option<&House>) -> Vec<PolicyRule> {
    let Some(call) = service_call(step) else {
        return match step.tool.as_str() {
            CALL_SERVICE => Vec::new(),
            FIRE_EVENT => {
                Vec::from_iter(step.input["event_type"].as_str().map(|name| PolicyRule::Event(name.into())))
            }
            tool => vec![PolicyRule::Tool(tool.into())],
        };
    };
    let Some(entities) = entities_of(&call, house).filter(|_| !step.has_templated_target) else {
        return vec![PolicyRule::Service(call.name(), IdsByTargetKey::new())];
    };
    let mut targets = BTreeMap::<String, IdsByTargetKey>::new();
    for entity_id in entities {
        let target = targets.entry(call.service_for_entity(&entity_id.as_str().into())).or_default();
        target.entry("entity_id").or_default().insert(entity_id);
    }
    let area_floor_and_label_ids = [
        ("area_id", &call.target.areas),
        ("floor_id", &call.target.floors),
        ("label_id", &call.target.labels),
    ];
    for (key, ids) in area_floor_and_label_ids.into_iter().filter(|(_, ids)| !ids.is_empty()) {
        targets.entry(call.name()).or_default().entry(key).or_default().extend(ids.iter().cloned());
    }
    if targets.is_empty() {
        targets.insert(call.name(), IdsByTargetKey::new());
    }
    targets.into_iter().map(|(name, target)| PolicyRule::Service(name, target)).collect()
}

/// The entities that a call names, in its target or its data, or through a device. `None` if some are unknown.
fn entities_of(call: &ServiceCall, house: Option<&House>) -> Option<Vec<String>> {
    let mut entities = Vec::new();
    for id in &call.target.entities {
        entities.push(if id.contains('.') {
            id.clone()
        } else {
            house?.registries.entity_of_registry_id(id)?.into()
        });
    }
    for device in &call.target.devices {
        let device_entity_ids = house?.registries.device_entities(device).into_iter();
        let matches_call_domain =
            |id: &&str| call.is_generic_on_off_or_toggle() || id.split('.').next() == Some(&call.domain);
        entities.extend(device_entity_ids.filter(matches_call_domain).map(String::from));
    }
    for (_, field) in call.data.iter().filter(|(key, _)| key.ends_with("entity_id")) {
        entities.extend(caesar_automation::entity_ids_in(&field.to_string()).map(|id| id.to_string()));
    }
    Some(entities)
}
