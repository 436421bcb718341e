//! From a sentence to the calls that it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::index::EntityPositions;
use crate::language::Intent;
use crate::matcher::Sentence;
use crate::target::Resolver;
use crate::{Entity, EntityIndex, States};

/// As many entities as `get_states` shows.
const MAX_ASKED_ABOUT: usize = 60;
/// As many entities as the gate takes in one call.
const MAX_ACTED_ON: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub tool: &'static str,
    pub input: Value,
}

pub struct Plan {
    pub calls: Vec<Call>,
    pub(crate) entity_index: Arc<EntityIndex>,
    intent_index: usize,
    target_positions: EntityPositions,
    /// The number, item or state that the sentence gave.
    pub(crate) value: Option<Value>,
}

impl EntityIndex {
    /// `None` unless the sentence can mean only one thing.
    pub fn understand(self: &Arc<Self>, text: &str, states: States<'_>) -> Option<Plan> {
        let (sentence, has_question_mark) = (Sentence::new(self, text)?, text.contains('?'));
        let mut meanings = Vec::new();
        for (index, intent) in self.language.intents.iter().enumerate() {
            let resolver = Resolver { entity_index: self, intent, states };
            for reading in sentence.readings(&intent.pattern).ok()? {
                let Some((rank, target_positions)) = resolver.resolve_all(reading.targets()) else {
                    continue;
                };
                // "Kitchen lights on?" is a question, not a command.
                let may_act =
                    !has_question_mark || reading.is_request || intent.is_question() || intent.lists_items();
                let plan = match target_positions {
                    Some(target_positions) if may_act => {
                        Plan::new(self, index, target_positions, reading.value, states)
                    }
                    _ => None,
                };
                meanings.push((rank, plan));
            }
        }
        let best = meanings.iter().map(|(rank, _)| *rank).min()?;
        let mut plans = meanings.into_iter().filter(|(rank, _)| *rank == best).map(|(_, plan)| plan);
        let first = plans.next()??;
        let all_agree = plans.all(|other| other.is_some_and(|other| other.calls == first.calls));
        if all_agree { Some(first) } else { None }
    }
}

impl Plan {
    fn new(
        entity_index: &Arc<EntityIndex>,
        intent_index: usize,
        target_positions: EntityPositions,
        value: Option<Value>,
        states: States<'_>,
    ) -> Option<Self> {
        let mut plan = Self {
            calls: Vec::new(),
            entity_index: entity_index.clone(),
            intent_index,
            target_positions,
            value,
        };
        plan.calls =
            if plan.intent().is_question() { vec![plan.read_call()?] } else { plan.service_calls(states)? };
        Some(plan)
    }

    pub(crate) fn intent(&self) -> &Intent {
        &self.entity_index.language.intents[self.intent_index]
    }

    pub(crate) fn target_entities(&self) -> impl Iterator<Item = &Entity> {
        self.target_positions.iter().map(|&index| &self.entity_index.entities[index])
    }

    fn read_call(&self) -> Option<Call> {
        if self.target_positions.len() > MAX_ASKED_ABOUT
            || self.target_entities().any(|entity| entity.is_unreadable)
        {
            return None;
        }
        let ids: Vec<_> = self.target_entities().map(|entity| &entity.entity_id).collect();
        Some(Call { tool: "get_states", input: json!({"entity_id": ids}) })
    }

    /// One call for each domain.
    fn service_calls(&self, states: States<'_>) -> Option<Vec<Call>> {
        let (intent, mut services) = (self.intent(), BTreeMap::<_, Vec<_>>::new());
        let mut data = intent.data.clone();
        if let Some((field, value)) = intent.field.clone().zip(self.value.as_ref()) {
            let value = match value.as_f64() {
                Some(number) => self.scaled_amount(number, states)?,
                None => value.clone(),
            };
            data.insert(field, value);
        }
        for entity in self.target_entities() {
            services
                .entry((entity.domain(), intent.service_or_attribute(entity)?))
                .or_default()
                .push(&entity.entity_id);
        }
        let calls = services.into_iter().map(|((domain, service), ids)| Call {
            tool: "call_service",
            input: json!({"domain": domain, "service": service, "entity_id": ids, "data": data}),
        });
        if self.target_positions.len() <= MAX_ACTED_ON { Some(calls.collect()) } else { None }
    }

    /// `None` if it is out of range, and so may mean something else.
    fn scaled_amount(&self, number: f64, states: States<'_>) -> Option<Value> {
        let intent = self.intent();
        let own_range = |entity: &Entity| {
            let ((low, high), (_, attributes)) = (intent.limits.as_ref()?, states(&entity.entity_id)?);
            attributes.get(low)?.as_f64().zip(attributes.get(high)?.as_f64())
        };
        let mut ranges =
            self.target_entities().map(|entity| own_range(entity).or(intent.range).unwrap_or((0.0, 100.0)));
        if !ranges.all(|(low, high)| (low..=high).contains(&number)) {
            return None;
        }
        Some(json_number(number / intent.divide_by.unwrap_or(1.0)))
    }
}

/// A whole number has no `.0`.
pub(crate) fn json_number(number: f64) -> Value {
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
