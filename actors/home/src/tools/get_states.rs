//! The `get_states` tool.

use std::collections::HashMap;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, HouseTimeZone, Permit, Tool, ToolError, ToolSpec};
use caesar_types::{EntityId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::hidden_entities::HiddenMatches;
use crate::mirror::{Registry, Snapshot, not_found, run_blocking};
use crate::service::add_brightness_pct;
use crate::{EntityState, Home};

const MAX_STATES: usize = 60;
/// A longer list may be truncated, here or to fit a model's window, so it is sorted by unusual state.
const SORT_UNUSUAL_FIRST_ABOVE: usize = 20;
/// Up to this many entities come with all their attributes.
const MAX_ENTITIES_WITH_ALL_ATTRIBUTES: usize = 3;
const MAX_ATTRIBUTE_BYTES: usize = 400;
/// The attributes that are shown even in a long list.
const ALWAYS_SHOWN_ATTRIBUTES: [&str; 11] = [
    "brightness",
    "current_position",
    "current_temperature",
    "device_class",
    "hvac_action",
    "media_title",
    "percentage",
    "temperature",
    "temperature_unit",
    "unit_of_measurement",
    "volume_level",
];

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "area": {"type": "string", "description": "An area's id or name"},
            "domain": {"type": "string", "description": "Such as light or sensor"},
            "entity_id": {"type": ["string", "array"], "items": {"type": "string"}},
            "name": {"type": "string", "description": "Words from a name or an alias"},
            "device_class": {"type": "string", "description": "Such as battery or door"},
            "state": {"type": "string"},
            "below": {"type": "number"},
            "above": {"type": "number"},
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
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
    name: String,
    device_class: String,
    state: String,
    below: Option<f64>,
    above: Option<f64>,
}

impl Filter {
    fn matches_state(&self, entity: &EntityState) -> bool {
        let (state, number) = (self.state.trim(), || entity.state.parse::<f64>().ok());
        // Some devices say only whether their battery is low, with a binary sensor that is then on.
        let is_low_battery = entity.device_class() == Some("battery") && entity.state == "on";
        (state.is_empty() || entity.state.eq_ignore_ascii_case(state))
            && self.below.is_none_or(|limit| is_low_battery || number().is_some_and(|number| number < limit))
            && self.above.is_none_or(|limit| number().is_some_and(|number| number > limit))
    }
}

#[derive(Serialize)]
struct Output {
    /// How many visible entities match, listed or not.
    count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(flatten)]
    hidden: Option<HiddenMatches>,
    states: Vec<ShownState>,
}

#[derive(Serialize)]
struct ShownState {
    entity_id: EntityId,
    name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    aliases: Vec<String>,
    state: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    area: Option<String>,
    /// The entity's `last_changed`. Given only when few entities match.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    attributes: Map<String, Value>,
}

pub(super) struct GetStates(pub(super) Home);

#[async_trait]
impl Tool for GetStates {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (mut filter, policy) = (permit.parse::<Filter>()?, permit.policy().clone());
        if filter.entity_id.is_empty() {
            let snapshot = self.0.live_mirror().await?.snapshot();
            return run_blocking(move || matching_states(&snapshot, &filter, &policy)).await;
        }
        filter.entity_id.sort();
        filter.entity_id.dedup();
        matching_states(&self.0.visible_states(&filter.entity_id, &policy).await?, &filter, &policy)
    }
}

fn matching_states(snapshot: &Snapshot, filter: &Filter, policy: &Policy) -> Result<Value, ToolError> {
    let (registry, areas) = (&snapshot.registry, &snapshot.registry.areas);
    let area = match filter.area.trim() {
        "" => None,
        name => Some(
            areas.id_for_name(name).ok_or_else(|| not_found("area", &name.to_lowercase(), areas.ids()))?,
        ),
    };
    let (domain, words) = (filter.domain.trim().to_lowercase(), filter.name.to_lowercase());
    let device_class = filter.device_class.trim().to_lowercase();
    let matches = |entity: &&EntityState| {
        let aliases = registry.aliases_of(&entity.entity_id);
        let names = || format!("{} {} {}", entity.entity_id, entity.name(), aliases.join(" ")).to_lowercase();
        (domain.is_empty() || entity.domain() == domain)
            && (device_class.is_empty() || entity.device_class() == Some(&device_class))
            && words.split_whitespace().all(|word| names().contains(word))
            && area
                .is_none_or(|area| registry.entity_location(&entity.entity_id).area.as_deref() == Some(area))
    };
    // The hidden ones are counted whatever their state, or the count would reveal it.
    let (mut found, hidden): (Vec<_>, Vec<_>) = snapshot
        .states
        .iter()
        .map(AsRef::as_ref)
        .filter(matches)
        .partition(|entity| registry.is_visible(entity, policy));
    found.retain(|entity| filter.matches_state(entity));
    let (count, mut note) = (found.len(), None);
    if count > SORT_UNUSUAL_FIRST_ABOVE {
        sort_unusual_first(&mut found);
    }
    if count > MAX_STATES {
        note =
            Some(format!("Only {MAX_STATES} are shown, those in an unusual state first. Narrow the filter."));
    }
    let states = found
        .iter()
        .take(MAX_STATES)
        .map(|entity| shown_state(registry, entity, count <= MAX_ENTITIES_WITH_ALL_ATTRIBUTES));
    Ok(to_json(Output { count, note, hidden: HiddenMatches::new(hidden.len()), states: states.collect() }))
}

/// Sorts by the share of its domain that is in the same state, so that a cut list keeps the one open door.
fn sort_unusual_first(entities: &mut [&EntityState]) {
    // Readings nearly all differ, so they count as one state.
    fn state_group(entity: &EntityState) -> (&str, &str) {
        (
            entity.domain(),
            if entity.state.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
                ""
            } else {
                &entity.state
            },
        )
    }
    let (mut count_by_domain, mut count_by_group) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    for &entity in entities.iter() {
        *count_by_domain.entry(entity.domain()).or_default() += 1;
        *count_by_group.entry(state_group(entity)).or_default() += 1;
    }
    entities.sort_by_cached_key(|&entity| {
        1000 * count_by_group[&state_group(entity)] / count_by_domain[entity.domain()]
    });
}

fn shown_state(registry: &Registry, entity: &EntityState, is_detailed: bool) -> ShownState {
    let is_shown = |key: &str, value: &Value| match key {
        _ if value.is_null() => false,
        "friendly_name" | "icon" | "supported_features" => false,
        _ => {
            (is_detailed || ALWAYS_SHOWN_ATTRIBUTES.contains(&key))
                && value.to_string().len() <= MAX_ATTRIBUTE_BYTES
        }
    };
    let house_tz = HouseTimeZone(registry.time_zone);
    let shown = entity.attributes.iter().filter(|(key, value)| is_shown(key, value));
    let mut attributes: Map<_, _> =
        shown.map(|(key, value)| (key.clone(), house_tz.localise_json(value))).collect();
    add_brightness_pct(&mut attributes);
    if let ("climate" | "water_heater", Some(unit)) = (entity.domain(), &registry.temperature_unit) {
        attributes.insert("temperature_unit".into(), unit.as_str().into());
    }
    ShownState {
        entity_id: entity.entity_id.clone(),
        name: entity.name().to_owned(),
        aliases: registry.aliases_of(&entity.entity_id).to_vec(),
        state: house_tz.localise(&entity.state),
        area: registry.entity_location(&entity.entity_id).area,
        since: if is_detailed { Some(house_tz.localise(&entity.last_changed)) } else { None },
        attributes,
    }
}
