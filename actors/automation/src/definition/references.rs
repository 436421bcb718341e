//! What an automation names, for checking it against the house and the policy before it runs.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use caesar_config::ha_yaml::{Kind, Node};
use caesar_types::{CALL_SERVICE, EntityId, FIRE_EVENT};
use fancy_regex::Regex;
use serde_json::{Value as Json, json};

use super::{
    Action, CallStep, Callee, ConditionKind, Definition, Source, StateMatch, TemplatedValue, TriggerKind,
    all_steps,
};
use crate::call::{CaesarAction, to_notify_input};
use crate::template::is_template;
use crate::value::{self, Value};
use crate::{House, LinkState, Registries};

/// The keys whose values name entities.
const ENTITY_KEYS: [&str; 8] = ["entity_id", "scene", "zone", "at", "above", "below", "after", "before"];

/// A call that a step will make, without the parts that come from templates.
#[derive(Debug)]
pub struct PlannedCall {
    /// Such as `actions[1].then[0]`.
    pub step_path: Arc<str>,
    pub tool: String,
    pub input: Json,
    /// Some of its input is left out, because it is not known until the step runs.
    pub has_templates: bool,
    /// What it acts on is not known until the step runs.
    pub has_templated_target: bool,
}

pub(crate) fn is_disabled(enabled: Option<&TemplatedValue>) -> bool {
    matches!(enabled, Some(TemplatedValue::Constant(enabled)) if !enabled.is_true())
}

impl Definition {
    /// The entities that it names outright, in its keys or in its templates.
    pub fn entities(&self) -> BTreeSet<EntityId> {
        let mut found = BTreeSet::new();
        if let Ok(Source::Automation(node)) = serde_json::from_str(&self.source_json) {
            collect_entities(&node, false, &mut found);
        }
        found
    }

    /// Like [`Self::planned_calls_with_devices`], but without the notifications that name a phone by its device.
    pub fn planned_calls(&self) -> Vec<PlannedCall> {
        self.planned_calls_with_devices(&*House::new(LinkState::NotSetUp).registries)
    }

    /// The calls of its enabled steps, apart from `caesar.ask`, `caesar.goal`, and those whose service or tool
    /// comes from a template.
    pub fn planned_calls_with_devices(&self, registries: &dyn Registries) -> Vec<PlannedCall> {
        let steps = all_steps(&self.steps);
        let disabled: Vec<_> = steps
            .iter()
            .filter(|step| is_disabled(step.enabled.as_ref()))
            .flat_map(|&step| all_steps(std::slice::from_ref(step)))
            .collect();
        steps
            .into_iter()
            .filter(|step| !disabled.iter().any(|other| std::ptr::eq(*other, *step)))
            .filter_map(|step| match &step.action {
                Action::Call(call) => planned_call(call, step.path.clone(), registries),
                _ => None,
            })
            .collect()
    }

    /// Each state that one of its state triggers or of its own conditions looks for, with the entity.
    pub fn expected_states(&self) -> Vec<(&EntityId, &Json)> {
        let mut entities_and_states = Vec::new();
        for trigger in self.all_triggers() {
            if let TriggerKind::State(trigger) = &trigger.kind
                && trigger.attribute.is_none()
            {
                for state_match in [&trigger.from, &trigger.to] {
                    if let StateMatch::OneOf(states) = state_match {
                        entities_and_states.push((&trigger.entities, states));
                    }
                }
            }
        }
        for condition in &self.conditions {
            if let ConditionKind::State(condition) = &condition.kind
                && condition.attribute.is_none()
            {
                entities_and_states.push((&condition.entities, &condition.states));
            }
        }
        let mut pairs = Vec::new();
        for (entities, states) in entities_and_states {
            pairs.extend(
                entities.iter().flat_map(|entity_id| states.iter().map(move |state| (entity_id, state))),
            );
        }
        pairs
    }

    /// The agents that it names outright.
    pub fn agents(&self) -> Vec<String> {
        let step_agents = all_steps(&self.steps).into_iter().filter_map(|step| match &step.action {
            Action::Call(call)
                if matches!(caesar_action(call), Some(CaesarAction::Ask | CaesarAction::Goal)) =>
            {
                Some(constant_fields(&call.data, &mut false)["agent"].as_str()?.to_owned())
            }
            _ => None,
        });
        step_agents.chain(self.options.agent.clone()).collect()
    }
}

fn service_name(call: &CallStep) -> Option<&str> {
    match &call.callee {
        Callee::Service { name: TemplatedValue::Constant(name), .. } => name.as_str(),
        _ => None,
    }
}

fn caesar_action(call: &CallStep) -> Option<CaesarAction> {
    CaesarAction::from_name(service_name(call)?)
}

