//! Time zones: by name where the name is known, and else as the calendar itself defines them.

use chrono::{DateTime, FixedOffset, Local, NaiveDateTime, Offset, SecondsFormat, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use windows_timezones::WindowsTimezone;

use super::ics::Component;
use super::recurrence::{expand_rrule, parse_ical_time};

#[derive(Clone)]
pub(super) enum CalendarTimeZone {
    /// This machine's own zone.
    System,
    Named(Tz),
    /// When each offset begins, in UTC and in order.
    FromVtimezone(Vec<(NaiveDateTime, FixedOffset)>),
}

impl CalendarTimeZone {
    /// By its IANA name, else by the calendar's definition, else by its Windows name.
    pub(super) fn find(name: &str, calendar: &Component, expand_until: NaiveDateTime) -> Option<Self> {
        let suffixes = std::iter::once(name).chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]));
        if let Some(zone) = suffixes.into_iter().find_map(|name| name.parse().ok()) {
            return Some(Self::Named(zone));
        }
        let by_windows_name =
            || Some(Self::Named(name.parse::<WindowsTimezone>().ok()?.tzdb_id().parse().ok()?));
        Self::from_vtimezone(name, calendar, expand_until).or_else(by_windows_name)
    }

    fn from_vtimezone(name: &str, calendar: &Component, expand_until: NaiveDateTime) -> Option<Self> {
        let definition = calendar
            .children_named("VTIMEZONE")
            .find(|zone| zone.text("TZID").is_some_and(|id| id == name))?;
        let mut offset_changes = Vec::new();
        for observance in &definition.children {
            let offset = |key: &str| observance.get(key)?.value.get(..5)?.parse::<FixedOffset>().ok();
            let (offset_before, offset_after, start) = (
                offset("TZOFFSETFROM")?,
                offset("TZOFFSETTO")?,
                parse_ical_time(&observance.get("DTSTART")?.value)?,
            );
            let mut onsets = match observance.get("RRULE") {
                Some(rule) => expand_rrule(&rule.value, start, expand_until, |utc| utc + offset_before)?,
                None => vec![start],
            };
            onsets.extend(
                observance
                    .properties_named("RDATE")
                    .flat_map(|dates| dates.value.split(','))
                    .filter_map(parse_ical_time),
            );
            offset_changes.extend(onsets.into_iter().map(|onset| (onset - offset_before, offset_after)));
        }
        offset_changes.sort_by_key(|(at, _)| *at);
        if offset_changes.is_empty() { None } else { Some(Self::FromVtimezone(offset_changes)) }
    }

    pub(super) fn to_wall_time(&self, utc: NaiveDateTime) -> NaiveDateTime {
        utc + self.offset(utc)
    }

    /// As RFC 5545 says: a time that is repeated or skipped is read with the offset from before the change.
    pub(super) fn to_utc(&self, wall_time: NaiveDateTime) -> DateTime<Utc> {
        let [before, after] = [-1, 1].map(|days| wall_time - self.offset(wall_time + TimeDelta::days(days)));
        [before, after]
            .into_iter()
            .find(|&utc| self.to_wall_time(utc) == wall_time)
            .unwrap_or(before)
            .and_utc()
    }

    pub(super) fn format(&self, time: DateTime<Utc>) -> String {
        time.with_timezone(&self.offset(time.naive_utc())).to_rfc3339_opts(SecondsFormat::Secs, false)
    }

    fn offset(&self, utc: NaiveDateTime) -> FixedOffset {
        match self {
            Self::System => Local.offset_from_utc_datetime(&utc),
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix(),
            Self::FromVtimezone(offset_changes) => {
                offset_changes[offset_changes.partition_point(|(at, _)| *at <= utc).saturating_sub(1)].1
            }
        }
    }
}
