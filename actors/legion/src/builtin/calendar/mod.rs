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
use caesar_gate::{Effect, Failure, Permit, Tool, ToolError, ToolSpec, parse_time};
use chrono::{DateTime, Local, NaiveDate, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::caldav::CalDav;
use self::zone::Zone;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<NonZeroUsize>,
    /// The titles of events that could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<String>,
}

struct Calendar(settings::Calendar);

#[async_trait]
impl Tool for Calendar {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        let (span, server) = (self.span(&input)?, CalDav(&self.0));
        let home = self.0.timezone.map_or(Zone::System, Zone::Named);
        let (mut events, mut unreadable) = (Vec::new(), Vec::new());
        for calendar in server.calendars().await? {
            for text in server.objects(&calendar.url, &span).await? {
                for found in events::within(&ics::parse(&text), &span, &home, &calendar.name) {
                    match found {
                        Ok(occurrences) => events.extend(occurrences),
                        Err(title) => unreadable.push(title),
                    }
                }
            }
        }
        events.sort_by(|a, b| (a.begins, &a.title).cmp(&(b.begins, &b.title)));
        let limit = input
            .limit
            .map_or(self.0.default_event_limit, |limit| limit as usize)
            .min(self.0.max_event_limit);
        let more = NonZeroUsize::new(events.len().saturating_sub(limit));
        events.truncate(limit);
        Ok(caesar_types::to_json(Output {
            from: home.show(span.start),
            to: home.show(span.end),
            events,
            more,
            unreadable,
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

type Span = std::ops::Range<DateTime<Utc>>;

impl Calendar {
    fn span(&self, input: &Input) -> Result<Span, ToolError> {
        let time = |text: &str| {
            self.0.timezone.map_or_else(|| parse_time(text, Local), |zone| parse_time(text, zone))
        };
        let from = input.from.as_deref().map_or(Ok(Utc::now()), time)?;
        let to = match input
            .to
            .as_deref()
            .map(|text| (text, text.trim().parse::<NaiveDate>().ok().and_then(|day| day.succ_opt())))
        {
            Some((_, Some(day_after))) => time(&day_after.to_string())?,
            Some((text, None)) => time(text)?,
            None => from + TimeDelta::days(self.0.default_range_days.into()),
        };
        if from >= to || (to - from).num_days() > self.0.max_range_days.into() {
            return Err(Failure::Invalid
                .because(format!("`from` must be before `to`, by at most {} days", self.0.max_range_days)));
        }
        Ok(from..to)
    }
}
