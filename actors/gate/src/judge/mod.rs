//! Policy, as pure functions. What no rule allows is denied.

mod service_data;
#[cfg(test)]
mod tests;

use caesar_config::Policy;
use caesar_config::policy::{ServiceRule, Target};
use caesar_types::{EntityId, EntityLocation, FIRE_EVENT, PolicyContext, ReachedEntity, Ruling, SceneEffect};
use serde_json::{Map, Value};

pub use self::service_data::coerce_ranged_numbers;
use self::service_data::{data_violation, may_match_data};
use crate::ServiceCall;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub ruling: Ruling,
    pub reason: String,
    /// The service pattern or tool name of the rule that decided it, if one did.
    pub rule: Option<String>,
    /// The run's own `tools` or `services` denied it, so no rule of the policy would help.
    pub is_outside_run_limits: bool,
}

impl Verdict {
    fn from_rule(rule: &str, ruling: Ruling, reason: String) -> Self {
        Self { ruling, reason, rule: Some(rule.to_owned()), is_outside_run_limits: false }
    }

    pub(crate) fn deny(reason: String) -> Self {
        Self { ruling: Ruling::Deny, reason, rule: None, is_outside_run_limits: false }
    }

    fn outside_run_limits(reason: String) -> Self {
        Self { is_outside_run_limits: true, ..Self::deny(reason) }
    }

    fn needs_approval(rule: &ServiceRule, subject: &str) -> Self {
        Self::from_rule(
            rule.service.as_str(),
            Ruling::Confirm,
            format!("{subject} needs a person's approval"),
        )
    }
}

/// Judges a call of any tool but `call_service`. Only an event is judged by more than its tool's name.
pub fn tool_call(policy: &Policy, policy_context: &PolicyContext, name: &str, input: &Value) -> Verdict {
    if name != FIRE_EVENT {
        return tool(policy, policy_context, name);
    }
    let event_type = input["event_type"].as_str().unwrap_or_default();
    match policy.events.iter().filter(|rule| rule.matches(event_type)).max_by_key(|rule| rule.require_confirm)
    {
        None => Verdict::deny(format!(
            "the policy does not allow the event {event_type}; the owner can add it to allowed_events"
        )),
        Some(_) if !policy_context.limits.allows_tool(name) => {
            Verdict::outside_run_limits(format!("{name} is not among the tools of this run"))
        }
        Some(rule) if rule.require_confirm => Verdict::from_rule(
            &rule.event,
            Ruling::Confirm,
            format!("the event {event_type} needs a person's approval"),
        ),
        Some(rule) => {
            Verdict::from_rule(&rule.event, Ruling::Allow, format!("the event {event_type} is allowed"))
        }
    }
}

/// Judges a tool by its name.
pub fn tool(policy: &Policy, policy_context: &PolicyContext, name: &str) -> Verdict {
    let rules = || policy.tools.iter().filter(|rule| rule.tool == name);
    if rules().next().is_none() {
        Verdict::deny(format!("the policy does not allow {name}; the owner can add it to allowed_tools"))
    } else if !policy_context.limits.allows_tool(name) {
        Verdict::outside_run_limits(format!("{name} is not among the tools of this run"))
    } else if rules().any(|rule| rule.require_confirm) {
        Verdict::from_rule(name, Ruling::Confirm, format!("{name} needs a person's approval"))
    } else {
        Verdict::from_rule(name, Ruling::Allow, format!("{name} is allowed"))
    }
}

/// Denies a call whose service no rule matches, without asking Home Assistant to resolve its target.
pub fn deny_without_resolving(
    policy: &Policy,
    policy_context: &PolicyContext,
    call: &ServiceCall,
) -> Option<Verdict> {
    let has_rule = policy
        .services
        .iter()
        .any(|rule| call.is_generic_on_off_or_toggle() || rule.service.matches(&call.name()));
    if has_rule { None } else { Some(service(policy, policy_context, call, &[])) }
}

