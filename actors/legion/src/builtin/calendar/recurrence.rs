//! Expands recurrence rules on the wall clock, so that 09:00 stays 09:00 across a clock change.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeZone};
use rrule::{RRule, Tz, Unvalidated};

/// A rule that repeats every second would otherwise never be done with.
const MAX_OCCURRENCES: usize = 100_000;

/// `20300131` or `20300131T183000`, with or without `Z`.
pub(super) fn wall_time(text: &str) -> Option<NaiveDateTime> {
    let timed = NaiveDateTime::parse_from_str(text.trim_end_matches('Z'), "%Y%m%dT%H%M%S").ok();
    timed.or_else(|| Some(NaiveDate::parse_from_str(text, "%Y%m%d").ok()?.and_time(NaiveTime::MIN)))
}

/// From `start` up to `horizon`. `local` turns a UTC time into a wall time, for the rule's own end.
pub(super) fn expand(
    rule: &str,
    start: NaiveDateTime,
    horizon: NaiveDateTime,
    local: impl Fn(NaiveDateTime) -> NaiveDateTime,
) -> Option<Vec<NaiveDateTime>> {
    let (until, rest): (Vec<_>, Vec<_>) =
        rule.split(';').filter(|part| !part.is_empty()).partition(|part| part.starts_with("UNTIL="));
    let until = match until.first().map(|until| &until["UNTIL=".len()..]) {
        None => horizon,
        Some(utc) if utc.ends_with('Z') => local(wall_time(utc)?),
        Some(time) if time.contains('T') => wall_time(time)?,
        Some(date) => wall_time(date)?.date().and_hms_opt(23, 59, 59)?,
    };
    let set = rest
        .join(";")
        .parse::<RRule<Unvalidated>>()
        .ok()?
        .build(Tz::UTC.from_utc_datetime(&start))
        .ok()?
        .limit();
    let times = set.into_iter().map(|time| time.naive_utc()).take_while(|&time| time <= until.min(horizon));
    Some(times.take(MAX_OCCURRENCES).collect::<Vec<_>>()).filter(|times| times.len() < MAX_OCCURRENCES)
}
