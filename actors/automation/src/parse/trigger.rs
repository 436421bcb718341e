//! Reads triggers.

use serde_json::Value as Json;

use super::Parser;
use super::condition::{NUMERIC_KEYS, ZONE_KEYS};
use super::item::{Fields, NodeWithPath, Result, did_you_mean_suffix};
use crate::definition::{
    EventTrigger, StateMatch, StateTrigger, Threshold, Trigger, TriggerKind, short_hash,
};

/// The keys that CAESAR applies itself, even to a trigger that Home Assistant watches.
const KEYS_APPLIED_BY_CAESAR: [&str; 5] = ["id", "alias", "note", "enabled", "variables"];
pub(super) const COMMON_KEYS: [&str; 7] =
    ["trigger", "platform", "id", "alias", "note", "enabled", "variables"];
const NATIVE_KINDS: [&str; 10] = [
    "state",
    "numeric_state",
    "template",
    "time",
    "time_pattern",
    "sun",
    "zone",
    "event",
    "homeassistant",
    "webhook",
];
type Keys = &'static [&'static str];

/// The other kinds whose names have no dot, each with the keys that it needs and those that it may have.
/// `None` allows any key.
const DELEGATED_KINDS: [(&str, Keys, Option<Keys>); 8] = [
    ("calendar", &["entity_id"], Some(&["event", "offset"])),
    ("conversation", &["command"], Some(&[])),
    ("device", &["device_id", "domain"], None),
    ("geo_location", &["source", "zone"], Some(&["event"])),
    ("litejet", &["number"], Some(&["held_more_than", "held_less_than"])),
    ("mqtt", &["topic"], Some(&["payload", "value_template", "encoding", "qos"])),
    ("persistent_notification", &[], Some(&["notification_id", "update_type"])),
    ("tag", &["tag_id"], Some(&["device_id"])),
];

impl Parser {
    pub(super) fn triggers(&mut self, list: &NodeWithPath<'_>) -> Result<Vec<Trigger>> {
        let mut triggers = Vec::new();
        for item in list.items() {
            let fields = item.fields()?;
            let trigger_items: Vec<_> = match fields.get("triggers") {
                Some(nested) => {
                    fields.allow_only_keys(&[&["triggers"]])?;
                    nested.items().collect()
                }
                None => vec![item],
            };
            for trigger_item in trigger_items {
                triggers.push(self.trigger(&trigger_item.fields()?, triggers.len())?);
            }
        }
        Ok(triggers)
    }

