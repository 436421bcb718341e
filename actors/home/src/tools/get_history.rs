//! The `get_history` tool.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use async_trait::async_trait;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::{EntityId, to_json};
use chrono::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Home;
use crate::link::protocol::{Command, HistoryPoint};

const MAX_ENTITIES: usize = 10;
const MAX_CHANGES: usize = 50;
const MAX_DAYS: i64 = 31;

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "entity_id": {"type": ["string", "array"], "items": {"type": "string"}},
            "from": {
                "type": "string",
                "description": "Local ISO 8601 date or time. Default: 24 hours before `to`",
            },
            "to": {"type": "string", "description": "Default: now"},
        },
        "required": ["entity_id"],
        "additionalProperties": false,
    });
    ToolSpec::new(
        "get_history",
        Effect::Reads,
        "How the state of some entities changed over a span of time.",
        schema,
    )
}

#[derive(Deserialize)]
struct Input {
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize)]
struct Output {
    from: String,
    to: String,
    entities: Vec<History>,
}

#[derive(Serialize)]
struct History {
    entity_id: EntityId,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    /// The number of all changes. Only the latest are listed.
    count: usize,
    changes: Vec<Change>,
    /// How often each state occurs in the changes that are not listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_states: Option<BTreeMap<String, usize>>,
}

#[derive(Serialize)]
struct Change {
    at: Option<String>,
    state: String,
}

pub(super) struct GetHistory(pub(super) Home);

#[async_trait]
impl Tool for GetHistory {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        if !(1..=MAX_ENTITIES).contains(&input.entity_id.len()) {
            return Err(ToolErrorKind::Invalid.because(format!("name from 1 to {MAX_ENTITIES} entities")));
        }
        let states = self.0.visible_states(&input.entity_id, permit.policy()).await?.states;
        let house_tz = self.0.house_tz();
        let Range { start: from, end: to } =
            house_tz.parse_past_range(input.from.as_deref(), input.to.as_deref(), MAX_DAYS)?;
        let command = Command::History {
            start_time: from,
            end_time: to,
            entity_ids: input.entity_id,
            minimal_response: true,
            no_attributes: true,
            significant_changes_only: true,
            include_start_time_state: true,
        };
        let mut points: HashMap<EntityId, Vec<HistoryPoint>> = self.0.send_command(command).await?;
        let format_local_time = |time| house_tz.format(time);
        let entities = states.iter().map(|entity| {
            let (entity_id, unit) =
                (entity.entity_id.clone(), entity.text_attribute("unit_of_measurement").map(Into::into));
            let mut earlier = points.remove(&entity_id).unwrap_or_default();
            let count = earlier.len();
            let latest = earlier.split_off(count.saturating_sub(MAX_CHANGES)).into_iter();
            let changes = latest.map(|point| Change {
                at: DateTime::from_timestamp(point.last_updated as i64, 0).map(format_local_time),
                state: house_tz.localise(&point.state),
            });
            History {
                entity_id,
                unit,
                count,
                changes: changes.collect(),
                earlier_states: count_states(earlier),
            }
        });
        Ok(to_json(Output {
            from: format_local_time(from),
            to: format_local_time(to),
            entities: entities.collect(),
        }))
    }
}

/// `None` if there are none, or too many different ones to be worth listing.
fn count_states(points: Vec<HistoryPoint>) -> Option<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for point in points {
        *counts.entry(point.state).or_default() += 1;
    }
    if (1..=10).contains(&counts.len()) { Some(counts) } else { None }
}
