//! One command or question whose targets are known, and the tool calls that carry it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use caesar_types::{CALL_SERVICE, TimerAction, TimerRequest, to_json};
use serde_json::{Map, Value, json};

use crate::entity_index::EntityPositions;
use crate::intent::{Intent, RelativeChange};
use crate::pattern::Quantifier;
use crate::quantity::json_number;
use crate::{Entity, EntityIndex, Language, StateLookup};

/// As many entities as `get_states` shows.
const MAX_QUESTION_ENTITIES: usize = 60;
/// As many entities as the gate takes in one call.
const MAX_COMMAND_ENTITIES: usize = 1000;
/// The services that leave an entrance no more open than it was.
const SECURING_SERVICES: [&str; 3] = ["lock", "close_cover", "stop_cover"];

#[derive(Debug, Clone, PartialEq)]
pub struct PlannedCall {
    pub tool: &'static str,
    pub input: Value,
}

/// What a sentence gave, apart from its targets. Times are in seconds.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct SlotValues {
    /// A number, an item, a state, a timer's name or an area's name.
    pub(crate) value: Option<Value>,
    /// If `value` is an area's name.
    pub(crate) area_id: Option<String>,
    /// A new timer's length, or the time to add to a timer or take from it.
    pub(crate) duration: Option<u32>,
    pub(crate) existing_timer_length: Option<u32>,
    pub(crate) delay: Option<u32>,
    pub(crate) quantifier: Option<Quantifier>,
}

#[derive(Clone)]
pub(crate) struct ResolvedIntent {
    pub(crate) index: Arc<EntityIndex>,
    pub(crate) intent: Arc<Intent>,
    pub(crate) targets: EntityPositions,
    pub(crate) values: SlotValues,
}

impl ResolvedIntent {
    pub(crate) fn language(&self) -> &Language {
        &self.index.language
    }

    pub(crate) fn entities(&self) -> impl Iterator<Item = &Entity> {
        self.targets.iter().map(|&position| &self.index.entities[position])
    }

    /// The entrances that it may open.
    pub(crate) fn entrances_it_may_open(&self) -> impl Iterator<Item = &Entity> {
        let may_open = |entity| {
            self.intent
                .service_or_attribute(entity)
                .is_some_and(|service| !SECURING_SERVICES.contains(&service))
        };
        self.entities()
            .filter(move |entity| entity.is_entrance && self.intent.has_side_effects() && may_open(entity))
    }

    /// `None` if it cannot be carried out as it was said.
    pub(crate) fn calls(&self, states: StateLookup<'_>) -> Option<Vec<PlannedCall>> {
        let intent = &self.intent;
        if let Some(seconds) = self.values.delay {
            // A step or a search would go by how things are now, and not by how they will be.
            if intent.timer_action.is_some()
                || !intent.has_side_effects()
                || intent.relative_change.is_some()
                || intent.searches_media()
            {
                return None;
            }
            let input = json!({"in_seconds": seconds, "calls": self.service_inputs(states)?});
            return Some(vec![PlannedCall { tool: "schedule", input }]);
        }
        Some(if let Some(action) = intent.timer_action {
            vec![PlannedCall { tool: "schedule", input: to_json(self.timer_request(action)?) }]
        } else if intent.is_question() {
            vec![self.get_states_call()?]
        } else {
            self.service_inputs(states)?
                .into_iter()
                .map(|input| PlannedCall { tool: CALL_SERVICE, input })
                .collect()
        })
    }

    fn get_states_call(&self) -> Option<PlannedCall> {
        if self.targets.len() > MAX_QUESTION_ENTITIES
            || self.entities().any(|entity| entity.is_hidden_from_model)
        {
            return None;
        }
        let ids: Vec<_> = self.entities().map(|entity| &entity.entity_id).collect();
        Some(PlannedCall { tool: "get_states", input: json!({"entity_id": ids}) })
    }

    fn timer_request(&self, action: TimerAction) -> Option<TimerRequest> {
        let (timer_wording, name) =
            (self.language().timer_wording.as_ref()?, self.values.value.as_ref().and_then(Value::as_str));
        let message = match (action, self.values.duration) {
            (TimerAction::StartTimer, Some(length)) => Some(self.ring_message(timer_wording, name, length)),
            _ => None,
        };
        Some(TimerRequest {
            action,
            in_seconds: self.values.duration.map(f64::from),
            name: name.map(Into::into),
            length_seconds: self.values.existing_timer_length,
            message,
            is_reminder: self.intent.is_reminder,
        })
    }

    /// Entities that take the same service and data share a call.
    fn service_inputs(&self, states: StateLookup<'_>) -> Option<Vec<Value>> {
        if self.targets.len() > MAX_COMMAND_ENTITIES {
            return None;
        }
        let mut calls = BTreeMap::<_, (_, Vec<_>)>::new();
        for entity in self.entities() {
            let data = Value::Object(self.data_for(entity, states)?);
            let key = (entity.domain(), self.intent.service_or_attribute(entity)?, data.to_string());
            calls.entry(key).or_insert((data, Vec::new())).1.push(&entity.entity_id);
        }
        let inputs = calls.into_iter().map(|((domain, service, _), (data, ids))| {
            json!({"domain": domain, "service": service, "entity_id": ids, "data": data})
        });
        Some(inputs.collect())
    }

    fn data_for(&self, entity: &Entity, states: StateLookup<'_>) -> Option<Map<String, Value>> {
        let (intent, mut data) = (&self.intent, self.intent.service_data.clone());
        let Some(field) = &intent.value_field else { return Some(data) };
        let attribute = |name: &str| {
            let (_, attributes) = states(&entity.entity_id)?;
            attributes.get(name)?.as_f64()
        };
        let entity_range =
            intent.range_attributes.as_ref().and_then(|(low, high)| attribute(low).zip(attribute(high)));
        let (low, high) = entity_range.or(intent.value_range).unwrap_or((0.0, 100.0));
        let (scale, number) =
            (intent.divide_by.unwrap_or(1.0), self.values.value.as_ref().and_then(Value::as_f64));
        let value = match (intent.relative_change, number, &self.values) {
            (Some(RelativeChange { delta, default_start }), ..) => {
                let start = attribute(field).map(|present| present * scale).or(default_start)?;
                let stepped = start + number.unwrap_or(delta.abs()).copysign(delta);
                json_number((stepped.max(low).min(high) * 10.0).round() / (10.0 * scale))
            }
            (None, Some(number), _) if (low..=high).contains(&number) => json_number(number / scale),
            // A number that is out of range may mean something else.
            (None, Some(_), _) => return None,
            (.., SlotValues { area_id: Some(area_id), .. }) => json!([area_id]),
            (.., SlotValues { value: Some(value), .. }) => value.clone(),
            _ => return Some(data),
        };
        data.insert(field.clone(), value);
        Some(data)
    }
}