/// Judges a service call. Every entity must be covered by some rule, and the strictest verdict stands.
pub fn service(
    policy: &Policy,
    policy_context: &PolicyContext,
    call: &ServiceCall,
    reach: &[ReachedEntity],
) -> Verdict {
    let mut verdicts = Vec::new();
    for entity in reach {
        match &entity.scene_effect {
            None => verdicts.push(judge_entity(
                policy,
                policy_context,
                &call.service_for_entity(&entity.entity_id),
                &call.data,
                Some(entity),
            )),
            Some(SceneEffect::Service { name, data }) => {
                verdicts.push(judge_entity(policy, policy_context, name, data, Some(entity)))
            }
            Some(SceneEffect::Unknown) => verdicts.extend(judge_scene_member(policy, entity)),
        }
    }
    let strictest = verdicts.into_iter().rev().max_by_key(|verdict| verdict.ruling);
    strictest.unwrap_or_else(|| judge_entity(policy, policy_context, &call.name(), &call.data, None))
}

/// Whether some rule's target covers this entity, in which case the model may also see it.
pub fn is_covered_by_rule_target(policy: &Policy, entity_id: &EntityId, location: &EntityLocation) -> bool {
    policy.services.iter().any(|rule| {
        let Some(target) = &rule.target else { return false };
        covers_id(target, entity_id)
            || (rule.service.domain() == entity_id.domain() && covers_location(target, location))
    })
}

/// Whether the entity controls a way into the house: a lock, door, garage door, gate or alarm.
pub fn is_entrance(entity_id: &EntityId, device_class: Option<&str>) -> bool {
    match entity_id.domain() {
        "lock" | "alarm_control_panel" => true,
        "cover" => matches!(device_class, Some("garage" | "gate" | "door")),
        _ => false,
    }
}

/// Judges one service on one entity, or on none for a call that has no target.
fn judge_entity(
    policy: &Policy,
    policy_context: &PolicyContext,
    service: &str,
    data: &Map<String, Value>,
    entity: Option<&ReachedEntity>,
) -> Verdict {
    let subject = match entity {
        Some(entity) => format!("{service} on {}", entity.entity_id),
        None => service.to_owned(),
    };
    if !policy.services.iter().any(|rule| rule.service.matches(service)) {
        return Verdict::deny(format!(
            "the policy does not allow {service}; the owner can add it to allowed_services"
        ));
    }
    if !policy_context.limits.allows_service(service) {
        return Verdict::outside_run_limits(format!("{service} is not among the services of this run"));
    }
    let rules = rules_for(policy, service, entity);
    let Some(first) = rules.first() else {
        let what = entity.map_or("this target", |entity| &entity.entity_id);
        return Verdict::deny(format!(
            "the policy allows {service} only on certain entities, and {what} is not among them"
        ));
    };
    let allowing_rules: Vec<_> =
        rules.iter().copied().filter(|rule| data_violation(rule, data).is_none()).collect();
    let Some(rule) = allowing_rules.iter().max_by_key(|rule| specificity(rule)) else {
        return Verdict::deny(format!("for {subject}, {}", data_violation(first, data).unwrap_or_default()));
    };

    let mut services = std::iter::once(service.to_owned()).chain(equivalent_services(service, data));
    if let Some(approval_rule) = services.find_map(|service| {
        rule_needing_approval(&rules_for(policy, &service, entity), &allowing_rules, data)
    }) {
        return Verdict::needs_approval(approval_rule, &subject);
    }
    let can_open_house = entity.is_some_and(|entity| entity.is_entrance) && !cannot_open_house(service);
    if can_open_house
        && policy_context.is_unattended()
        && !allowing_rules.iter().any(|rule| rule.may_open_unattended)
    {
        let reason = format!("{subject} can open the house, so with nobody asking it needs approval");
        return Verdict::from_rule(rule.service.as_str(), Ruling::Confirm, reason);
    }
    Verdict::from_rule(rule.service.as_str(), Ruling::Allow, format!("{subject} is allowed"))
}

/// A rule for a stored scene allows what the scene does. But the scene may set this entity to any state,
/// so it needs approval if any service on the entity would.
fn judge_scene_member(policy: &Policy, entity: &ReachedEntity) -> Option<Verdict> {
    let in_domain = policy.services.iter().filter(|rule| rule.service.domain() == entity.entity_id.domain());
    let mut approval_rules = in_domain.filter(|rule| rule.require_confirm && applies_to(rule, Some(entity)));
    let rule = approval_rules.find(|approval_rule| {
        let rules = rules_for(policy, approval_rule.service.as_str(), Some(entity));
        !rules
            .iter()
            .any(|rule| !rule.require_confirm && rule.data.is_none() && is_narrower(rule, approval_rule))
    })?;
    Some(Verdict::needs_approval(
        rule,
        &format!("the scene sets {}, and {} on that", entity.entity_id, rule.service),
    ))
}

