//! What must hold for a run to begin or go on.

use std::sync::Arc;

use caesar_types::EntityId;
use chrono::{NaiveTime, TimeDelta, WeekdaySet};
use serde_json::Value as Json;

use super::TemplatedValue;
use crate::sun::SunEvent;
use crate::template::Template;

#[derive(Debug)]
pub(crate) struct Condition {
    pub(crate) enabled: Option<TemplatedValue>,
    pub(crate) kind: ConditionKind,
}

#[derive(Debug)]
pub(crate) enum ConditionKind {
    And(Vec<Condition>),
    Or(Vec<Condition>),
    Not(Vec<Condition>),
    State(StateCondition),
    NumericState(NumericTest),
    Template(Template),
    Time {
        after: Option<TimeBound>,
        before: Option<TimeBound>,
        weekdays: WeekdaySet,
    },
    Sun {
        after: Option<(SunEvent, TimeDelta)>,
        before: Option<(SunEvent, TimeDelta)>,
    },
    Zone {
        entities: Vec<EntityId>,
        zones: Vec<EntityId>,
    },
    /// The run was started by a trigger with one of these ids.
    Trigger(Vec<String>),
    /// Home Assistant tests it. Holds its configuration.
    Delegated(Arc<Json>),
}

#[derive(Debug)]
pub(crate) struct StateCondition {
    pub(crate) entities: Vec<EntityId>,
    pub(crate) attribute: Option<String>,
    /// One that names an `input_` helper stands for that helper's state.
    pub(crate) states: Vec<Json>,
    /// `match: any`.
    pub(crate) match_any: bool,
    /// `for`.
    pub(crate) duration: Option<TemplatedValue>,
}

/// What a `numeric_state` trigger or condition asks of each of its entities.
#[derive(Debug)]
pub(crate) struct NumericTest {
    pub(crate) entities: Vec<EntityId>,
    pub(crate) attribute: Option<String>,
    pub(crate) value_template: Option<Template>,
    pub(crate) above: Option<Threshold>,
    pub(crate) below: Option<Threshold>,
}

#[derive(Debug)]
pub(crate) enum Threshold {
    Number(f64),
    Entity(EntityId),
}

#[derive(Debug)]
pub(crate) enum TimeBound {
    Time(NaiveTime),
    Entity(EntityId),
}
