//! From a sentence to the calls that it asks for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::house::Members;
use crate::language::Intent;
use crate::matcher::Sentence;
use crate::target::Resolver;
use crate::{EntityIndex, States, Thing};

/// As many as `get_states` shows, and as many as the gate takes.
const MAX_ASKED_ABOUT: usize = 60;
const MAX_ACTED_ON: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub tool: &'static str,
    pub input: Value,
}

pub struct Plan {
    pub calls: Vec<Call>,
    pub(crate) house: Arc<EntityIndex>,
    intent: usize,
    things: Members,
    pub(crate) value: Option<Value>,
}

impl EntityIndex {
    /// `None` unless the sentence can mean only one thing.
    pub fn understand(self: &Arc<Self>, text: &str, states: States<'_>) -> Option<Plan> {
        let (sentence, has_question_mark) = (Sentence::new(self, text)?, text.contains('?'));
        let mut meanings = Vec::new();
        for (index, intent) in self.language.intents.iter().enumerate() {
            let resolver = Resolver { house: self, intent, states };
            for reading in sentence.readings(&intent.pattern).ok()? {
                let Some((rank, things)) = resolver.all(reading.targets()) else { continue };
                // "Kitchen lights on?" asks something, and is not an order.
                let may_act =
                    !has_question_mark || reading.is_request || intent.is_question() || intent.lists_items();
                let plan = things
                    .filter(|_| may_act)
                    .and_then(|things| Plan::new(self, index, things, reading.value, states));
                meanings.push((rank, plan));
            }
        }
        let best = meanings.iter().map(|(rank, _)| *rank).min()?;
        let mut plans = meanings.into_iter().filter(|(rank, _)| *rank == best).map(|(_, plan)| plan);
        let first = plans.next()??;
        plans.all(|other| other.is_some_and(|other| other.calls == first.calls)).then_some(first)
    }
}

impl Plan {
    fn new(
        house: &Arc<EntityIndex>,
        intent: usize,
        things: Members,
        value: Option<Value>,
        states: States<'_>,
    ) -> Option<Self> {
        let mut plan = Self { calls: Vec::new(), house: house.clone(), intent, things, value };
        plan.calls = if plan.intent().is_question() { vec![plan.look()?] } else { plan.act(states)? };
        Some(plan)
    }

    pub(crate) fn intent(&self) -> &Intent {
        &self.house.language.intents[self.intent]
    }

    pub(crate) fn things(&self) -> impl Iterator<Item = &Thing> {
        self.things.iter().map(|&index| &self.house.things[index])
    }

    fn look(&self) -> Option<Call> {
        let can_be_read =
            self.things.len() <= MAX_ASKED_ABOUT && !self.things().any(|thing| thing.is_unreadable);
        let ids: Vec<_> = self.things().map(|thing| &thing.entity_id).collect();
        can_be_read.then(|| Call { tool: "get_states", input: json!({"entity_id": ids}) })
    }

    /// One call for each domain.
    fn act(&self, states: States<'_>) -> Option<Vec<Call>> {
        let (intent, mut services) = (self.intent(), BTreeMap::<_, Vec<_>>::new());
        let mut data = intent.data.clone();
        if let Some((field, value)) = intent.field.clone().zip(self.value.as_ref()) {
            data.insert(
                field,
                value.as_f64().map_or_else(|| Some(value.clone()), |number| self.amount(number, states))?,
            );
        }
        for thing in self.things() {
            services.entry((thing.domain(), intent.means_for(thing)?)).or_default().push(&thing.entity_id);
        }
        let calls = services.into_iter().map(|((domain, service), ids)| Call {
            tool: "call_service",
            input: json!({"domain": domain, "service": service, "entity_id": ids, "data": data}),
        });
        (self.things.len() <= MAX_ACTED_ON).then(|| calls.collect())
    }

    /// `None` if it is out of range, and so may mean something else.
    fn amount(&self, number: f64, states: States<'_>) -> Option<Value> {
        let intent = self.intent();
        let own_range = |thing: &Thing| {
            let ((low, high), (_, attributes)) = (intent.limits.as_ref()?, states(&thing.entity_id)?);
            attributes.get(low)?.as_f64().zip(attributes.get(high)?.as_f64())
        };
        let mut ranges = self.things().map(|thing| own_range(thing).or(intent.range).unwrap_or((0.0, 100.0)));
        ranges
            .all(|(low, high)| (low..=high).contains(&number))
            .then(|| tidy(number / intent.divide_by.unwrap_or(1.0)))
    }
}

/// A whole number has no `.0`.
pub(crate) fn tidy(number: f64) -> Value {
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