fn rules_for<'a>(policy: &'a Policy, service: &str, entity: Option<&ReachedEntity>) -> Vec<&'a ServiceRule> {
    policy.services.iter().filter(|rule| rule.service.matches(service) && applies_to(rule, entity)).collect()
}

/// The first of `rules` that asks for approval of this data, unless a narrower rule allows the call outright.
fn rule_needing_approval<'a>(
    rules: &[&'a ServiceRule],
    allowing_rules: &[&ServiceRule],
    data: &Map<String, Value>,
) -> Option<&'a ServiceRule> {
    let is_overridden = |approval_rule: &ServiceRule| {
        allowing_rules.iter().any(|rule| !rule.require_confirm && is_narrower(rule, approval_rule))
    };
    rules
        .iter()
        .copied()
        .find(|rule| rule.require_confirm && may_match_data(rule, data) && !is_overridden(rule))
}

/// The services whose effect this one can have. An approval that they need is not avoided by calling it.
fn equivalent_services(service: &str, data: &Map<String, Value>) -> Vec<String> {
    let (domain, name) = service.split_once('.').unwrap_or_default();
    let names: &[&str] = match (domain, name) {
        ("cover", "toggle" | "set_cover_position") => &["open_cover", "close_cover"],
        ("valve", "toggle" | "set_valve_position") => &["open_valve", "close_valve"],
        ("lock", "open") => &["unlock"],
        ("light" | "fan", "turn_on") if service_data::may_be_zero_level(data) => &["turn_off"],
        ("fan", "decrease_speed") => &["turn_off"],
        ("fan", "increase_speed" | "set_preset_mode") => &["turn_on"],
        ("climate", "set_temperature") if data.contains_key("hvac_mode") => {
            &["set_hvac_mode", "turn_on", "turn_off"]
        }
        ("fan", "set_percentage") | ("climate", "set_hvac_mode") | (_, "toggle") => &["turn_on", "turn_off"],
        _ => &[],
    };
    names.iter().map(|name| format!("{domain}.{name}")).collect()
}

/// Whether the rule has a target, an exact service name, and constraints on data.
fn specificity(rule: &ServiceRule) -> [bool; 3] {
    [rule.target.is_some(), rule.service.is_exact(), rule.data.is_some()]
}

/// Whether `rule` is more specific than `other_rule` in some respect, and less specific in none.
fn is_narrower(rule: &ServiceRule, other_rule: &ServiceRule) -> bool {
    let (rule_specificity, other) = (specificity(rule), specificity(other_rule));
    rule_specificity != other
        && rule_specificity.iter().zip(other).all(|(&rule_specificity, other)| rule_specificity >= other)
}

fn applies_to(rule: &ServiceRule, entity: Option<&ReachedEntity>) -> bool {
    let Some(target) = &rule.target else { return true };
    let Some(entity) = entity else { return false };
    // A wildcard that happens to match a group's name says nothing about its members.
    let names_a_group = target
        .entity_id
        .iter()
        .any(|pattern| entity.via_groups.iter().any(|group| pattern.as_str() == group.as_str()));
    names_a_group || covers_id(target, &entity.entity_id) || covers_location(target, &entity.location)
}

fn covers_id(target: &Target, entity_id: &str) -> bool {
    target.entity_id.iter().any(|pattern| pattern.matches(entity_id))
}

fn covers_location(target: &Target, location: &EntityLocation) -> bool {
    let contains_id = |ids: &[String], id: &String| ids.iter().any(|listed| listed.eq_ignore_ascii_case(id));
    location.area.iter().any(|area| contains_id(&target.area_id, area))
        || location.floor.iter().any(|floor| contains_id(&target.floor_id, floor))
        || location.labels.iter().any(|label| contains_id(&target.label_id, label))
}

/// Whether the service cannot unlock, open or disarm anything.
fn cannot_open_house(service: &str) -> bool {
    matches!(service, "lock.lock" | "cover.close_cover" | "cover.stop_cover" | "homeassistant.update_entity")
        || service.starts_with("alarm_control_panel.alarm_arm_")
        || service == "alarm_control_panel.alarm_trigger"
}
