//! Expands recurrence rules on the wall clock, so that 09:00 stays 09:00 across a clock change.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use rrule::{RRule, Tz, Unvalidated};

/// A rule that repeats every second would otherwise take too long to expand.
const MAX_OCCURRENCES: usize = 100_000;

/// Parses `20300131` or `20300131T183000`, with or without `Z`.
pub(super) fn parse_ical_time(text: &str) -> Option<NaiveDateTime> {
    let date_time = NaiveDateTime::parse_from_str(text.trim_end_matches('Z'), "%Y%m%dT%H%M%S").ok();
    date_time.or_else(|| Some(NaiveDate::parse_from_str(text, "%Y%m%d").ok()?.and_time(NaiveTime::MIN)))
}

/// The times of an `RRULE` from `start` to `expand_until`. `to_wall_time` converts an `UNTIL` in UTC.
pub(super) fn expand_rrule(
    rule: &str,
    start: NaiveDateTime,
    expand_until: NaiveDateTime,
    to_wall_time: impl Fn(NaiveDateTime) -> NaiveDateTime,
) -> Option<Vec<NaiveDateTime>> {
    let (until, rest): (Vec<_>, Vec<_>) =
        rule.split(';').filter(|part| !part.is_empty()).partition(|part| part.starts_with("UNTIL="));
    let until = match until.first().map(|until| &until["UNTIL=".len()..]) {
        None => expand_until,
        Some(utc) if utc.ends_with('Z') => to_wall_time(parse_ical_time(utc)?),
        Some(time) if time.contains('T') => parse_ical_time(time)?,
        Some(date) => parse_ical_time(date)?.date().and_hms_opt(23, 59, 59)?,
    };
    let set = rest
        .join(";")
        .parse::<RRule<Unvalidated>>()
        .ok()?
        .build(Tz::UTC.from_utc_datetime(&start))
        .ok()?
        .limit();
    let times =
        set.into_iter().map(|time| time.naive_utc()).take_while(|&time| time <= until.min(expand_until));
    let times: Vec<_> = times.take(MAX_OCCURRENCES).collect();
    if times.len() < MAX_OCCURRENCES { Some(times) } else { None }
}
