//! The `get_events` tool, for Home Assistant's calendars.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use caesar_types::{EntityId, to_json};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ToolEntityKind;
use crate::Home;
use crate::hidden_entities::HiddenMatches;

const MAX_CALENDARS: usize = 20;
const MAX_EVENTS: usize = 50;
const MAX_DAYS: i64 = 366;
const MAX_DESCRIPTION_CHARS: usize = 200;

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "from": {"type": "string", "description": "Local ISO 8601. Default: now"},
            "to": {"type": "string", "description": "Not included. Default: a week later"},
            "entity_id": {"type": "string", "description": "Default: every calendar"},
        },
        "additionalProperties": false,
    });
    ToolSpec::new("get_events", Effect::Reads, "What is on the calendars.", schema)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Deserialize)]
struct CalendarAnswer {
    events: Vec<Event>,
}

#[derive(Serialize, Deserialize)]
struct Event {
    #[serde(default)]
    summary: String,
    /// A time, or a date for an all-day event.
    start: String,
    end: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_deserializing)]
    calendar: String,
}

#[derive(Serialize)]
struct Output {
    /// The number of all events. Only the earliest are listed.
    count: usize,
    #[serde(flatten)]
    hidden: Option<HiddenMatches>,
    /// Why some calendars were not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
    events: Vec<Event>,
}

pub(super) struct GetEvents(pub(super) Home);

#[async_trait]
impl Tool for GetEvents {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        let (mut calendars, hidden) =
            self.0.entities_to_read(ToolEntityKind::Calendar, &input.entity_id, permit.policy()).await?;
        let house_tz = self.0.house_tz();
        let range = house_tz.parse_future_range(input.from.as_deref(), input.to.as_deref(), MAX_DAYS)?;
        let data = [("start_date_time", range.start), ("end_date_time", range.end)];
        let data: Map<_, _> =
            data.into_iter().map(|(key, time)| (key.to_owned(), house_tz.format(time).into())).collect();

        let (mut events, mut errors) = (Vec::new(), Vec::new());
        if calendars.len() > MAX_CALENDARS {
            errors.push(format!("only {MAX_CALENDARS} of {} calendars were read; name one", calendars.len()));
            calendars.truncate(MAX_CALENDARS);
        }
        let queries = calendars.iter().map(|calendar| {
            self.0.call_query_service::<CalendarAnswer>(calendar, "get_events", data.clone())
        });
        for (calendar, answer) in calendars.iter().zip(join_all(queries).await) {
            match answer {
                Ok(answer) => events.extend(answer.events.into_iter().map(|event| Event {
                    start: house_tz.localise(&event.start),
                    end: house_tz.localise(&event.end),
                    description:
                        event.description.map(|text| text.chars().take(MAX_DESCRIPTION_CHARS).collect()),
                    calendar: calendar.name().to_owned(),
                    ..event
                })),
                Err(error) if calendars.len() == 1 => return Err(error),
                Err(error) => errors.push(error.message),
            }
        }
        events.sort_by(|a, b| a.start.cmp(&b.start));
        let count = events.len();
        events.truncate(MAX_EVENTS);
        Ok(to_json(Output { count, hidden: HiddenMatches::new(hidden), errors, events }))
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        self.0.has_visible_entity_of_kind(ToolEntityKind::Calendar, policy).await
    }
}
