//! Reads actions.

use caesar_config::ha_yaml::Kind;
use serde_json::json;

use super::Parser;
use super::item::{Fields, NodeWithPath, Result};
use crate::definition::{
    Action, Choice, Repetition, Step, TemplatedValue, Trigger, TriggerKind, WaitStep, short_hash,
};
use crate::value::to_float;

pub(super) const COMMON_KEYS: [&str; 4] = ["alias", "note", "enabled", "continue_on_error"];
/// The keys that say what kind of action it is. If it has several, the first counts.
const ACTION_KIND_KEYS: [&str; 21] = [
    "delay",
    "wait_template",
    "condition",
    "and",
    "or",
    "not",
    "event",
    "device_id",
    "scene",
    "repeat",
    "choose",
    "wait_for_trigger",
    "variables",
    "if",
    "action",
    "service",
    "service_template",
    "stop",
    "parallel",
    "sequence",
    "set_conversation_response",
];
const WAIT_KEYS: [&str; 2] = ["timeout", "continue_on_timeout"];

impl Parser {
    pub(super) fn steps(&mut self, list: &NodeWithPath<'_>) -> Result<Vec<Step>> {
        list.items().map(|item| self.step(&item)).collect()
    }

    fn step(&mut self, item: &NodeWithPath<'_>) -> Result<Step> {
        let fields =
            item.fields().map_err(|_| item.error("expected an action, such as `action: light.turn_on`"))?;
        let Some((kind, value)) = ACTION_KIND_KEYS.iter().find_map(|&kind| Some((kind, fields.get(kind)?)))
        else {
            fields.allow_only_keys(&[
                &ACTION_KIND_KEYS,
                &COMMON_KEYS,
                &WAIT_KEYS,
                &super::call::SERVICE_KEYS,
                &["then", "else", "default"],
            ])?;
            return Err(item.error("it does not say what to do; add a key such as action, delay or if"));
        };
        let action = self.action(&fields, kind, &value)?;
        Ok(Step {
            path: item.path.as_str().into(),
            alias: fields.optional("alias", NodeWithPath::text)?.map(Into::into),
            enabled: match &action {
                Action::Condition(condition) => condition.enabled.clone(),
                _ => self.enabled(&fields)?,
            },
            continue_on_error: fields.optional("continue_on_error", NodeWithPath::boolean)?.unwrap_or(false),
            action,
        })
    }

    fn action(&mut self, fields: &Fields<'_>, kind: &str, value: &NodeWithPath<'_>) -> Result<Action> {
        let allow_only_keys = |keys: &[&str]| fields.allow_only_keys(&[&[kind], keys, &COMMON_KEYS]);
        Ok(match kind {
            "action" | "service" | "service_template" => Action::Call(self.service_call(fields)?),
            "device_id" => Action::Call(self.device_action(fields)?),
            "event" => Action::Call(self.event(fields, value)?),
            "scene" => {
                allow_only_keys(&["metadata"])?;
                Action::Call(super::call::scene(value)?)
            }
            "condition" | "and" | "or" | "not" => Action::Condition(self.condition(&fields.whole)?),
            "delay" => {
                allow_only_keys(&[])?;
                Action::Delay(self.duration(value)?)
            }
            "wait_template" | "wait_for_trigger" => {
                allow_only_keys(&WAIT_KEYS)?;
                Action::Wait(self.wait(fields, value)?)
            }
            "variables" => {
                allow_only_keys(&[])?;
                Action::Variables(self.assignments(value)?)
            }
            "repeat" => {
                allow_only_keys(&[])?;
                self.repeat(&value.fields()?)?
            }
            "choose" => {
                allow_only_keys(&["default"])?;
                let mut choices =
                    value.items().map(|choice| self.choice(&choice.fields()?)).collect::<Result<Vec<_>>>()?;
                choices.extend(fields.optional("default", |steps| self.unconditional(steps))?);
                Action::Choose(choices)
            }
            "if" => {
                allow_only_keys(&["then", "else"])?;
                let then = Choice {
                    conditions: self.conditions(value)?,
                    steps: self.steps(&fields.require("then")?)?,
                };
                Action::Choose(
                    [then]
                        .into_iter()
                        .chain(fields.optional("else", |steps| self.unconditional(steps))?)
                        .collect(),
                )
            }
            "sequence" => {
                allow_only_keys(&["metadata"])?;
                Action::Choose(vec![self.unconditional(value)?])
            }
            "parallel" => {
                allow_only_keys(&[])?;
                Action::Parallel(value.items().map(|branch| self.steps(&branch)).collect::<Result<_>>()?)
            }
            "stop" => {
                allow_only_keys(&["error", "response_variable"])?;
                let is_error = fields.optional("error", NodeWithPath::boolean)?.unwrap_or(false);
                if is_error && fields.has("response_variable") {
                    return Err(fields.whole.error("a stop with an error has no response"));
                }
                Action::Stop { reason: if value.is_null() { String::new() } else { value.text()? }, is_error }
            }
            _ => {
                return Err(value.error("Assist takes a response only from Home Assistant's own automations"));
            }
        })
    }

