//! One field's lists, ranges, steps and names.

use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub(super) struct Field {
    name: &'static str,
    min: u32,
    max: u32,
    value_names: &'static [&'static str],
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub(super) const SECOND: Field = Field { name: "second", min: 0, max: 59, value_names: &[] };
pub(super) const MINUTE: Field = Field { name: "minute", min: 0, max: 59, value_names: &[] };
pub(super) const HOUR: Field = Field { name: "hour", min: 0, max: 23, value_names: &[] };
pub(super) const DAY: Field = Field { name: "day", min: 1, max: 31, value_names: &[] };
pub(super) const MONTH: Field = Field { name: "month", min: 1, max: 12, value_names: &MONTHS };
/// 7 is Sunday again.
pub(super) const WEEKDAY: Field = Field { name: "weekday", min: 0, max: 7, value_names: &WEEKDAYS };

impl Field {
    /// Every value that `text` selects: `1-3,10` gives 1, 2, 3 and 10.
    pub(super) fn expand(self, text: &str) -> Result<BTreeSet<u32>, String> {
        let period = if self.name == WEEKDAY.name { 7 } else { self.max - self.min + 1 };
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let (range, step) = match item.split_once('/') {
                Some((range, step)) => (range, Some(step)),
                None => (item, None),
            };
            let (first, last) = match range.split_once('-') {
                Some((first, last)) => (self.parse_value(first)?, self.parse_value(last)?),
                None if range == "*" => (self.min, self.max),
                None => (
                    self.parse_value(range)?,
                    if step.is_some() { self.max } else { self.parse_value(range)? },
                ),
            };
            let step = step.unwrap_or("1").parse().ok().filter(|&step| step > 0);
            let step = step.ok_or_else(|| format!("the step in {item:?} must be a whole number above 0"))?;
            // A range such as 22-2 wraps round.
            let last = if last < first { last + period } else { last };
            values.extend((first..=last).step_by(step).map(|value| (value - self.min) % period + self.min));
        }
        Ok(values)
    }

    pub(super) fn parse_value(self, text: &str) -> Result<u32, String> {
        let find_by_name =
            || (self.min..).zip(self.value_names).find(|(_, word)| text.len() >= 3 && word.starts_with(text));
        let value = text
            .parse()
            .ok()
            .or_else(|| Some(find_by_name()?.0))
            .filter(|value| (self.min..=self.max).contains(value));
        value.ok_or_else(|| {
            format!("{text:?} is not a cron {}, which runs from {} to {}", self.name, self.min, self.max)
        })
    }
}
