//! What starts a run, or ends a wait.

use std::sync::Arc;

use caesar_config::triggers::EventFilter;
use caesar_types::EntityId;
use chrono::{TimeDelta, WeekdaySet};
use chrono_tz::Tz;
use serde_json::Value as Json;

use super::{Assignments, NumericTest, TemplatedValue};
use crate::sun::SunEvent;
use crate::template::Template;

#[derive(Debug)]
pub(crate) struct Trigger {
    /// `trigger.id`. It is the trigger's position unless it is given.
    pub(crate) id: Arc<str>,
    pub(crate) alias: Option<Arc<str>>,
    pub(crate) enabled: Option<TemplatedValue>,
    pub(crate) variables: Assignments,
    /// A hash of what it watches. Its state is kept through a reload that leaves this the same.
    pub(crate) fingerprint: Arc<str>,
    pub(crate) kind: TriggerKind,
}

#[derive(Debug)]
pub(crate) enum TriggerKind {
    State(StateTrigger),
    NumericState {
        test: NumericTest,
        duration: Option<TemplatedValue>,
    },
    Template {
        template: Template,
        duration: Option<TemplatedValue>,
    },
    Zone {
        entities: Vec<EntityId>,
        zone: EntityId,
        /// `event: enter`. If false, it fires when an entity leaves the zone.
        on_enter: bool,
    },
    Time(Schedule),
    Event(EventTrigger),
    HomeAssistantStart,
    /// One that CAESAR serves, by its `webhook_id`.
    Webhook(String),
    /// Home Assistant watches for it. Holds its configuration.
    Delegated(Arc<Json>),
    /// An `ha_event` entry of `triggers.yaml`, with the zone of its `time_window`.
    TriggersYamlEvent(Box<EventFilter>, Tz),
}

#[derive(Debug)]
pub(crate) struct StateTrigger {
    pub(crate) entities: Vec<EntityId>,
    pub(crate) attribute: Option<String>,
    pub(crate) from: StateMatch,
    pub(crate) to: StateMatch,
    /// None of `from`, `to`, `not_from` and `not_to` is written, so a change of attributes fires it too.
    pub(crate) has_no_from_or_to: bool,
    /// It has `from` and no `to`, so its `for` lasts while the entity stays away from the old state.
    pub(crate) has_from_without_to: bool,
    /// `for`.
    pub(crate) duration: Option<TemplatedValue>,
}

#[derive(Debug)]
pub(crate) enum StateMatch {
    Any,
    OneOf(Vec<Json>),
    NoneOf(Vec<Json>),
}

#[derive(Debug)]
pub(crate) struct EventTrigger {
    pub(crate) event_types: Vec<TemplatedValue>,
    pub(crate) event_data: Option<TemplatedValue>,
    pub(crate) context: Option<TemplatedValue>,
}

#[derive(Debug)]
pub(crate) enum Schedule {
    /// Each is a time of day or an entity that holds a time, with an offset.
    At {
        times: Vec<(TemplatedValue, TimeDelta)>,
        weekdays: WeekdaySet,
    },
    /// Each has a bit for every value that matches.
    Pattern {
        hour_mask: u64,
        minute_mask: u64,
        second_mask: u64,
    },
    Sun {
        event: SunEvent,
        offset: TimeDelta,
    },
}

impl Trigger {
    /// A trigger with none of the common options.
    pub(crate) fn with_default_options(kind: TriggerKind, fingerprint: Arc<str>) -> Self {
        Self { id: "0".into(), alias: None, enabled: None, variables: Vec::new(), fingerprint, kind }
    }

    /// Whether it has a `for`.
    pub(crate) fn has_duration(&self) -> bool {
        match &self.kind {
            TriggerKind::State(StateTrigger { duration, .. })
            | TriggerKind::NumericState { duration, .. }
            | TriggerKind::Template { duration, .. } => duration.is_some(),
            TriggerKind::TriggersYamlEvent(filter, _) => !filter.for_duration.is_zero(),
            _ => false,
        }
    }
}