    fn unconditional(&mut self, steps: &NodeWithPath<'_>) -> Result<Choice> {
        Ok(Choice { conditions: Vec::new(), steps: self.steps(steps)? })
    }

    fn choice(&mut self, fields: &Fields<'_>) -> Result<Choice> {
        fields.allow_only_keys(&[&["conditions", "sequence", "alias", "note"]])?;
        Ok(Choice {
            conditions: self.conditions(&fields.require("conditions")?)?,
            steps: self.steps(&fields.require("sequence")?)?,
        })
    }

    fn wait(&mut self, fields: &Fields<'_>, value: &NodeWithPath<'_>) -> Result<WaitStep> {
        let template = fields.optional("wait_template", |item| self.template(item))?;
        let triggers = match template.clone() {
            None => self.triggers(value)?,
            Some(template) => {
                let fingerprint = short_hash(&template.source);
                let kind = match template.unsupported_feature {
                    Some(_) => TriggerKind::Delegated(
                        json!({"trigger": "template", "value_template": &*template.source}).into(),
                    ),
                    None => TriggerKind::Template { template, duration: None },
                };
                vec![Trigger::with_default_options(kind, fingerprint)]
            }
        };
        Ok(WaitStep {
            triggers,
            template,
            timeout: fields.optional("timeout", |item| self.duration(item))?,
            continue_on_timeout: fields
                .optional("continue_on_timeout", NodeWithPath::boolean)?
                .unwrap_or(true),
        })
    }

    fn repeat(&mut self, fields: &Fields<'_>) -> Result<Action> {
        const REPEAT_KEYS: [&str; 4] = ["count", "for_each", "while", "until"];
        fields.allow_only_keys(&[&REPEAT_KEYS, &["sequence"]])?;
        let Some((repeat_key, item)) = fields.one_of(&REPEAT_KEYS)? else {
            return Err(fields.whole.error("it needs count, for_each, while or until"));
        };
        let repetition = match repeat_key {
            "count" if item.is_template() => Repetition::Count(self.templated_value(&item)?),
            "count" => Repetition::Count(TemplatedValue::Constant(
                to_float(&item.constant())
                    .ok_or_else(|| item.error("expected a number or a template"))?
                    .into(),
            )),
            "for_each" if item.is_template() || matches!(item.node.kind, Kind::List(_)) => {
                Repetition::ForEach(self.templated_value(&item)?)
            }
            "for_each" => return Err(item.error("expected a list or a template")),
            "while" => Repetition::While(self.conditions(&item)?),
            _ => Repetition::Until(self.conditions(&item)?),
        };
        Ok(Action::Repeat(repetition, self.steps(&fields.require("sequence")?)?))
    }
}
