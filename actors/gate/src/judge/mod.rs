//! Policy, as pure functions. What no rule allows is denied.

#[cfg(test)]
mod tests;

use caesar_config::Policy;
use caesar_config::policy::{ServiceRule, Target};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Origin, Place, Reached, ServiceCall};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Allow,
    /// Only once a person has approved it.
    Confirm,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub ruling: Ruling,
    pub reason: String,
    pub rule: Option<String>,
}

impl Verdict {
    fn by(rule: &str, ruling: Ruling, reason: String) -> Self {
        Self { ruling, reason, rule: Some(rule.to_owned()) }
    }

    fn deny(reason: String) -> Self {
        Self { ruling: Ruling::Deny, reason, rule: None }
    }

    /// As it stands in an audit row.
    pub fn decision(&self) -> Value {
        json!({"allowed": self.ruling == Ruling::Allow, "reason": self.reason, "rule": self.rule})
    }
}

pub fn tool(policy: &Policy, origin: &Origin, name: &str) -> Verdict {
    let rules = || policy.tools.iter().filter(|rule| rule.tool == name);
    if rules().next().is_none() {
        Verdict::deny(format!("the policy does not allow {name}; the owner can add it to allowed_tools"))
    } else if !origin.limits.admit_tool(name) {
        Verdict::deny(format!("{name} is not among the tools of this run"))
    } else if rules().any(|rule| rule.require_confirm) {
        Verdict::by(name, Ruling::Confirm, format!("{name} needs a person's approval"))
    } else {
        Verdict::by(name, Ruling::Allow, format!("{name} is allowed"))
    }
}

/// A denial that holds whatever the call turns out to reach, and so needs no Home Assistant.
pub fn service_outright(policy: &Policy, origin: &Origin, call: &ServiceCall) -> Option<Verdict> {
    let is_hopeless = match call.is_generic() {
        true => policy.services.is_empty(),
        false => !policy.services.iter().any(|rule| rule.service.matches(&call.name())),
    };
    is_hopeless.then(|| service(policy, origin, call, &[]))
}

/// Every entity must be covered by some rule, and the strictest verdict stands.
pub fn service(policy: &Policy, origin: &Origin, call: &ServiceCall, reach: &[Reached]) -> Verdict {
    let each = reach
        .iter()
        .map(|entity| one(policy, origin, &call.name_for(&entity.entity_id), &call.data, Some(entity)));
    each.rev()
        .max_by_key(|verdict| verdict.ruling)
        .unwrap_or_else(|| one(policy, origin, &call.name(), &call.data, None))
}

/// Whether some rule singles this entity out, which also shows it to the model.
pub fn names(policy: &Policy, entity_id: &str, place: &Place) -> bool {
    policy.services.iter().any(|rule| {
        let is_same_domain = rule.service.as_str().split('.').next() == entity_id.split('.').next();
        rule.target
            .as_ref()
            .is_some_and(|target| lists(target, entity_id) || (is_same_domain && surrounds(target, place)))
    })
}

/// Locks, garage doors, gates and alarms.
pub fn is_entrance(entity_id: &str, device_class: Option<&str>) -> bool {
    match entity_id.split_once('.') {
        Some(("lock" | "alarm_control_panel", _)) => true,
        Some(("cover", _)) => matches!(device_class, Some("garage" | "gate" | "door")),
        _ => false,
    }
}

