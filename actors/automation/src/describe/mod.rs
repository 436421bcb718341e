//! An automation in plain words. They are made from its definition, and not by a model.

mod conditions;
mod steps;
mod triggers;

use std::sync::Arc;

use caesar_types::EntityId;
use chrono::{TimeDelta, WeekdaySet};
use serde_json::Value as Json;

pub use self::steps::service_verb;
use crate::Definition;
use crate::definition::{TemplatedValue, is_disabled};
use crate::duration::parse_duration;
use crate::sun::SunEvent;
use crate::value;

/// Writes the lines of a description.
struct Describer<'a> {
    name_of: &'a dyn Fn(&str) -> Option<String>,
    lines: Vec<DescriptionLine>,
    /// The path of the step that the next line begins.
    next_step_path: Option<Arc<str>>,
}

pub struct DescriptionLine {
    /// How many branches and loops it is inside.
    pub depth: usize,
    /// The path by which a trace knows the step that this line begins.
    pub step_path: Option<Arc<str>>,
    pub text: String,
}

impl Definition {
    /// One line for its triggers, one for its conditions, and one for each step. `name_of` gives what people
    /// call an entity. `None` for an entry of `triggers.yaml`.
    pub fn describe(&self, name_of: &dyn Fn(&str) -> Option<String>) -> Option<String> {
        let lines =
            self.description_lines(name_of)?.into_iter().map(|line| "  ".repeat(line.depth) + &line.text);
        Some(lines.collect::<Vec<_>>().join("\n"))
    }

    pub fn description_lines(
        &self,
        name_of: &dyn Fn(&str) -> Option<String>,
    ) -> Option<Vec<DescriptionLine>> {
        if self.job.is_some() {
            return None;
        }
        let mut describer = Describer { name_of, lines: Vec::new(), next_step_path: None };
        let triggers = describer.triggers(&self.triggers);
        describer.add_line(
            0,
            if triggers.is_empty() { "When it is run by hand".into() } else { format!("When {triggers}") },
        );
        if !self.conditions.is_empty() {
            describer.add_line(0, format!("Only if {}", describer.conditions(&self.conditions, " and ")));
        }
        describer.steps(&self.steps, 0);
        Some(describer.lines)
    }
}

impl Describer<'_> {
    /// Text from the automation cannot begin a line of its own.
    fn add_line(&mut self, depth: usize, line: String) {
        let words: Vec<_> = line.split_whitespace().collect();
        self.lines.push(DescriptionLine {
            depth,
            step_path: self.next_step_path.take(),
            text: words.join(" "),
        });
    }

    fn name(&self, entity_id: &str) -> String {
        (self.name_of)(entity_id).unwrap_or_else(|| entity_id.to_owned())
    }

    /// Such as `the brightness of Hall or Porch`.
    fn subject(&self, entities: &[EntityId], attribute: Option<&str>, joiner: &str) -> String {
        let names: Vec<_> = entities.iter().map(|entity_id| self.name(entity_id)).collect();
        match attribute {
            Some(attribute) => format!("the {} of {}", attribute.replace('_', " "), names.join(joiner)),
            None => names.join(joiner),
        }
    }
}

/// Such as `1 hour 30 minutes`.
pub fn describe_duration(duration: TimeDelta) -> String {
    let (mut seconds, mut parts) = (duration.abs().as_seconds_f64(), Vec::new());
    for (unit, length) in [("day", 86_400.0), ("hour", 3600.0), ("minute", 60.0), ("second", 1.0)] {
        let count = if unit == "second" { (seconds * 1e3).round() / 1e3 } else { (seconds / length).floor() };
        seconds -= count * length;
        if count > 0.0 || (unit == "second" && parts.is_empty()) {
            parts.push(format!("{count} {unit}{}", if count == 1.0 { "" } else { "s" }));
        }
    }
    parts.join(" ")
}

/// A duration that may be a template.
fn duration_text(duration: &TemplatedValue) -> String {
    match duration {
        TemplatedValue::Constant(constant) => {
            parse_duration(constant).map_or_else(|_| constant.to_string(), describe_duration)
        }
        _ => json_to_plain_text(&to_unrendered_json(duration)),
    }
}

/// ` for 5 minutes`, or nothing.
fn for_duration_clause(duration: Option<&TemplatedValue>) -> String {
    duration.map(|duration| format!(" for {}", duration_text(duration))).unwrap_or_default()
}

/// With each template as its source.
fn to_unrendered_json(data: &TemplatedValue) -> Json {
    match data {
        TemplatedValue::Constant(constant) => value::to_json(constant),
        TemplatedValue::Template(template) => template.source.as_ref().into(),
        TemplatedValue::List(items) => items.iter().map(to_unrendered_json).collect(),
        TemplatedValue::Map(entries) => entries
            .iter()
            .map(|(key, item)| (json_to_plain_text(&to_unrendered_json(key)), to_unrendered_json(item)))
            .collect(),
    }
}

/// Text without quotes, and a list with `or` between its items.
fn json_to_plain_text(json: &Json) -> String {
    match json {
        Json::String(text) => text.clone(),
        Json::Array(items) => join_with_or(items),
        other => other.to_string(),
    }
}

fn join_with_or(items: &[Json]) -> String {
    items.iter().map(json_to_plain_text).collect::<Vec<_>>().join(" or ")
}

/// ` on Mon, Tue`, or nothing for every day.
fn weekdays_clause(weekdays: WeekdaySet) -> String {
    if weekdays == WeekdaySet::ALL {
        return String::new();
    }
    let days: Vec<_> = weekdays.iter(chrono::Weekday::Mon).map(|day| day.to_string()).collect();
    format!(" on {}", days.join(", "))
}

/// Such as `30 minutes before sunset`.
fn describe_offset_time(time: &str, offset: TimeDelta) -> String {
    if offset.is_zero() {
        return time.to_owned();
    }
    format!(
        "{} {} {time}",
        describe_duration(offset),
        if offset < TimeDelta::zero() { "before" } else { "after" }
    )
}

fn describe_sun_time((event, offset): (SunEvent, TimeDelta)) -> String {
    describe_offset_time(event.name(), offset)
}
