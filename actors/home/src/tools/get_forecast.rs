//! The `get_forecast` tool.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_types::{EntityId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::ToolEntityKind;
use crate::{EntityState, Home};

const MAX_ENTRIES: usize = 36;
/// The fields of an entry that are shown.
const SHOWN_FORECAST_FIELDS: [&str; 8] = [
    "datetime",
    "is_daytime",
    "condition",
    "temperature",
    "templow",
    "precipitation",
    "precipitation_probability",
    "wind_speed",
];
const UNIT_ATTRIBUTES: [&str; 3] = ["temperature_unit", "precipitation_unit", "wind_speed_unit"];

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "entity_id": {"type": "string", "description": "Optional"},
            "type": {"type": "string", "enum": ForecastType::ALL},
        },
        "additionalProperties": false,
    });
    ToolSpec::new("get_forecast", Effect::Reads, "The weather forecast.", schema)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ForecastType {
    Daily,
    TwiceDaily,
    Hourly,
}

impl ForecastType {
    /// In order of preference.
    const ALL: [Self; 3] = [Self::Daily, Self::TwiceDaily, Self::Hourly];

    fn is_supported_by(self, weather: &EntityState) -> bool {
        let feature = match self {
            Self::Daily => 1,
            Self::Hourly => 2,
            Self::TwiceDaily => 4,
        };
        weather.supported_features() & feature != 0
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
    #[serde(rename = "type")]
    forecast_type: Option<ForecastType>,
}

#[derive(Deserialize)]
struct WeatherAnswer {
    forecast: Vec<Map<String, Value>>,
}

#[derive(Serialize)]
struct Output<'a> {
    entity_id: &'a EntityId,
    #[serde(rename = "type")]
    forecast_type: ForecastType,
    #[serde(flatten)]
    units: Map<String, Value>,
    forecast: Vec<Map<String, Value>>,
}

pub(super) struct GetForecast(pub(super) Home);

#[async_trait]
impl Tool for GetForecast {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let input: Input = permit.parse()?;
        let (mut candidates, _) =
            self.0.entities_to_read(ToolEntityKind::Weather, &input.entity_id, permit.policy()).await?;
        candidates.sort_by_key(|weather| !weather.is_available());
        // Another type than the one asked for is better than none, and the result says which it is.
        let mut types = input.forecast_type.into_iter().chain(ForecastType::ALL);
        let (weather, forecast_type) = types
            .find_map(|kind| Some((candidates.iter().find(|weather| kind.is_supported_by(weather))?, kind)))
            .ok_or_else(|| {
                ToolErrorKind::TargetUnavailable
                    .because(format!("{} has no forecast", candidates[0].entity_id))
            })?;
        let data = Map::from_iter([("type".to_owned(), to_json(forecast_type))]);
        let answer: WeatherAnswer = self.0.call_query_service(weather, "get_forecasts", data).await?;

        let house_tz = self.0.house_tz();
        let pick_and_localise = |fields: &Map<String, Value>, keys: &[&str]| {
            let present =
                keys.iter().filter_map(|&key| Some((key, fields.get(key).filter(|value| !value.is_null())?)));
            present.map(|(key, value)| (key.to_owned(), house_tz.localise_json(value))).collect()
        };
        Ok(to_json(Output {
            entity_id: &weather.entity_id,
            forecast_type,
            units: pick_and_localise(&weather.attributes, &UNIT_ATTRIBUTES),
            forecast: answer
                .forecast
                .iter()
                .take(MAX_ENTRIES)
                .map(|entry| pick_and_localise(entry, &SHOWN_FORECAST_FIELDS))
                .collect(),
        }))
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        self.0.has_visible_entity_of_kind(ToolEntityKind::Weather, policy).await
    }
}