fn one(
    policy: &Policy,
    origin: &Origin,
    service: &str,
    data: &Map<String, Value>,
    entity: Option<&Reached>,
) -> Verdict {
    let subject =
        entity.map_or_else(|| service.to_owned(), |entity| format!("{service} on {}", entity.entity_id));
    let mut rules: Vec<_> = policy.services.iter().filter(|rule| rule.service.matches(service)).collect();
    if rules.is_empty() {
        return Verdict::deny(format!(
            "the policy does not allow {service}; the owner can add it to allowed_services"
        ));
    }
    if !origin.limits.admit_service(service) {
        return Verdict::deny(format!("{service} is not among the services of this run"));
    }
    rules.retain(|rule| {
        rule.target.as_ref().is_none_or(|target| entity.is_some_and(|entity| covers(target, entity)))
    });
    let Some(first) = rules.first() else {
        let what = entity.map_or("this target", |entity| &entity.entity_id);
        return Verdict::deny(format!(
            "the policy allows {service} only on certain entities, and {what} is not among them"
        ));
    };
    let fitting: Vec<_> = rules.iter().copied().filter(|rule| objection(rule, data).is_none()).collect();
    let Some(rule) = fitting.iter().max_by_key(|rule| specificity(rule)) else {
        return Verdict::deny(format!("for {subject}, {}", objection(first, data).unwrap_or_default()));
    };
    let is_excepted = |careful: &ServiceRule| {
        fitting.iter().any(|rule| !rule.require_confirm && is_narrower(rule, careful))
    };
    let careful =
        rules.iter().find(|rule| rule.require_confirm && concerns(rule, data) && !is_excepted(rule));
    let opens = entity.is_some_and(|entity| entity.is_entrance) && !only_secures(service);
    let is_unwatched = origin.is_unattended() && !fitting.iter().any(|rule| rule.unattended);
    let (ruling, reason) = match (careful.is_some(), opens && is_unwatched) {
        (true, _) => (Ruling::Confirm, format!("{subject} needs a person's approval")),
        (_, true) => (
            Ruling::Confirm,
            format!("{subject} can open the house, so with nobody asking it needs approval"),
        ),
        _ => (Ruling::Allow, format!("{subject} is allowed")),
    };
    Verdict::by(careful.unwrap_or(rule).service.as_str(), ruling, reason)
}

fn specificity(rule: &ServiceRule) -> [bool; 3] {
    [rule.target.is_some(), rule.service.is_exact(), rule.data.is_some()]
}

/// More specific in some way, and less in none.
fn is_narrower(rule: &ServiceRule, than: &ServiceRule) -> bool {
    let (own, other) = (specificity(rule), specificity(than));
    own != other && own.iter().zip(other).all(|(&own, other)| own >= other)
}

/// Whether a rule that asks for approval is about this data. An extra key does not shake it off.
fn concerns(rule: &ServiceRule, data: &Map<String, Value>) -> bool {
    let mut listed =
        rule.data.iter().flatten().filter_map(|(key, constraint)| Some(constraint.admits(data.get(key)?)));
    objection(rule, data).is_none() || listed.any(|is_admitted| is_admitted)
}

fn covers(target: &Target, entity: &Reached) -> bool {
    // A wildcard that happens to match a group's name says nothing about its members.
    let names_a_group =
        target.entity_id.iter().any(|pattern| entity.via.iter().any(|group| pattern.as_str() == group));
    names_a_group || lists(target, &entity.entity_id) || surrounds(target, &entity.place)
}

fn lists(target: &Target, entity_id: &str) -> bool {
    target.entity_id.iter().any(|pattern| pattern.matches(entity_id))
}

fn surrounds(target: &Target, place: &Place) -> bool {
    let has = |ids: &[String], id: &String| ids.iter().any(|listed| listed.eq_ignore_ascii_case(id));
    place.area.iter().any(|area| has(&target.area_id, area))
        || place.floor.iter().any(|floor| has(&target.floor_id, floor))
        || place.labels.iter().any(|label| has(&target.label_id, label))
}

/// A rule with `data` admits only the keys that it lists, or `brightness` would get round `brightness_pct`.
fn objection(rule: &ServiceRule, data: &Map<String, Value>) -> Option<String> {
    let allowed = rule.data.as_ref()?;
    data.iter().find_map(|(key, value)| match allowed.get(key) {
        None => Some(format!("the policy does not allow {key} in the data")),
        Some(constraint) => (!constraint.admits(value)).then(|| format!("{key} must be {constraint}")),
    })
}

fn only_secures(service: &str) -> bool {
    matches!(service, "lock.lock" | "cover.close_cover" | "cover.stop_cover" | "homeassistant.update_entity")
        || service.starts_with("alarm_control_panel.alarm_arm_")
        || service == "alarm_control_panel.alarm_trigger"
}
