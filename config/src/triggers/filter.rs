//! Which Home Assistant events a trigger wants.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use caesar_types::DomainPattern;
use chrono::NaiveTime;
use serde_json::{Map, Value};

use super::entry::Fields;

pub const STATE_CHANGED: &str = "state_changed";

/// The conditions of an `ha_event` trigger. An empty list matches anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EventFilter {
    pub event_type: String,
    /// What the data of an event other than a state change must hold.
    pub event_data: Map<String, Value>,
    pub entities: Vec<DomainPattern>,
    pub to: Vec<String>,
    pub from: Vec<String>,
    pub above: Option<f64>,
    pub below: Option<f64>,
    /// `for_seconds`: how long the new state must last.
    pub for_duration: Duration,
    pub window: Option<TimeWindow>,
}

impl EventFilter {
    pub fn is_state_change(&self) -> bool {
        self.event_type == STATE_CHANGED
    }

    /// Whether the entity matches `entities`.
    pub fn matches_entity(&self, entity_id: &str) -> bool {
        self.entities.is_empty() || self.entities.iter().any(|pattern| pattern.matches(entity_id))
    }

    pub(super) fn read(fields: &mut Fields) -> Result<Self, String> {
        let event_type = fields.text("event_type")?;
        let entities = fields.texts("entity_id")?;
        let mut filter = Self {
            event_type: String::new(),
            event_data: match fields.take("event_data") {
                None => Map::new(),
                Some(Value::Object(wanted)) => wanted,
                Some(_) => return Err("event_data must be a set of keys and values".into()),
            },
            entities: entities
                .iter()
                .flat_map(|ids| ids.split(','))
                .map(str::parse)
                .collect::<Result<_, _>>()?,
            to: fields.texts("to")?,
            from: fields.texts("from")?,
            above: fields.number("above")?,
            below: fields.number("below")?,
            for_duration: fields.seconds("for_seconds", 31.0 * 86_400.0)?.unwrap_or_default(),
            window: fields.text("time_window")?.map(|text| text.parse()).transpose()?,
        };
        if event_type.is_none() && filter == Self::default() {
            return Err(
                "it would fire on every change in the house; give entity_id or another condition".into()
            );
        }
        filter.event_type = event_type.unwrap_or_else(|| STATE_CHANGED.to_owned());
        filter.check().map(|()| filter).map_err(Into::into)
    }

    fn check(&self) -> Result<(), &'static str> {
        let has_state_conditions = !self.to.is_empty()
            || !self.from.is_empty()
            || self.above.or(self.below).is_some()
            || !self.for_duration.is_zero();
        if self.is_state_change() && !self.event_data.is_empty() {
            Err("event_data is for events other than state_changed")
        } else if !self.is_state_change() && has_state_conditions {
            Err("to, from, above, below and for_seconds are for state_changed only")
        } else if self.event_type == "*" {
            Err("event_type must name one event")
        } else if self.above.zip(self.below).is_some_and(|(above, below)| above >= below) {
            Err("above must be less than below")
        } else {
            Ok(())
        }
    }
}

impl Display for EventFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe_states = |word: &str, states: &[String]| {
            if states.is_empty() { None } else { Some(format!("{word} {}", states.join(" or "))) }
        };
        let parts = [
            if self.is_state_change() { None } else { Some(self.event_type.clone()) },
            self.entities.iter().map(ToString::to_string).reduce(|all, next| format!("{all}, {next}")),
            describe_states("from", &self.from),
            describe_states("to", &self.to),
            self.above.map(|above| format!("above {above}")),
            self.below.map(|below| format!("below {below}")),
            if self.for_duration.is_zero() { None } else { Some(format!("for {:?}", self.for_duration)) },
            self.window.map(|window| format!("between {} and {}", window.start, window.end)),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// `22:00-06:00`. The end is not in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeWindow {
    start: NaiveTime,
    end: NaiveTime,
}

impl TimeWindow {
    pub fn contains(self, time: NaiveTime) -> bool {
        if self.start < self.end {
            self.start <= time && time < self.end
        } else {
            self.start <= time || time < self.end
        }
    }
}

impl FromStr for TimeWindow {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = |text: &str| match text.trim() {
            "24:00" => Some(NaiveTime::MIN),
            text => ["%H:%M", "%H:%M:%S"].iter().find_map(|form| NaiveTime::parse_from_str(text, form).ok()),
        };
        let window = text
            .split_once(['-', '–'])
            .and_then(|(start, end)| Some(Self { start: time(start)?, end: time(end)? }));
        window
            .filter(|window| window.start != window.end)
            .ok_or("time_window must be two different times, as in 22:00-06:00")
    }
}
