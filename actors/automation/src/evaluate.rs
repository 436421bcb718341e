//! Fills in templates, here or by asking Home Assistant.
//!
//! Nothing here waits. Work that needs an answer stops with [`Interrupt::Ask`], and is done again from its
//! start once the answer is known.

use std::sync::Arc;

use caesar_types::{EntityId, EntityState};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;

use crate::House;
use crate::definition::{Assignments, Data};
use crate::duration::parse_duration;
use crate::template::{Reads, RenderError, Template};
use crate::value::delegated::{variables_for, with_times_restored};
use crate::value::parsed::parse_and_keep_text;
use crate::value::{Value, Variables};

/// Put before a template, it makes Home Assistant give the output as it is, and not the value that it spells.
const TEXT_MARK: char = '=';

/// Why an evaluation has no result.
#[derive(Debug)]
pub(crate) enum Interrupt {
    Error(String),
    Ask(Question),
    /// It needs the house's states, and the link is down.
    HouseAway,
}

impl From<String> for Interrupt {
    fn from(error: String) -> Self {
        Self::Error(error)
    }
}

/// Something that only Home Assistant can work out.
#[derive(Debug, Clone)]
pub struct Question {
    pub subject: Subject,
    pub variables: Json,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// A template to render.
    Template(Arc<str>),
    /// The configuration of a condition to test.
    Condition(Arc<Json>),
}

/// The questions that one piece of work has asked so far, with Home Assistant's answers.
pub(crate) type Answers = [(Subject, Result<Json, String>)];

pub(crate) struct Evaluator<'a> {
    pub(crate) house: &'a Arc<House>,
    pub(crate) now: DateTime<Utc>,
    /// Each is used once, because the same template may be asked about again with other variables.
    unused_answers: Vec<&'a (Subject, Result<Json, String>)>,
    /// What the last template read.
    pub(crate) reads: Reads,
    /// A failure that does not stop the work.
    pub(crate) warning: Option<String>,
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(house: &'a Arc<House>, now: DateTime<Utc>, answers: &'a Answers) -> Self {
        Self { house, now, unused_answers: answers.iter().collect(), reads: Reads::default(), warning: None }
    }

    pub(crate) fn require_house(&self) -> Result<(), Interrupt> {
        if self.house.is_away() { Err(Interrupt::HouseAway) } else { Ok(()) }
    }

    /// The state of an entity that must exist.
    pub(crate) fn state(&self, entity_id: &EntityId) -> Result<&'a Arc<EntityState>, Interrupt> {
        self.require_house()?;
        Ok(self.house.state(entity_id).ok_or_else(|| format!("there is no entity {entity_id}"))?)
    }

    pub(crate) fn ask(&mut self, subject: Subject, variables: &Variables) -> Result<Json, Interrupt> {
        if let Some(index) = self.unused_answers.iter().position(|(asked, _)| *asked == subject) {
            return Ok(self.unused_answers.remove(index).1.clone()?);
        }
        if self.house.is_filtered {
            return Err(String::from(
                "Home Assistant may not evaluate this for it, as that would show hidden entities",
            )
            .into());
        }
        self.require_house()?;
        let text = match &subject {
            Subject::Template(source) => source.to_string(),
            Subject::Condition(configuration) => configuration.to_string(),
        };
        Err(Interrupt::Ask(Question { variables: variables_for(&text, variables), subject }))
    }

    /// A template's output, before it is given a type.
    pub(crate) fn text(&mut self, template: &Template, variables: &Variables) -> Result<String, Interrupt> {
        if template.delegated_for.is_none() {
            let output;
            (output, self.reads) = template.render(variables, self.house, self.now);
            // Before the first connection, even the time zone is unknown.
            if self.reads.needs_house()
                || (self.reads.clock && self.house.link == crate::LinkState::NotYetConnected)
            {
                self.require_house()?;
            }
            match output {
                Ok(text) => return Ok(text),
                Err(RenderError::Failed(error)) => return Err(error.into()),
                Err(RenderError::NotNative) => {}
            }
        }
        let source = format!("{TEXT_MARK}{}", with_times_restored(&template.source, variables));
        let rendered = self.ask(Subject::Template(source.into()), variables)?;
        let text = rendered.as_str().and_then(|text| text.strip_prefix(TEXT_MARK));
        Ok(text.unwrap_or_default().trim().to_owned())
    }

    pub(crate) fn value(&mut self, data: &Data, variables: &Variables) -> Result<Value, Interrupt> {
        match data {
            Data::Constant(constant) => Ok(constant.clone()),
            Data::Template(template) => Ok(parse_and_keep_text(&self.text(template, variables)?)),
            Data::List(items) => items.iter().map(|item| self.value(item, variables)).collect(),
            Data::Map(entries) => {
                let pairs = entries
                    .iter()
                    .map(|(key, item)| Ok((self.value(key, variables)?, self.value(item, variables)?)));
                Ok(Value::from_pairs(pairs.collect::<Result<Vec<_>, Interrupt>>()?))
            }
        }
    }

    pub(crate) fn duration(&mut self, data: &Data, variables: &Variables) -> Result<TimeDelta, Interrupt> {
        Ok(parse_duration(&self.value(data, variables)?)?)
    }

    pub(crate) fn is_enabled(
        &mut self,
        enabled: Option<&Data>,
        variables: &Variables,
    ) -> Result<bool, Interrupt> {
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
    ) -> Result<Variables, Interrupt> {
        for (name, data) in assignments {
            let value = self.value(data, &variables)?;
            variables.set(name, value);
        }
        Ok(variables)
    }

    /// Like [`assign`](Self::assign), but a variable that is already set keeps its value.
    pub(crate) fn assign_defaults(
        &mut self,
        assignments: &Assignments,
        mut variables: Variables,
    ) -> Result<Variables, Interrupt> {
        for (name, data) in assignments {
            if variables.get(name).is_none() {
                let value = self.value(data, &variables)?;
                variables.set(name, value);
            }
        }
        Ok(variables)
    }
}
