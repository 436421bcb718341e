//! Reads the triggers that follow the clock.

use chrono::TimeDelta;

use super::Parser;
use super::item::{Fields, NodeWithPath, Result};
use super::trigger::COMMON_KEYS;
use crate::definition::{Schedule, TemplatedValue};
use crate::sun::SunEvent;

const TIME_DOMAINS: [&str; 2] = ["input_datetime", "sensor"];

impl Parser {
    pub(super) fn times(&mut self, fields: &Fields<'_>) -> Result<Schedule> {
        fields.allow_only_keys(&[&COMMON_KEYS, &["at", "weekday"]])?;
        Ok(Schedule::At {
            times: fields.require("at")?.items().map(|item| self.time(&item)).collect::<Result<_>>()?,
            weekdays: fields.weekdays()?,
        })
    }

    fn time(&mut self, item: &NodeWithPath<'_>) -> Result<(TemplatedValue, TimeDelta)> {
        if item.is_map() {
            let fields = item.fields()?;
            fields.allow_only_keys(&[&["entity_id", "offset"]])?;
            let entity = fields.require("entity_id")?;
            let entity_id = entity
                .entity_id_in_domains(&TIME_DOMAINS)
                .ok_or_else(|| entity.error("expected an input_datetime or a sensor"))?;
            return Ok((
                TemplatedValue::Constant(entity_id.as_str().into()),
                fields.optional("offset", NodeWithPath::offset)?.unwrap_or_default(),
            ));
        }
        if !item.is_template() && item.entity_id_in_domains(&TIME_DOMAINS).is_none() {
            item.time_of_day()?;
        }
        Ok((self.templated_value(item)?, TimeDelta::zero()))
    }
}

/// A unit that is left out matches 0 if a larger one is given, and otherwise anything.
pub(super) fn time_pattern(fields: &Fields<'_>) -> Result<Schedule> {
    const UNITS: [&str; 3] = ["hours", "minutes", "seconds"];
    fields.allow_only_keys(&[&COMMON_KEYS, &UNITS])?;
    fields.require_any(&UNITS)?;
    let unit = |key, value_count, default| {
        Ok(fields.optional(key, |item| matching_values_mask(item, value_count))?.unwrap_or(default))
    };
    let (only_zero_mask, all_values_mask) = (1, u64::MAX);
    Ok(Schedule::Pattern {
        hour_mask: unit("hours", 24, all_values_mask)?,
        minute_mask: unit("minutes", 60, if fields.has("hours") { only_zero_mask } else { all_values_mask })?,
        second_mask: unit("seconds", 60, only_zero_mask)?,
    })
}

/// `*`, a number, or `/5` for every multiple of five.
fn matching_values_mask(item: &NodeWithPath<'_>, value_count: u32) -> Result<u64> {
    let text = item.text()?;
    let number = |digits: &str| digits.trim().parse().ok().filter(|&number: &u32| number < value_count);
    let bits = match text.strip_prefix('/') {
        _ if text == "*" => Some(u64::MAX),
        Some(step) => number(step)
            .filter(|&step| step > 0)
            .map(|step| (0..value_count).step_by(step as usize).map(|value| 1 << value).sum()),
        None => number(&text).map(|value| 1 << value),
    };
    bits.ok_or_else(|| {
        item.error(format!("expected a number below {value_count}, \"*\", or a step such as \"/5\""))
    })
}

pub(super) fn sun(fields: &Fields<'_>) -> Result<Schedule> {
    let fields = fields.inline_or_under_options(&COMMON_KEYS, &["event", "offset"])?;
    Ok(Schedule::Sun {
        event: fields.require("event")?.keyword(&SunEvent::NAMES)?,
        offset: fields.optional("offset", NodeWithPath::offset)?.unwrap_or_default(),
    })
}
