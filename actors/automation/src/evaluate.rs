//! Fills in templates, here or by asking Home Assistant.
//!
//! Nothing here waits. Work that needs an answer stops with [`EvalError::Delegate`], and is done again from its
//! start once the answer is known.

use std::sync::Arc;

use caesar_types::{EntityId, EntityState};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;

use crate::House;
use crate::definition::{Assignments, TemplatedValue};
use crate::duration::parse_duration;
use crate::template::{RenderError, Template, TemplateReads};
use crate::value::delegated_variables::{used_variables_json, with_times_restored};
use crate::value::parsed_with_text::parse_and_keep_text;
use crate::value::{Value, Variables};

/// Put before a template, it makes Home Assistant give the output as it is, and not the value that it spells.
const RAW_TEXT_PREFIX: char = '=';

/// Why an evaluation has no result.
#[derive(Debug)]
pub(crate) enum EvalError {
    Failed(String),
    Delegate(DelegatedRequest),
    /// It needs the house's states, and the link is down.
    LinkDown,
}

impl From<String> for EvalError {
    fn from(error: String) -> Self {
        Self::Failed(error)
    }
}

/// Something that only Home Assistant can work out.
#[derive(Debug, Clone)]
pub struct DelegatedRequest {
    pub expression: DelegatedExpression,
    pub variables: Json,
}

#[derive(Debug, Clone, PartialEq)]
pub enum DelegatedExpression {
    /// A template to render.
    Template(Arc<str>),
    /// The configuration of a condition to test.
    Condition(Arc<Json>),
}

/// The questions that one piece of work has asked so far, with Home Assistant's answers.
pub(crate) type DelegatedResults = [(DelegatedExpression, Result<Json, String>)];

pub(crate) struct Evaluator<'a> {
    pub(crate) house: &'a Arc<House>,
    pub(crate) now: DateTime<Utc>,
    /// Each is used once, because the same template may be asked about again with other variables.
    unused_answers: Vec<&'a (DelegatedExpression, Result<Json, String>)>,
    /// What the last template read.
    pub(crate) reads: TemplateReads,
    /// A failure that does not stop the work.
    pub(crate) warning: Option<String>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(house: &'a Arc<House>, now: DateTime<Utc>, answers: &'a DelegatedResults) -> Self {
        Self {
            house,
            now,
            unused_answers: answers.iter().collect(),
            reads: TemplateReads::default(),
            warning: None,
        }
    }

    pub(crate) fn require_link(&self) -> Result<(), EvalError> {
        if self.house.is_link_down() { Err(EvalError::LinkDown) } else { Ok(()) }
    }

    /// The state of an entity that must exist.
    pub(crate) fn state(&self, entity_id: &EntityId) -> Result<&'a Arc<EntityState>, EvalError> {
        self.require_link()?;
        Ok(self.house.state(entity_id).ok_or_else(|| format!("there is no entity {entity_id}"))?)
    }

    pub(crate) fn delegate(
        &mut self,
        expression: DelegatedExpression,
        variables: &Variables,
    ) -> Result<Json, EvalError> {
        if let Some(index) = self.unused_answers.iter().position(|(asked, _)| *asked == expression) {
            return Ok(self.unused_answers.remove(index).1.clone()?);
        }
        if self.house.is_visible_part_only {
            return Err(String::from(
                "Home Assistant may not evaluate this for it, as that would show hidden entities",
            )
            .into());
        }
        self.require_link()?;
        let text = match &expression {
            DelegatedExpression::Template(source) => source.to_string(),
            DelegatedExpression::Condition(configuration) => configuration.to_string(),
        };
        Err(EvalError::Delegate(DelegatedRequest {
            variables: used_variables_json(&text, variables),
            expression,
        }))
    }

    /// A template's output, before it is given a type.
    pub(crate) fn render_text(
        &mut self,
        template: &Template,
        variables: &Variables,
    ) -> Result<String, EvalError> {
        self.reads = TemplateReads::default();
        if template.unsupported_feature.is_none() {
            let output;
            (output, self.reads) = template.render(variables, self.house, self.now);
            // Before the first connection, even the time zone is unknown.
            if self.reads.needs_house()
                || (self.reads.clock && self.house.link == crate::LinkState::NotYetConnected)
            {
                self.require_link()?;
            }
            match output {
                Ok(text) => return Ok(text),
                Err(RenderError::Failed(error)) => return Err(error.into()),
                Err(RenderError::NotNative) => {}
            }
        }
        let source = format!("{RAW_TEXT_PREFIX}{}", with_times_restored(&template.source, variables));
        let rendered = self.delegate(DelegatedExpression::Template(source.into()), variables)?;
        let text = rendered.as_str().and_then(|text| text.strip_prefix(RAW_TEXT_PREFIX));
        Ok(text.unwrap_or_default().trim().to_owned())
    }

    pub(crate) fn value(
        &mut self,
        templated: &TemplatedValue,
        variables: &Variables,
    ) -> Result<Value, EvalError> {
        match templated {
            TemplatedValue::Constant(constant) => Ok(constant.clone()),
            TemplatedValue::Template(template) => {
                Ok(parse_and_keep_text(&self.render_text(template, variables)?))
            }
            TemplatedValue::List(items) => items.iter().map(|item| self.value(item, variables)).collect(),
            TemplatedValue::Map(entries) => {
                let pairs = entries
                    .iter()
                    .map(|(key, item)| Ok((self.value(key, variables)?, self.value(item, variables)?)));
                Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, EvalError>>()?))
            }
        }
    }

    pub(crate) fn duration(
        &mut self,
        templated: &TemplatedValue,
        variables: &Variables,
    ) -> Result<TimeDelta, EvalError> {
        Ok(parse_duration(&self.value(templated, variables)?)?)
    }

    pub(crate) fn is_enabled(
        &mut self,
        enabled: Option<&TemplatedValue>,
        variables: &Variables,
    ) -> Result<bool, EvalError> {
        match enabled {
            Some(enabled) => Ok(self.value(enabled, variables)?.is_true()),
            None => Ok(true),
        }
    }

    /// `variables` with these set in turn, so that each can use those before it.
    pub(crate) fn assign(
        &mut self,
        assignments: &Assignments,
        mut variables: Variables,
    ) -> Result<Variables, EvalError> {
        for (name, templated) in assignments {
            let value = self.value(templated, &variables)?;
            variables.set(name, value);
        }
        Ok(variables)
    }

    /// Like [`assign`](Self::assign), but a variable that is already set keeps its value.
    pub(crate) fn assign_defaults(
        &mut self,
        assignments: &Assignments,
        mut variables: Variables,
    ) -> Result<Variables, EvalError> {
        for (name, templated) in assignments {
            if variables.get(name).is_none() {
                let value = self.value(templated, &variables)?;
                variables.set(name, value);
            }
        }
        Ok(variables)
    }
}
