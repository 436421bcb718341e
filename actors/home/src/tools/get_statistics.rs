//! The `get_statistics` tool.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::{EntityId, to_json};
use chrono::{DateTime, TimeDelta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolEntityKind;
use crate::Home;
use crate::link::protocol::{Command, StatisticsPeriod, StatisticsRow};

const MAX_ENTITIES: usize = 5;
const MAX_DAYS: i64 = 3660;
/// For each entity.
const MAX_PERIODS: i32 = 125;

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "entity_id": {"type": ["string", "array"], "items": {"type": "string"}},
            "from": {"type": "string", "description": "Local ISO 8601"},
            "to": {"type": "string", "description": "Not included. Default: now"},
            "period": {"type": "string", "enum": ["hour", "day", "week", "month"], "description": "The range is widened to whole ones"},
        },
        "required": ["entity_id"],
        "additionalProperties": false,
    });
    let description =
        "A sensor's mean, min and max over a long time, or a meter's change, such as the energy used.";
    ToolSpec::new("get_statistics", Effect::Reads, description, schema)
}

#[derive(Deserialize)]
struct Input {
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
    from: Option<String>,
    to: Option<String>,
    period: Option<StatisticsPeriod>,
}

#[derive(Serialize)]
struct Output<'a> {
    period: StatisticsPeriod,
    entities: Vec<Statistics<'a>>,
}

#[derive(Serialize)]
struct Statistics<'a> {
    entity_id: &'a EntityId,
    unit: Option<&'a str>,
    /// Over all the periods, since models are poor at sums.
    #[serde(flatten)]
    overall: Aggregates,
    periods: Vec<Period>,
}

#[derive(Serialize)]
struct Period {
    start: Option<String>,
    #[serde(flatten)]
    aggregates: Aggregates,
}

#[derive(Serialize)]
struct Aggregates {
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<f64>,
}

impl Aggregates {
    fn of(rows: &[StatisticsRow]) -> Self {
        let round = |number: f64| (number * 1000.0).round() / 1000.0;
        let means: Vec<_> = rows.iter().filter_map(|row| row.mean).collect();
        Self {
            mean: means.iter().copied().reduce(|a, b| a + b).map(|sum| round(sum / means.len() as f64)),
            min: rows.iter().filter_map(|row| row.min).reduce(f64::min).map(round),
            max: rows.iter().filter_map(|row| row.max).reduce(f64::max).map(round),
            change: rows.iter().filter_map(|row| row.change).reduce(|a, b| a + b).map(round),
        }
    }
}

pub(super) struct GetStatistics(pub(super) Home);

#[async_trait]
impl Tool for GetStatistics {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        if !(1..=MAX_ENTITIES).contains(&input.entity_id.len()) {
            return Err(ToolErrorKind::Invalid.because(format!("name from 1 to {MAX_ENTITIES} entities")));
        }
        let (sensors, _) =
            self.0.entities_to_read(ToolEntityKind::Statistics, &input.entity_id, permit.policy()).await?;
        let house_tz = self.0.house_tz();
        let range = house_tz.parse_past_range(input.from.as_deref(), input.to.as_deref(), MAX_DAYS)?;
        let period = choose_period(input.period, range.end - range.start)?;
        let command = Command::Statistics {
            start_time: range.start,
            end_time: range.end,
            statistic_ids: input.entity_id,
            period,
            types: ["mean", "min", "max", "change"],
        };
        let mut rows_by_entity: HashMap<EntityId, Vec<StatisticsRow>> = self.0.send_command(command).await?;
        let entities = sensors.iter().map(|sensor| {
            let mut rows = rows_by_entity.remove(&sensor.entity_id).unwrap_or_default();
            // Home Assistant adds the whole period that begins at the end of the range.
            rows.retain(|row| (row.start as i64) < range.end.timestamp_millis());
            let periods = rows.iter().map(|row| Period {
                start: DateTime::from_timestamp_millis(row.start as i64).map(|start| house_tz.format(start)),
                aggregates: Aggregates::of(std::slice::from_ref(row)),
            });
            Statistics {
                entity_id: &sensor.entity_id,
                unit: sensor.text_attribute("unit_of_measurement"),
                overall: Aggregates::of(&rows),
                periods: periods.collect(),
            }
        });
        Ok(to_json(Output { period, entities: entities.collect() }))
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        self.0.has_visible_entity_of_kind(ToolEntityKind::Statistics, policy).await
    }
}

fn choose_period(
    asked_for: Option<StatisticsPeriod>,
    span: TimeDelta,
) -> Result<StatisticsPeriod, ToolError> {
    let period = asked_for.unwrap_or(match span.num_days() {
        ..2 => StatisticsPeriod::Hour,
        2..63 => StatisticsPeriod::Day,
        _ => StatisticsPeriod::Month,
    });
    let length = match period {
        StatisticsPeriod::Hour => TimeDelta::hours(1),
        StatisticsPeriod::Day => TimeDelta::days(1),
        StatisticsPeriod::Week => TimeDelta::weeks(1),
        StatisticsPeriod::Month => TimeDelta::days(30),
    };
    if span > length * MAX_PERIODS {
        return Err(ToolErrorKind::Invalid
            .because(format!("that is over {MAX_PERIODS} periods; choose a longer period")));
    }
    Ok(period)
}
