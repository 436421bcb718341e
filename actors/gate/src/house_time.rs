//! Times in tools' input and results, which are local to the house.

use std::ops::Range;

use chrono::{
    DateTime, Datelike, FixedOffset, Local, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta,
    TimeZone, Utc,
};
use chrono_tz::Tz;
use serde_json::Value;

use crate::{ToolError, ToolErrorKind};

/// Home Assistant's time zone, since the host is often left on UTC. `None` is the host's.
#[derive(Debug, Clone, Copy, Default)]
pub struct HouseTimeZone(pub Option<Tz>);

impl HouseTimeZone {
    /// Parses ISO 8601. A time with no offset is local, and a date is the start of that day.
    pub fn parse(self, text: &str) -> Result<DateTime<Utc>, ToolError> {
        match self.0 {
            Some(zone) => parse_time(text, zone),
            None => parse_time(text, Local),
        }
    }

    /// A tool's `from` and `to`. `to` defaults to now, and `from` to a day before `to`.
    pub fn parse_past_range(
        self,
        from: Option<&str>,
        to: Option<&str>,
        max_days: i64,
    ) -> Result<Range<DateTime<Utc>>, ToolError> {
        let to = to.map_or(Ok(Utc::now()), |to| self.parse(to))?;
        let from = from.map_or(Ok(to - TimeDelta::days(1)), |from| self.parse(from))?;
        Self::checked_range(from, to, max_days)
    }

    /// A tool's `from` and `to`. `from` defaults to now, and `to` to a week after `from`.
    pub fn parse_future_range(
        self,
        from: Option<&str>,
        to: Option<&str>,
        max_days: i64,
    ) -> Result<Range<DateTime<Utc>>, ToolError> {
        let from = from.map_or(Ok(Utc::now()), |from| self.parse(from))?;
        let to = to.map_or(Ok(from + TimeDelta::weeks(1)), |to| self.parse(to))?;
        Self::checked_range(from, to, max_days)
    }

    pub fn now(self) -> DateTime<FixedOffset> {
        self.local(Utc::now())
    }

    fn local(self, time: DateTime<Utc>) -> DateTime<FixedOffset> {
        match self.0 {
            Some(zone) => time.with_timezone(&zone).fixed_offset(),
            None => time.with_timezone(&Local).fixed_offset(),
        }
    }

    /// Local ISO 8601, to the second.
    pub fn format(self, time: DateTime<Utc>) -> String {
        self.local(time).to_rfc3339_opts(SecondsFormat::Secs, true)
    }

    /// Rewrites an ISO 8601 time in this zone. Any other text is unchanged.
    pub fn localise(self, text: &str) -> String {
        match DateTime::parse_from_rfc3339(text) {
            Ok(time) => self.format(time.to_utc()),
            Err(_) => text.to_owned(),
        }
    }

    /// Does [`localise`](Self::localise) at any depth.
    pub fn localise_json(self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.localise(text).into(),
            Value::Array(items) => items.iter().map(|item| self.localise_json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), self.localise_json(field))).collect()
            }
            other => other.clone(),
        }
    }

    fn checked_range(
        from: DateTime<Utc>,
        to: DateTime<Utc>,
        max_days: i64,
    ) -> Result<Range<DateTime<Utc>>, ToolError> {
        if from >= to || to - from > TimeDelta::days(max_days) {
            return Err(ToolErrorKind::Invalid
                .because(format!("`from` must be before `to`, by at most {max_days} days")));
        }
        Ok(from..to)
    }
}

fn parse_time(text: &str, zone: impl TimeZone) -> Result<DateTime<Utc>, ToolError> {
    let text = text.trim().replacen(' ', "T", 1);
    let with_offset = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
        .iter()
        .find_map(|form| DateTime::parse_from_str(&text, form).ok());
    let local = || {
        let date_time = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
        let naive = date_time.or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))?;
        // A time that the clocks skip means an hour later.
        let resolve = |naive| zone.from_local_datetime(&naive).earliest();
        Some(resolve(naive).or_else(|| resolve(naive.checked_add_signed(TimeDelta::hours(1))?))?.to_utc())
    };
    let time = with_offset
        .map(|time| time.to_utc())
        .or_else(local)
        .filter(|time| (1970..=9999).contains(&time.year()));
    time.ok_or_else(|| {
        ToolErrorKind::Invalid.because("write a time as 2030-01-31T18:30, or a date as 2030-01-31")
    })
}

#[cfg(test)]
mod tests {
    use chrono::FixedOffset;

    use super::*;

    #[test]
    fn times_are_local_unless_they_say_otherwise() {
        let parse =
            |text| parse_time(text, FixedOffset::east_opt(7200).unwrap()).map(|time| time.to_rfc3339());
        for text in [
            "2030-01-31",
            "2030-01-31 00:00",
            "2030-01-31T00:00:00.0",
            "2030-01-30T22:00Z",
            "2030-01-30T23:00:00+01:00",
        ] {
            assert_eq!(parse(text).as_deref(), Ok("2030-01-30T22:00:00+00:00"), "{text}");
        }
        assert!(["yesterday", "2030-02-30", "+262142-12-31"].into_iter().all(|text| parse(text).is_err()));
    }
}
