//! The occurrences of a calendar's events. Servers need not expand recurrences, and Radicale does not.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Serialize;

use super::TimeRange;
use super::ics::{Component, Property};
use super::recurrence::{expand_rrule, parse_ical_time};
use super::zone::CalendarTimeZone;

#[derive(Debug, Serialize)]
pub(super) struct Event {
    #[serde(skip)]
    pub(super) start_utc: DateTime<Utc>,
    pub(super) title: String,
    /// A date for an all-day event, which keeps its date in every zone.
    pub(super) start: String,
    /// For an all-day event, the day after its last.
    pub(super) end: String,
    all_day: bool,
    location: Option<String>,
    description: Option<String>,
    calendar: String,
}

/// For each event, its occurrences that overlap the span, or its title if it cannot be read.
pub(super) fn occurrences_in(
    calendar: &Component,
    time_range: &TimeRange,
    local_zone: &CalendarTimeZone,
    calendar_name: &str,
) -> Vec<Result<Vec<Event>, String>> {
    let reader = OccurrenceReader { calendar, time_range, local_zone, calendar_name };
    let events = calendar
        .children_named("VEVENT")
        .filter(|event| event.text("STATUS").as_deref() != Some("CANCELLED"));
    events
        .map(|event| reader.occurrences(event).ok_or_else(|| event.text("SUMMARY").unwrap_or_default()))
        .collect()
}

struct OccurrenceReader<'a> {
    calendar: &'a Component,
    time_range: &'a TimeRange,
    local_zone: &'a CalendarTimeZone,
    calendar_name: &'a str,
}

