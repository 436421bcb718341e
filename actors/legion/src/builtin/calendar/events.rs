//! The occurrences of a calendar's events. Servers need not expand recurrences, and Radicale does not.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Serialize;

use super::Span;
use super::ics::{Component, Property};
use super::recurrence::{expand, wall_time};
use super::zone::Zone;

#[derive(Debug, Serialize)]
pub(super) struct Event {
    #[serde(skip)]
    pub(super) begins: DateTime<Utc>,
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
pub(super) fn within(
    calendar: &Component,
    span: &Span,
    home: &Zone,
    name: &str,
) -> Vec<Result<Vec<Event>, String>> {
    let reader = Reader { calendar, span, home, name };
    let events =
        calendar.named("VEVENT").filter(|event| event.text("STATUS").as_deref() != Some("CANCELLED"));
    events
        .map(|event| reader.occurrences(event).ok_or_else(|| event.text("SUMMARY").unwrap_or_default()))
        .collect()
}

struct Reader<'a> {
    calendar: &'a Component,
    span: &'a Span,
    home: &'a Zone,
    name: &'a str,
}

impl Reader<'_> {
    fn occurrences(&self, event: &Component) -> Option<Vec<Event>> {
        // "This and all later ones" is rare, and being named as unreadable beats showing the old times.
        if event.get("RECURRENCE-ID").is_some_and(|id| id.has_range) {
            return None;
        }
        let start = event.get("DTSTART")?;
        let (all_day, zone, first) =
            (!start.value.contains('T'), self.zone_of(start)?, wall_time(&start.value)?);
        let length = match (event.get("DTEND"), event.get("DURATION")) {
            (Some(end), _) if all_day => wall_time(&end.value)? - first,
            (Some(end), _) => *self.instants(end, &zone)?.first()? - zone.instant(first),
            (None, Some(duration)) => duration_of(&duration.value)?,
            (None, None) => TimeDelta::zero(),
        };
        let length = length.max(TimeDelta::days(all_day.into()));

        let mut walls = vec![first];
        if event.get("RECURRENCE-ID").is_none() {
            for rule in event.all("RRULE") {
                walls.extend(expand(&rule.value, first, self.horizon(), |utc| {
                    if all_day { utc } else { zone.wall(utc) }
                })?);
            }
            for extra in event.all("RDATE") {
                walls.extend(self.instants(extra, &zone)?.iter().map(|time| zone.wall(time.naive_utc())));
            }
            // An occurrence that was moved or cancelled is an event of its own, with the same UID.
            let exceptions =
                self.calendar.named("VEVENT").filter(|other| other.text("UID") == event.text("UID"));
            for gone in event.all("EXDATE").chain(exceptions.filter_map(|other| other.get("RECURRENCE-ID"))) {
                let is_day = !gone.value.contains('T');
                for gone in self.instants(gone, &zone)?.iter().map(|time| zone.wall(time.naive_utc())) {
                    walls.retain(|&wall| wall != gone && !(is_day && wall.date() == gone.date()));
                }
            }
            walls.sort();
            walls.dedup();
        }

        let occurrence = |wall: NaiveDateTime| {
            let begins = zone.instant(wall);
            let ends = if all_day { zone.instant(wall + length) } else { begins + length };
            let overlaps =
                self.span.contains(&begins) || (begins < self.span.start && ends > self.span.start);
            let show = |time, wall: NaiveDateTime| {
                if all_day { wall.date().to_string() } else { self.home.show(time) }
            };
            overlaps.then(|| Event {
                begins,
                title: event.text("SUMMARY").unwrap_or_default(),
                start: show(begins, wall),
                end: show(ends, wall + length),
                all_day,
                location: event.text("LOCATION"),
                description: event.text("DESCRIPTION").map(|text| caesar_net::excerpt(&text)),
                calendar: self.name.to_owned(),
            })
        };
        Some(walls.into_iter().filter_map(occurrence).collect())
    }

    fn zone_of(&self, property: &Property) -> Option<Zone> {
        match &property.zone {
            _ if property.value.ends_with('Z') => Some(Zone::Named(Tz::UTC)),
            Some(name) if property.value.contains('T') => Zone::find(name, self.calendar, self.horizon()),
            _ => Some(self.home.clone()),
        }
    }

    /// A list of times. One with no zone of its own is in the event's.
    fn instants(&self, property: &Property, event_zone: &Zone) -> Option<Vec<DateTime<Utc>>> {
        let has_own =
            property.value.contains('T') && (property.zone.is_some() || property.value.ends_with('Z'));
        let zone = if has_own { &self.zone_of(property)? } else { event_zone };
        property
            .value
            .split(',')
            .map(|time| Some(zone.instant(wall_time(time.split('/').next()?)?)))
            .collect()
    }

    fn horizon(&self) -> NaiveDateTime {
        (self.span.end + TimeDelta::days(2)).naive_utc()
    }
}

/// `P1DT2H30M`
fn duration_of(text: &str) -> Option<TimeDelta> {
    let parts = text.trim_start_matches('+').strip_prefix('P')?.replace('T', "");
    let seconds = parts.split_inclusive(char::is_alphabetic).map(|part| {
        let (unit, size) = [('W', 604_800), ('D', 86_400), ('H', 3600), ('M', 60), ('S', 1)]
            .into_iter()
            .find(|(unit, _)| part.ends_with(*unit))?;
        Some(i64::from(part.trim_end_matches(unit).parse::<u32>().ok()?) * size)
    });
    TimeDelta::try_seconds(seconds.sum::<Option<i64>>()?).filter(|length| length.num_days() < 36_600)
}