fn planned_call(call: &CallStep, path: Arc<str>, registries: &dyn Registries) -> Option<PlannedCall> {
    let (mut has_templates, mut has_templated_target) = (false, false);
    let data = constant_fields(&call.data, &mut has_templates);
    let (tool, input) = match (&call.callee, caesar_action(call)) {
        (_, Some(CaesarAction::Notify)) => {
            let mut input = data.as_object()?.clone();
            // A timeout that cannot be read is left as it is, for the tool's schema to refuse.
            let _ = to_notify_input(&mut input);
            ("notify", input.into())
        }
        (_, Some(CaesarAction::Tool)) => {
            (data["tool"].as_str()?, data.get("input").cloned().unwrap_or(json!({})))
        }
        (Callee::Event(event_type), _) => (FIRE_EVENT, json!({"event_type": event_type})),
        (Callee::MobileApp(device_id), _) => {
            let service = registries.phone_notify_service(device_id)?;
            (CALL_SERVICE, json!({"domain": "notify", "service": service, "data": data}))
        }
        (Callee::Service { targets, .. }, None) => {
            let (domain, service) = service_name(call)?.split_once('.')?;
            let target = constant_fields(targets, &mut has_templated_target);
            has_templated_target |= call.data.iter().any(may_hold_target);
            (CALL_SERVICE, json!({"domain": domain, "service": service, "target": target, "data": data}))
        }
        _ => return None,
    };
    let has_templates = has_templates || has_templated_target;
    Some(PlannedCall { step_path: path, tool: tool.to_owned(), input, has_templates, has_templated_target })
}

/// Whether a template in a call's data may give a key such as `entity_id`, or that key's value.
fn may_hold_target(data: &TemplatedValue) -> bool {
    match data {
        TemplatedValue::Constant(_) => false,
        TemplatedValue::Map(entries) => entries.iter().any(|entry| match entry {
            (TemplatedValue::Constant(_), TemplatedValue::Constant(_)) => false,
            (TemplatedValue::Constant(key), _) => key.as_str().is_some_and(|key| key.ends_with("_id")),
            _ => true,
        }),
        TemplatedValue::Template(_) | TemplatedValue::List(_) => true,
    }
}

/// Each word in a text that has the form of an entity id.
pub fn entity_ids_in(text: &str) -> impl Iterator<Item = EntityId> {
    let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '.'));
    words.filter_map(|word| {
        let mut parts = word.strip_prefix("states.").unwrap_or(word).split('.');
        crate::parse::entity_id(&format!("{}.{}", parts.next()?, parts.next()?))
    })
}

/// Merges maps, without the entries that hold a template.
fn constant_fields(maps: &[TemplatedValue], has_templates: &mut bool) -> Json {
    let mut constant_entries = Vec::new();
    for map in maps {
        *has_templates |= !matches!(map, TemplatedValue::Constant(_));
        match map {
            TemplatedValue::Constant(map) => constant_entries.extend(value::pairs(map)),
            TemplatedValue::Map(entries) => {
                constant_entries.extend(entries.iter().filter_map(|entry| match entry {
                    (TemplatedValue::Constant(key), TemplatedValue::Constant(value)) => {
                        Some((key.clone(), value.clone()))
                    }
                    _ => None,
                }))
            }
            TemplatedValue::Template(_) | TemplatedValue::List(_) => {}
        }
    }
    value::to_json(&Value::from_pairs(constant_entries))
}

fn collect_entities(node: &Node, is_under_entity_key: bool, found: &mut BTreeSet<EntityId>) {
    static ENTITY_ID_IN_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
        let call = r#"(?:states|is_state|state_attr|is_state_attr)\(\s*['"]([a-z_]+\.\w+)['"]\s*[,)]"#;
        Regex::new(&format!(r"{call}|states\.([a-z_]+\.\w+)")).expect("a valid pattern")
    });
    match &node.kind {
        Kind::Text(text) if is_template(text) => {
            let matches = ENTITY_ID_IN_TEMPLATE.captures_iter(&**text).flatten();
            found.extend(matches.filter_map(|groups| Some(groups.get(1).or(groups.get(2))?.as_str().into())));
        }
        Kind::Text(text) if is_under_entity_key => {
            found.extend(text.split(',').filter_map(crate::parse::entity_id))
        }
        Kind::List(items) => items.iter().for_each(|item| collect_entities(item, is_under_entity_key, found)),
        Kind::Map(entries) => {
            for (key, value) in entries.iter() {
                collect_entities(value, key.as_str().is_some_and(|key| ENTITY_KEYS.contains(&key)), found);
            }
        }
        _ => {}
    }
}