    fn trigger(&mut self, fields: &Fields<'_>, index: usize) -> Result<Trigger> {
        let Some((_, kind_item)) = fields.one_of(&["trigger", "platform"])? else {
            return Err(fields
                .whole
                .error("it needs trigger, with the kind of trigger, such as `trigger: state`"));
        };
        let (configuration, delegated_count_before) =
            (fields.json_without(&KEYS_APPLIED_BY_CAESAR), self.delegated_parts.len());
        let fingerprint = short_hash(&configuration.to_string());

        let kind = match self.native_trigger(fields, kind_item.yaml_string()?)? {
            Some(kind) if self.delegated_parts.len() == delegated_count_before => kind,
            // Only Home Assistant can tell when one of its own templates changes.
            Some(_) => TriggerKind::Delegated(configuration.into()),
            None => {
                check_delegated(fields, &kind_item)?;
                if self.is_parsing_steps {
                    self.variables_read.add_variables_named_in(&configuration.to_string());
                }
                self.record_delegated_part(&fields.whole, &format!("a {} trigger", kind_item.text()?));
                TriggerKind::Delegated(configuration.into())
            }
        };
        let enabled = self.forbid_delegation(&fields.whole, |parser, _| parser.enabled(fields))?;
        let read_variables = |item: &NodeWithPath<'_>| {
            if self.is_parsing_steps {
                self.forbid_delegation(item, Self::assignments)
            } else {
                self.assignments(item)
            }
        };
        Ok(Trigger {
            id: fields
                .optional("id", NodeWithPath::yaml_string)?
                .map_or_else(|| index.to_string().into(), Into::into),
            alias: fields.optional("alias", NodeWithPath::text)?.map(Into::into),
            enabled,
            variables: fields.optional("variables", read_variables)?.unwrap_or_default(),
            fingerprint,
            kind,
        })
    }

    /// `None` for a trigger that Home Assistant watches.
    fn native_trigger(&mut self, fields: &Fields<'_>, kind: &str) -> Result<Option<TriggerKind>> {
        let duration = |parser: &mut Self| fields.optional("for", |item| parser.duration(item));
        Ok(Some(match kind {
            "state" => {
                fields.allow_only_keys(&[
                    &COMMON_KEYS,
                    &["entity_id", "attribute", "from", "to", "not_from", "not_to", "for"],
                ])?;
                TriggerKind::State(StateTrigger {
                    entities: fields.require("entity_id")?.entity_ids()?,
                    attribute: fields.optional("attribute", NodeWithPath::text)?,
                    from: state_match(fields, "from", "not_from")?,
                    to: state_match(fields, "to", "not_to")?,
                    has_no_from_or_to: fields.require_any(&["from", "to", "not_from", "not_to"]).is_err(),
                    has_from_without_to: fields.has("from") && !fields.has("to"),
                    duration: duration(self)?,
                })
            }
            "numeric_state" => {
                fields.allow_only_keys(&[&COMMON_KEYS, &NUMERIC_KEYS, &["for"]])?;
                let test = self.numeric_test(fields)?;
                if let (Some(Threshold::Number(above)), Some(Threshold::Number(below))) =
                    (&test.above, &test.below)
                    && above > below
                {
                    return Err(fields
                        .whole
                        .error("no value is both above and below these; write two triggers"));
                }
                TriggerKind::NumericState { test, duration: duration(self)? }
            }
            "template" => {
                fields.allow_only_keys(&[&COMMON_KEYS, &["value_template", "for"]])?;
                TriggerKind::Template {
                    template: self.template(&fields.require("value_template")?)?,
                    duration: duration(self)?,
                }
            }
            "zone" => {
                let fields =
                    fields.inline_or_under_options(&COMMON_KEYS, &[&ZONE_KEYS[..], &["event"]].concat())?;
                let zone = fields.require("zone")?;
                TriggerKind::Zone {
                    entities: fields.require("entity_id")?.entity_ids()?,
                    zone: zone
                        .entity_id_in_domains(&["zone"])
                        .ok_or_else(|| zone.error("expected a zone, such as zone.home"))?,
                    on_enter: fields
                        .optional("event", |event| event.keyword(&[("enter", true), ("leave", false)]))?
                        .unwrap_or(true),
                }
            }
            "time" => TriggerKind::Time(self.times(fields)?),
            "time_pattern" => TriggerKind::Time(super::schedule::time_pattern(fields)?),
            "sun" => TriggerKind::Time(super::schedule::sun(fields)?),
            "event" => TriggerKind::Event(self.event_trigger(fields)?),
            "homeassistant" => {
                fields.allow_only_keys(&[&COMMON_KEYS, &["event"]])?;
                if !fields.require("event")?.keyword(&[("start", true), ("shutdown", false)])? {
                    return Ok(None);
                }
                TriggerKind::HomeAssistantStart
            }
            "webhook" => return self.webhook(fields),
            _ => return Ok(None),
        }))
    }

    fn event_trigger(&mut self, fields: &Fields<'_>) -> Result<EventTrigger> {
        fields.allow_only_keys(&[&COMMON_KEYS, &["event_type", "event_data", "context"]])?;
        let event_type = |item: NodeWithPath<'_>| match item.text()?.as_str() {
            "state_reported" | "*" => Err(item.error("that type of event cannot be followed")),
            _ => self.templated_value(&item),
        };
        Ok(EventTrigger {
            event_types: fields.require("event_type")?.items().map(event_type).collect::<Result<_>>()?,
            event_data: fields.optional("event_data", |item| self.templated_map(item))?,
            context: fields.optional("context", |item| self.templated_map(item))?,
        })
    }

    fn webhook(&self, fields: &Fields<'_>) -> Result<Option<TriggerKind>> {
        fields.allow_only_keys(&[&COMMON_KEYS, &["webhook_id", "allowed_methods", "local_only"]])?;
        let id = fields.require("webhook_id")?;
        let methods = [("post", true), ("put", false), ("get", false), ("head", false)];
        let are_post: Option<Vec<bool>> = fields.optional("allowed_methods", |list| {
            list.items().map(|method| method.keyword(&methods)).collect()
        })?;
        fields.optional("local_only", NodeWithPath::boolean)?;
        if !self.serves_webhooks {
            return Ok(None);
        }
        if id.is_template() || id.text()?.contains('/') {
            return Err(id.error("a webhook that CAESAR serves needs a plain id"));
        }
        if are_post.is_some_and(|are_post| !are_post.contains(&true)) {
            return Err(fields.whole.error("a webhook that CAESAR serves takes only POST"));
        }
        Ok(Some(TriggerKind::Webhook(id.text()?)))
    }
}

/// Checks as much as can be without Home Assistant, which checks the rest when the trigger is armed.
fn check_delegated(fields: &Fields<'_>, kind_item: &NodeWithPath<'_>) -> Result<()> {
    let kind = kind_item.yaml_string()?;
    if let Some((_, required, optional)) = DELEGATED_KINDS.iter().find(|(known, ..)| *known == kind) {
        if let Some(optional) = optional {
            fields.allow_only_keys(&[&COMMON_KEYS, required, optional])?;
        }
        return required.iter().try_for_each(|key| fields.require(key).map(drop));
    }
    if NATIVE_KINDS.contains(&kind) || super::entity_id(kind).is_some() {
        return Ok(());
    }
    let known: Vec<_> = NATIVE_KINDS.into_iter().chain(DELEGATED_KINDS.map(|(kind, ..)| kind)).collect();
    Err(kind_item.error(format!("there is no trigger {kind:.40}{}", did_you_mean_suffix(kind, &known))))
}

fn state_match(fields: &Fields<'_>, key: &str, negated_key: &str) -> Result<StateMatch> {
    let Some((written_key, item)) = fields.one_of(&[key, negated_key])?.filter(|(_, item)| !item.is_null())
    else {
        return Ok(StateMatch::Any);
    };
    let states = states(&item, fields.has("attribute"))?;
    Ok(match &states[..] {
        _ if written_key == negated_key => StateMatch::NoneOf(states),
        [any] if any == "*" => StateMatch::Any,
        _ => StateMatch::OneOf(states),
    })
}

/// A state is text, and an attribute can be anything.
pub(super) fn states(list: &NodeWithPath<'_>, is_attribute: bool) -> Result<Vec<Json>> {
    if is_attribute && !list.is_list() {
        return Ok(vec![list.json()]);
    }
    list.items()
        .map(|item| if is_attribute { Ok(item.json()) } else { item.yaml_string().map(Json::from) })
        .collect()
}
