//! Reads the actions that call something: services, scenes, events and CAESAR's own steps.

use super::Parser;
use super::action::COMMON_KEYS;
use super::item::{Fields, NodeWithPath, Result, did_you_mean_suffix};
use crate::call::CaesarAction;
use crate::definition::{CallStep, Callee, TemplatedValue};
use crate::value::Value;

const SERVICE_NAME_KEYS: [&str; 3] = ["action", "service", "service_template"];
const DATA_KEYS: [&str; 2] = ["data", "data_template"];
pub(super) const SERVICE_KEYS: [&str; 6] =
    ["data", "data_template", "target", "entity_id", "response_variable", "metadata"];
const TARGET_KEYS: [&str; 5] = ["entity_id", "device_id", "area_id", "floor_id", "label_id"];

impl Parser {
    pub(super) fn service_call(&mut self, fields: &Fields<'_>) -> Result<CallStep> {
        fields.allow_only_keys(&[&SERVICE_NAME_KEYS, &SERVICE_KEYS, &COMMON_KEYS])?;
        let (_, item) =
            fields.one_of(&SERVICE_NAME_KEYS)?.ok_or_else(|| fields.whole.error("it needs action"))?;
        let name = if item.is_template() {
            self.templated_value(&item)?
        } else {
            let name = super::entity_id(&item.text()?)
                .ok_or_else(|| item.error("expected a service, such as light.turn_on"))?;
            if name.domain() == CaesarAction::DOMAIN {
                check_caesar_action(fields, &item, &name)?;
            }
            TemplatedValue::Constant(name.as_str().into())
        };

        let mut targets = Vec::from_iter(fields.optional("target", |target| self.target(target))?);
        if let Some(entities) = fields.get("entity_id") {
            if entities.is_template() {
                return Err(entities.error("a template cannot stand here; put entity_id under target"));
            }
            check_target_entities(&entities)?;
            targets.push(entity_target(entities.constant()));
        }
        let data = DATA_KEYS.iter().filter_map(|key| fields.get(key)).map(|data| {
            if data.is_template() { self.templated_value(&data) } else { self.templated_map(&data) }
        });
        Ok(CallStep {
            data: data.collect::<Result<_>>()?,
            callee: Callee::Service { name, targets },
            response_variable: fields
                .optional("response_variable", NodeWithPath::yaml_string)?
                .map(Into::into),
        })
    }

    fn target(&mut self, item: &NodeWithPath<'_>) -> Result<TemplatedValue> {
        if !item.is_template() {
            let fields = item.fields()?;
            fields.allow_only_keys(&[&TARGET_KEYS, &["exclude"]])?;
            fields.optional("entity_id", check_target_entities)?;
            fields.optional("exclude", |exclude| exclude.fields()?.allow_only_keys(&[&TARGET_KEYS]))?;
        }
        self.templated_value(item)
    }

    pub(super) fn event(&mut self, fields: &Fields<'_>, event_type: &NodeWithPath<'_>) -> Result<CallStep> {
        const EVENT_DATA_KEYS: [&str; 2] = ["event_data", "event_data_template"];
        fields.allow_only_keys(&[&["event"], &EVENT_DATA_KEYS, &COMMON_KEYS])?;
        let data =
            EVENT_DATA_KEYS.iter().filter_map(|key| fields.get(key)).map(|data| self.templated_map(&data));
        Ok(CallStep {
            data: data.collect::<Result<_>>()?,
            callee: Callee::Event(event_type.text()?),
            response_variable: None,
        })
    }
}

pub(super) fn scene(item: &NodeWithPath<'_>) -> Result<CallStep> {
    let scene = item
        .entity_id_in_domains(&["scene"])
        .ok_or_else(|| item.error("expected a scene, such as scene.evening"))?;
    Ok(entity_call("scene.turn_on", &scene, Vec::new()))
}

/// A call of a service on one entity.
pub(super) fn entity_call(service: &str, entity_id: &str, data: Vec<TemplatedValue>) -> CallStep {
    let callee = Callee::Service {
        name: TemplatedValue::Constant(service.into()),
        targets: vec![entity_target(entity_id.into())],
    };
    CallStep { callee, data, response_variable: None }
}

fn entity_target(entities: Value) -> TemplatedValue {
    TemplatedValue::Constant(Value::from_pairs([("entity_id", entities)]))
}

fn check_target_entities(list: &NodeWithPath<'_>) -> Result<()> {
    if list.is_null() {
        return Err(list.error("name an entity"));
    }
    let is_keyword = |item: &NodeWithPath<'_>| {
        item.node.as_str().is_some_and(|word| matches!(&*word.to_lowercase(), "all" | "none"))
    };
    list.items()
        .filter(|item| !item.is_template() && !is_keyword(item))
        .try_for_each(|item| item.entity_ids().map(drop))
}

fn check_caesar_action(fields: &Fields<'_>, item: &NodeWithPath<'_>, name: &str) -> Result<()> {
    let caesar_action = CaesarAction::from_name(name).ok_or_else(|| {
        item.error(format!(
            "there is no step {name}{}",
            did_you_mean_suffix(name, &CaesarAction::ALL.map(CaesarAction::name))
        ))
    })?;
    if fields.has("target") || fields.has("entity_id") {
        return Err(item.error(format!("{name} takes no target")));
    }
    let (required, optional) = caesar_action.required_and_optional_keys();
    let (_, data) = fields
        .one_of(&DATA_KEYS)?
        .ok_or_else(|| item.error(format!("{name} needs data, with {required}")))?;
    if data.is_template() {
        return Ok(());
    }
    data.fields()?.allow_only_keys(&[&[required], optional])?;
    data.fields()?.require(required).map(drop)
}
