use async_trait::async_trait;
use caesar_gate::{Effect, Failure, Permit, Tool, ToolError, ToolSpec};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Home;

const MAX_ENTITIES: usize = 10;
const MAX_CHANGES: usize = 50;
const MAX_RANGE: TimeDelta = TimeDelta::days(31);

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "entity_id": {"type": ["string", "array"], "items": {"type": "string"}},
            "from": {"type": "string", "description": "Local ISO 8601 date or time. Default: 24 hours before `to`"},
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
struct Question {
    #[serde(deserialize_with = "super::entity_ids")]
    entity_id: Vec<String>,
    from: Option<String>,
    to: Option<String>,
}

pub(super) struct GetHistory(pub(super) Home);

#[async_trait]
impl Tool for GetHistory {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let question: Question = permit.parse()?;
        if !(1..=MAX_ENTITIES).contains(&question.entity_id.len()) {
            return Err(Failure::Invalid.because(format!("name from 1 to {MAX_ENTITIES} entities")));
        }
        self.0.mirror().await?.require_visible(&question.entity_id, permit.policy())?;
        let zone = self.0.time_zone().unwrap_or(Tz::UTC);
        let time = |text: &Option<String>| {
            text.as_deref().map(|text| caesar_gate::parse_time(text, zone)).transpose()
        };
        let to = time(&question.to)?.unwrap_or_else(Utc::now);
        let from = time(&question.from)?.unwrap_or(to - TimeDelta::days(1));
        if from >= to || to - from > MAX_RANGE {
            return Err(Failure::Invalid.because("`from` must be before `to`, by at most 31 days"));
        }

        let command = json!({
            "type": "history/history_during_period", "start_time": from, "end_time": to,
            "entity_ids": question.entity_id, "minimal_response": true, "no_attributes": true,
        });
        let history = self.0.ask(command).await?;
        let local =
            |time: DateTime<Utc>| time.with_timezone(&zone).to_rfc3339_opts(SecondsFormat::Secs, true);
        let entities = question.entity_id.iter().map(|id| {
            let all = history[id].as_array().map_or(&[][..], Vec::as_slice);
            let latest = all.iter().skip(all.len().saturating_sub(MAX_CHANGES)).map(|change| {
                let at =
                    change["lu"].as_f64().and_then(|seconds| DateTime::from_timestamp(seconds as i64, 0));
                json!({"at": at.map(local), "state": change["s"]})
            });
            json!({"entity_id": id, "count": all.len(), "changes": latest.collect::<Value>()})
        });
        Ok(json!({"from": local(from), "to": local(to), "entities": entities.collect::<Value>()}))
    }
}
