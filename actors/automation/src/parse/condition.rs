//! Reads conditions, with their shorthands.

use super::Parser;
use super::item::{Fields, NodeWithPath, Result, did_you_mean_suffix};
use crate::condition::input_helper_id;
use crate::definition::{Condition, ConditionKind, NumericTest, StateCondition, Threshold, TimeBound};
use crate::sun::SunEvent;
use crate::value::to_float;

const COMMON_KEYS: [&str; 4] = ["condition", "alias", "note", "enabled"];
pub(super) const NUMERIC_KEYS: [&str; 5] = ["entity_id", "attribute", "value_template", "above", "below"];
pub(super) const ZONE_KEYS: [&str; 2] = ["entity_id", "zone"];
const CONDITION_KINDS: [&str; 11] =
    ["and", "or", "not", "state", "numeric_state", "template", "time", "sun", "zone", "trigger", "device"];

impl Parser {
    pub(super) fn conditions(&mut self, list: &NodeWithPath<'_>) -> Result<Vec<Condition>> {
        list.items().map(|item| self.condition(&item)).collect()
    }

    pub(super) fn condition(&mut self, item: &NodeWithPath<'_>) -> Result<Condition> {
        if item.is_template() {
            return Ok(Condition { enabled: None, kind: ConditionKind::Template(self.template(item)?) });
        }
        let fields =
            item.fields().map_err(|_| item.error("expected a condition, or a template in quotes"))?;
        fields.optional("alias", NodeWithPath::text)?;
        Ok(Condition { enabled: self.enabled(&fields)?, kind: self.condition_kind(&fields)? })
    }

    fn condition_kind(&mut self, fields: &Fields<'_>) -> Result<ConditionKind> {
        let allow_only_keys = |keys: &[&str]| fields.allow_only_keys(&[&COMMON_KEYS, keys]);
        let Some((key, item)) = fields.one_of(&["condition", "and", "or", "not"])? else {
            allow_only_keys(&["and", "or", "not"])?;
            return Err(fields.whole.error("it needs condition, with the kind of condition"));
        };
        if item.is_template() && key == "condition" {
            allow_only_keys(&[])?;
            return Ok(ConditionKind::Template(self.template(&item)?));
        }
        if key != "condition" || item.node.as_str().is_none() {
            allow_only_keys(&[key])?;
            return Ok(and_or_not_condition(key, self.conditions(&item)?));
        }
        Ok(match item.yaml_string()? {
            word @ ("and" | "or" | "not") => {
                allow_only_keys(&["conditions"])?;
                and_or_not_condition(word, self.conditions(&fields.require("conditions")?)?)
            }
            "state" => {
                allow_only_keys(&["entity_id", "attribute", "state", "match", "for"])?;
                ConditionKind::State(self.state_condition(fields)?)
            }
            "numeric_state" => {
                allow_only_keys(&NUMERIC_KEYS)?;
                ConditionKind::NumericState(self.numeric_test(fields)?)
            }
            "template" => {
                allow_only_keys(&["value_template"])?;
                ConditionKind::Template(self.template(&fields.require("value_template")?)?)
            }
            "time" => {
                allow_only_keys(&["after", "before", "weekday"])?;
                fields.require_any(&["after", "before", "weekday"])?;
                ConditionKind::Time {
                    after: fields.optional("after", time_bound)?,
                    before: fields.optional("before", time_bound)?,
                    weekdays: fields.weekdays()?,
                }
            }
            "sun" => sun(&fields.inline_or_under_options(
                &COMMON_KEYS,
                &["after", "before", "after_offset", "before_offset"],
            )?)?,
            "zone" => {
                let fields = fields.inline_or_under_options(&COMMON_KEYS, &ZONE_KEYS)?;
                ConditionKind::Zone {
                    entities: fields.require("entity_id")?.entity_ids()?,
                    zones: fields.require("zone")?.entity_ids()?,
                }
            }
            "trigger" => {
                allow_only_keys(&["id"])?;
                self.variables_read.trigger = true;
                ConditionKind::Trigger(
                    fields.require("id")?.items().map(|id| id.text()).collect::<Result<_>>()?,
                )
            }
            kind => {
                if kind == "device" {
                    fields.require("device_id").and(fields.require("domain"))?;
                } else if super::entity_id(kind).is_some() {
                    allow_only_keys(&["target", "options"])?;
                } else {
                    return Err(item.error(format!(
                        "there is no condition {kind:.40}{}",
                        did_you_mean_suffix(kind, &CONDITION_KINDS)
                    )));
                }
                self.record_delegated_part(&fields.whole, &format!("a {kind} condition"));
                self.variables_read.add_variables_named_in(&fields.whole.json().to_string());
                ConditionKind::Delegated(fields.json_without(&["enabled"]).into())
            }
        })
    }

