//! Spans of time and times of day, in the forms that Home Assistant takes.

use chrono::{NaiveTime, TimeDelta};
use minijinja::value::ValueKind;

use crate::value::temporal::delta_from_seconds;
use crate::value::{self, Value, to_float};

pub(crate) const UNITS: [&str; 5] = ["days", "hours", "minutes", "seconds", "milliseconds"];
const UNIT_SECONDS: [f64; 5] = [86_400.0, 3600.0, 60.0, 1.0, 0.001];
const INVALID_FORMAT_MESSAGE: &str =
    "expected seconds, a time such as \"00:05:00\", or keys such as `minutes: 5`";
/// A hundred years.
const MAX_SECONDS: f64 = 3.2e9;

/// A number of seconds, `HH:MM` or `HH:MM:SS` with perhaps a sign, or a map of [`UNITS`].
pub(crate) fn parse_offset(value: &Value) -> Result<TimeDelta, String> {
    let seconds = match value.as_str() {
        Some(text) if text.contains(':') => parse_hh_mm_ss(text),
        _ if value.kind() == ValueKind::Map && value.is_true() => value::pairs(value)
            .map(|(unit, amount)| {
                let unit = UNITS.iter().position(|name| unit.as_str() == Some(name))?;
                Some(to_float(&amount)? * UNIT_SECONDS[unit])
            })
            .sum(),
        _ => to_float(value),
    };
    seconds
        .filter(|seconds| seconds.abs() < MAX_SECONDS)
        .and_then(delta_from_seconds)
        .ok_or_else(|| INVALID_FORMAT_MESSAGE.into())
}

/// Like [`parse_offset`], but never negative.
pub(crate) fn parse_duration(value: &Value) -> Result<TimeDelta, String> {
    let duration = parse_offset(value)?;
    if duration < TimeDelta::zero() { Err("a duration cannot be negative".into()) } else { Ok(duration) }
}

fn parse_hh_mm_ss(text: &str) -> Option<f64> {
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let mut parts = text.strip_prefix(['-', '+']).unwrap_or(text).splitn(3, ':').map(str::trim);
    let (hours, minutes): (i32, i32) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let seconds: f64 = parts.next().unwrap_or("0").parse().ok()?;
    Some(sign * (3600.0 * f64::from(hours) + 60.0 * f64::from(minutes) + seconds))
}

/// `7:30` or `07:30:00`.
pub(crate) fn parse_time_of_day(text: &str) -> Option<NaiveTime> {
    let mut parts = text.splitn(3, ':').map(|part| part.trim().parse().ok());
    NaiveTime::from_hms_opt(parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?)
}