impl OccurrenceReader<'_> {
    fn occurrences(&self, event: &Component) -> Option<Vec<Event>> {
        let start = event.get("DTSTART")?;
        let (all_day, zone, first_start) =
            (!start.value.contains('T'), self.zone_of(start)?, parse_ical_time(&start.value)?);
        let length = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) if all_day => parse_ical_time(&end.value)? - first_start,
            (Some(end), _) => *self.utc_times(end, &zone)?.first()? - zone.to_utc(first_start),
            (None, Some(duration)) => parse_ical_duration(&duration.value)?,
            (None, None) => TimeDelta::zero(),
        };
        let length = length.max(TimeDelta::days(all_day.into()));

        let starts = match event.get("RECURRENCE-ID") {
            None => {
                let (mut starts, override_starts) = (
                    self.series_starts(event, self.expand_until())?,
                    self.this_and_future_starts(event, &zone)?,
                );
                starts.retain(|wall_time| {
                    override_starts.iter().all(|override_start| wall_time < override_start)
                });
                starts
            }
            Some(id) if id.is_this_and_future => self.moved_starts(event, id, &zone, first_start)?,
            Some(_) => vec![first_start],
        };

        let occurrence = |wall_time: NaiveDateTime| {
            let start_utc = zone.to_utc(wall_time);
            let end_utc = if all_day { zone.to_utc(wall_time + length) } else { start_utc + length };
            let overlaps = self.time_range.contains(&start_utc)
                || (start_utc < self.time_range.start && end_utc > self.time_range.start);
            let format_time = |time, wall_time: NaiveDateTime| {
                if all_day { wall_time.date().to_string() } else { self.local_zone.format(time) }
            };
            if !overlaps {
                return None;
            }
            Some(Event {
                start_utc,
                title: event.text("SUMMARY").unwrap_or_default(),
                start: format_time(start_utc, wall_time),
                end: format_time(end_utc, wall_time + length),
                all_day,
                location: event.text("LOCATION"),
                description: event.text("DESCRIPTION").map(|text| caesar_net::excerpt(&text)),
                calendar: self.calendar_name.to_owned(),
            })
        };
        Some(starts.into_iter().filter_map(occurrence).collect())
    }

    /// The wall times of an event's occurrences, without those that are excluded or overridden one by one.
    fn series_starts(&self, event: &Component, expand_until: NaiveDateTime) -> Option<Vec<NaiveDateTime>> {
        let start = event.get("DTSTART")?;
        let (all_day, zone, first_start) =
            (!start.value.contains('T'), self.zone_of(start)?, parse_ical_time(&start.value)?);
        let mut starts = vec![first_start];
        for rule in event.properties_named("RRULE") {
            starts.extend(expand_rrule(&rule.value, first_start, expand_until, |utc| {
                if all_day { utc } else { zone.to_wall_time(utc) }
            })?);
        }
        for rdate in event.properties_named("RDATE") {
            starts.extend(self.wall_times(rdate, &zone)?);
        }
        let overrides = self.same_series(event).filter_map(|other| other.get("RECURRENCE-ID"));
        for removed in event.properties_named("EXDATE").chain(overrides) {
            let is_date_only = !removed.value.contains('T');
            for removed in self.wall_times(removed, &zone)? {
                starts.retain(|&wall_time| {
                    wall_time != removed && !(is_date_only && wall_time.date() == removed.date())
                });
            }
        }
        starts.sort();
        starts.dedup();
        Some(starts)
    }

    /// The wall times of an override with `RANGE=THISANDFUTURE`. It moves each occurrence from its own up to
    /// the next such override, by as much as it moves its own.
    fn moved_starts(
        &self,
        event: &Component,
        recurrence_id: &Property,
        zone: &CalendarTimeZone,
        first_start: NaiveDateTime,
    ) -> Option<Vec<NaiveDateTime>> {
        let Some(master_event) = self.same_series(event).find(|other| other.get("RECURRENCE-ID").is_none())
        else {
            return Some(vec![first_start]);
        };
        let master_zone = self.zone_of(master_event.get("DTSTART")?)?;
        let from = *self.wall_times(recurrence_id, &master_zone)?.first()?;
        let until =
            self.this_and_future_starts(event, &master_zone)?.into_iter().filter(|&start| start > from).min();
        let shift = master_zone.to_wall_time(zone.to_utc(first_start).naive_utc()) - from;
        let later = self
            .series_starts(master_event, self.expand_until() - shift)?
            .into_iter()
            .filter(|&wall_time| wall_time > from && until.is_none_or(|until| wall_time < until));
        let moved =
            later.map(|wall_time| zone.to_wall_time(master_zone.to_utc(wall_time + shift).naive_utc()));
        Some(std::iter::once(first_start).chain(moved).collect())
    }

    /// Where each `RANGE=THISANDFUTURE` override of this series begins.
    fn this_and_future_starts(
        &self,
        event: &Component,
        zone: &CalendarTimeZone,
    ) -> Option<Vec<NaiveDateTime>> {
        let ids = self
            .same_series(event)
            .filter_map(|other| other.get("RECURRENCE-ID"))
            .filter(|id| id.is_this_and_future);
        ids.map(|id| self.wall_times(id, zone)?.first().copied()).collect()
    }

    /// An occurrence that was moved or cancelled is an event of its own, with the same UID.
    fn same_series(&self, event: &Component) -> impl Iterator<Item = &Component> {
        let uid = event.text("UID");
        self.calendar.children_named("VEVENT").filter(move |other| other.text("UID") == uid)
    }

    fn wall_times(&self, property: &Property, zone: &CalendarTimeZone) -> Option<Vec<NaiveDateTime>> {
        Some(self.utc_times(property, zone)?.iter().map(|time| zone.to_wall_time(time.naive_utc())).collect())
    }

    fn zone_of(&self, property: &Property) -> Option<CalendarTimeZone> {
        match &property.tzid {
            _ if property.value.ends_with('Z') => Some(CalendarTimeZone::Named(Tz::UTC)),
            Some(name) if property.value.contains('T') => {
                CalendarTimeZone::find(name, self.calendar, self.expand_until())
            }
            _ => Some(self.local_zone.clone()),
        }
    }

    /// A list of times. One with no zone of its own is in the event's.
    fn utc_times(&self, property: &Property, event_zone: &CalendarTimeZone) -> Option<Vec<DateTime<Utc>>> {
        let has_own_zone =
            property.value.contains('T') && (property.tzid.is_some() || property.value.ends_with('Z'));
        let zone = if has_own_zone { &self.zone_of(property)? } else { event_zone };
        property
            .value
            .split(',')
            .map(|time| Some(zone.to_utc(parse_ical_time(time.split('/').next()?)?)))
            .collect()
    }

    /// The wall time up to which recurrences are expanded: past the end of the range in any zone.
    fn expand_until(&self) -> NaiveDateTime {
        (self.time_range.end + TimeDelta::days(2)).naive_utc()
    }
}

/// Parses a duration such as `P1DT2H30M`.
fn parse_ical_duration(text: &str) -> Option<TimeDelta> {
    let parts = text.trim_start_matches('+').strip_prefix('P')?.replace('T', "");
    let seconds = parts.split_inclusive(char::is_alphabetic).map(|part| {
        let (unit, unit_seconds) = [('W', 604_800), ('D', 86_400), ('H', 3600), ('M', 60), ('S', 1)]
            .into_iter()
            .find(|(unit, _)| part.ends_with(*unit))?;
        Some(i64::from(part.trim_end_matches(unit).parse::<u32>().ok()?) * unit_seconds)
    });
    TimeDelta::try_seconds(seconds.sum::<Option<i64>>()?).filter(|length| length.num_days() < 36_600)
}