    fn state_condition(&mut self, fields: &Fields<'_>) -> Result<StateCondition> {
        let state = fields.require("state")?;
        if state.is_null() && !fields.has("attribute") {
            return Err(state.error("name a state"));
        }
        let condition = StateCondition {
            entities: fields.require("entity_id")?.entity_ids()?,
            attribute: fields.optional("attribute", NodeWithPath::yaml_string)?.map(Into::into),
            states: super::trigger::states(&state, fields.has("attribute"))?,
            match_any: fields
                .optional("match", |keyword| keyword.keyword(&[("any", true), ("all", false)]))?
                .unwrap_or(false),
            duration: fields.optional("for", |item| self.duration(item))?,
        };
        if condition.duration.is_some()
            && (condition.attribute.is_some()
                || condition.states.iter().any(|state| input_helper_id(state).is_some()))
        {
            return Err(fields
                .whole
                .error("for cannot be used with an attribute, or with a state that names a helper"));
        }
        Ok(condition)
    }

    pub(super) fn numeric_test(&mut self, fields: &Fields<'_>) -> Result<NumericTest> {
        fields.require_any(&["above", "below"])?;
        Ok(NumericTest {
            entities: fields.require("entity_id")?.entity_ids()?,
            attribute: fields.optional("attribute", NodeWithPath::text)?,
            value_template: fields.optional("value_template", |item| self.template(item))?,
            above: fields.optional("above", threshold)?,
            below: fields.optional("below", threshold)?,
        })
    }
}

/// A list directly under `condition` means `and`.
fn and_or_not_condition(word: &str, conditions: Vec<Condition>) -> ConditionKind {
    match word {
        "or" => ConditionKind::Or(conditions),
        "not" => ConditionKind::Not(conditions),
        _ => ConditionKind::And(conditions),
    }
}

fn threshold(item: &NodeWithPath<'_>) -> Result<Threshold> {
    let entity =
        || item.entity_id_in_domains(&["input_number", "number", "sensor", "zone"]).map(Threshold::Entity);
    to_float(&item.constant())
        .map(Threshold::Number)
        .or_else(entity)
        .ok_or_else(|| item.error("expected a number, or an input_number, number, sensor or zone"))
}

fn time_bound(item: &NodeWithPath<'_>) -> Result<TimeBound> {
    match item.entity_id_in_domains(&["input_datetime", "time", "sensor"]) {
        Some(entity_id) => Ok(TimeBound::Entity(entity_id)),
        None => item.time_of_day().map(TimeBound::Time),
    }
}

fn sun(fields: &Fields<'_>) -> Result<ConditionKind> {
    fields.require_any(&["after", "before"])?;
    let bound = |key: &str, offset_key: &str| {
        let offset = fields.optional(offset_key, NodeWithPath::offset)?.unwrap_or_default();
        Ok::<_, caesar_config::FileError>(
            fields.optional(key, |event| event.keyword(&SunEvent::NAMES))?.map(|event| (event, offset)),
        )
    };
    Ok(ConditionKind::Sun {
        after: bound("after", "after_offset")?,
        before: bound("before", "before_offset")?,
    })
}
