//! Reads calendars over CalDAV.

mod caldav;
mod events;
mod ics;
mod recurrence;
#[cfg(test)]
mod tests;
mod zone;

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::settings;
use caesar_gate::{Effect, HouseTimeZone, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::caldav::CalDav;
use self::zone::CalendarTimeZone;
use super::Builtin;

pub(super) const BUILTIN: Builtin = Builtin {
    id: "calendar_read",
    spec,
    build: |settings| {
        Ok(Arc::new(Calendar(
            settings.tools.calendar.clone().ok_or("set CAESAR_TOOLS__CALENDAR__CALDAV_URL")?,
        )))
    },
};

fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "from": {"type": "string", "description": "Local ISO 8601 date or time. Default: now"},
            "to": {"type": "string", "description": "A date counts whole. Default: some days after `from`"},
            "limit": {"type": "integer", "minimum": 1},
        },
        "additionalProperties": false,
    });
    ToolSpec::new(
        "calendar_read",
        Effect::Reads,
        "The household's calendar events in a span of time.",
        schema,
    )
}

#[derive(Deserialize)]
struct Input {
    from: Option<String>,
    to: Option<String>,
    limit: Option<f64>,
}

#[derive(Serialize)]
struct Output {
    from: String,
    to: String,
    events: Vec<events::Event>,
    /// How many events are past the limit.
    #[serde(rename = "more", skip_serializing_if = "Option::is_none")]
    omitted_event_count: Option<NonZeroUsize>,
    /// The titles of events that could not be read.
    #[serde(rename = "unreadable", skip_serializing_if = "Vec::is_empty")]
    unreadable_titles: Vec<String>,
}

struct Calendar(settings::Calendar);

#[async_trait]
impl Tool for Calendar {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        let (time_range, server) = (self.time_range(&input)?, CalDav(&self.0));
        let local_zone = self.0.timezone.map_or(CalendarTimeZone::System, CalendarTimeZone::Named);
        let (mut events, mut unreadable_titles) = (Vec::new(), Vec::new());
        for calendar in server.calendars().await? {
            for text in server.fetch_ics(&calendar.url, &time_range).await? {
                let Some(vcalendar) = ics::parse(&text) else {
                    unreadable_titles.push(format!("an item of {}", calendar.name));
                    continue;
                };
                for found in events::occurrences_in(&vcalendar, &time_range, &local_zone, &calendar.name) {
                    match found {
                        Ok(occurrences) => events.extend(occurrences),
                        Err(title) => unreadable_titles.push(title),
                    }
                }
            }
        }
        events.sort_by(|a, b| (a.start_utc, &a.title).cmp(&(b.start_utc, &b.title)));
        let limit = input
            .limit
            .map_or(self.0.default_event_limit, |limit| limit as usize)
            .min(self.0.max_event_limit);
        let omitted_event_count = NonZeroUsize::new(events.len().saturating_sub(limit));
        events.truncate(limit);
        Ok(caesar_types::to_json(Output {
            from: local_zone.format(time_range.start),
            to: local_zone.format(time_range.end),
            events,
            omitted_event_count,
            unreadable_titles,
        }))
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        let calendars = CalDav(&self.0).calendars().await;
        Some(
            calendars
                .map(|found| found.into_iter().map(|calendar| calendar.name).collect::<Vec<_>>().join(", ")),
        )
    }
}

type TimeRange = std::ops::Range<DateTime<Utc>>;

impl Calendar {
    fn time_range(&self, input: &Input) -> Result<TimeRange, ToolError> {
        let time = |text: &str| HouseTimeZone(self.0.timezone).parse(text);
        let from = input.from.as_deref().map_or(Ok(Utc::now()), time)?;
        let to = match input.to.as_deref() {
            // A date includes the whole of that day.
            Some(text) => match text.trim().parse::<NaiveDate>().ok().and_then(|day| day.succ_opt()) {
                Some(day_after) => time(&day_after.to_string())?,
                None => time(text)?,
            },
            None => from + TimeDelta::days(self.0.default_range_days.into()),
        };
        if from >= to || (to - from).num_days() > self.0.max_range_days.into() {
            return Err(ToolErrorKind::Invalid
                .because(format!("`from` must be before `to`, by at most {} days", self.0.max_range_days)));
        }
        Ok(from..to)
    }
}
