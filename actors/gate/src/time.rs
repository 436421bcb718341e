//! Times in tool input.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc};

use crate::{ToolError, ToolErrorKind};

/// Parses ISO 8601. A time with no offset is local to `zone`, and a date is the start of that day.
pub fn parse_time(text: &str, zone: impl TimeZone) -> Result<DateTime<Utc>, ToolError> {
    let text = text.trim().replacen(' ', "T", 1);
    let with_offset = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"]
        .iter()
        .find_map(|form| DateTime::parse_from_str(&text, form).ok());
    let local = || {
        let timed = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
            .iter()
            .find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
        let naive = timed.or_else(|| Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN)))?;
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
