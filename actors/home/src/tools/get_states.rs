use async_trait::async_trait;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::mirror::{Mirror, not_found};
use crate::{EntityState, Home};

const MAX_STATES: usize = 60;
/// Up to this many entities come with all their attributes.
const MAX_DETAILED: usize = 3;
const MAX_ATTRIBUTE_BYTES: usize = 400;
/// Worth their tokens even in a long list.
const TELLING: [&str; 9] = [
    "brightness",
    "current_position",
    "current_temperature",
    "device_class",
    "hvac_action",
    "media_title",
    "percentage",
    "temperature",
    "unit_of_measurement",
];

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "area": {"type": "string", "description": "An area's id or name"},
            "domain": {"type": "string", "description": "Such as light or sensor"},
            "entity_id": {"type": ["string", "array"], "items": {"type": "string"}},
            "name": {"type": "string", "description": "Words from the entity's name"},
        },
        "additionalProperties": false,
    });
    ToolSpec::new(
        "get_states",
        Effect::Reads,
        "The current state of the entities that match every filter given.",
        schema,
    )
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    area: String,
    domain: String,
    #[serde(deserialize_with = "super::entity_ids")]
    entity_id: Vec<String>,
    name: String,
}

pub(super) struct GetStates(pub(super) Home);

#[async_trait]
impl Tool for GetStates {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let filter: Filter = permit.parse()?;
        let mirror = self.0.mirror().await?;
        mirror.require_visible(&filter.entity_id, permit.policy())?;
        let (registry, areas) = (mirror.registry(), &mirror.registry().areas);
        let area = Some(filter.area.trim()).filter(|area| !area.is_empty());
        let area = area
            .map(|area| {
                areas.identify(area).ok_or_else(|| not_found("area", &area.to_lowercase(), areas.ids()))
            })
            .transpose()?;
        let (domain, words) = (filter.domain.trim().to_lowercase(), filter.name.to_lowercase());

        let matches = |entity: &EntityState| {
            let names = || format!("{} {}", entity.entity_id, entity.name().to_lowercase());
            (filter.entity_id.is_empty() || filter.entity_id.contains(&entity.entity_id))
                && (domain.is_empty() || entity.domain() == domain)
                && words.split_whitespace().all(|word| names().contains(word))
                && area.is_none_or(|area| registry.place(&entity.entity_id).area.as_deref() == Some(area))
                && mirror.is_visible(entity, permit.policy())
        };
        let found: Vec<_> = mirror.states().filter(|entity| matches(entity)).collect();
        let states =
            found.iter().take(MAX_STATES).map(|entity| compact(&mirror, entity, found.len() <= MAX_DETAILED));
        let mut result = json!({"count": found.len(), "states": states.collect::<Value>()});
        if found.len() > MAX_STATES {
            result["note"] = format!("Only the first {MAX_STATES} are shown. Narrow the filter.").into();
        }
        Ok(result)
    }
}

fn compact(mirror: &Mirror, entity: &EntityState, is_detailed: bool) -> Value {
    let is_shown = |key: &str, value: &Value| match key {
        _ if value.is_null() => false,
        "friendly_name" | "icon" | "supported_features" => false,
        _ => (is_detailed || TELLING.contains(&key)) && value.to_string().len() <= MAX_ATTRIBUTE_BYTES,
    };
    let attributes = entity.attributes.iter().filter(|(key, value)| is_shown(key, value));
    let attributes: Map<_, _> = attributes.map(|(key, value)| (key.clone(), value.clone())).collect();
    let mut state = json!({"entity_id": entity.entity_id, "name": entity.name(), "state": entity.state});
    if let Some(area) = mirror.registry().place(&entity.entity_id).area {
        state["area"] = area.into();
    }
    if is_detailed {
        state["since"] = entity.last_changed.as_str().into();
    }
    if !attributes.is_empty() {
        state["attributes"] = attributes.into();
    }
    state
}
