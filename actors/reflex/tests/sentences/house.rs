//! A house from a text file, and what a sentence comes to in it.

use std::collections::HashMap;
use std::sync::Arc;

use caesar_reflex::{Entity, EntityIndex, Exchange, Language, Plan, PlannedCall, UtteranceContext};
use serde_json::json;

pub(crate) struct House {
    pub(crate) index: Arc<EntityIndex>,
    states: HashMap<String, &'static str>,
}

pub(crate) fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl House {
    pub(crate) fn sample() -> Self {
        Self::parse(include_str!("house.txt"))
    }

    /// An area's id is its name.
    pub(crate) fn parse(text: &'static str) -> Self {
        let (mut entities, mut states) = (Vec::new(), HashMap::new());
        for line in lines(text) {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            let names = |cell: usize| -> Vec<String> {
                cells[cell].split(", ").filter(|name| !matches!(*name, "" | "-")).map(Into::into).collect()
            };
            let (entity_id, mut aliases, device_class) = (cells[0].to_owned(), names(1), names(2).pop());
            states.insert(entity_id.clone(), cells.get(5).copied().unwrap_or("off"));
            entities.push(Entity {
                is_entrance: entity_id.starts_with("lock.")
                    || matches!(device_class.as_deref(), Some("garage" | "gate")),
                entity_id,
                name: aliases.remove(0),
                aliases,
                device_class,
                area_id: names(3).first().cloned(),
                area_names: names(3),
                floor_names: names(4),
                ..Entity::default()
            });
        }
        Self { states, ..Self::of(entities) }
    }

    pub(crate) fn of(entities: Vec<Entity>) -> Self {
        let language = Arc::new(Language::parse(Language::ENGLISH).unwrap());
        Self { index: Arc::new(EntityIndex::new(language, entities)), states: HashMap::new() }
    }

    pub(crate) fn plan(&self, sentence: &str) -> Option<Plan> {
        self.plan_after(&[], sentence)
    }

    /// A sentence that begins like `Kitchen> ` is said in that room.
    pub(crate) fn plan_after(&self, earlier: &[Exchange], sentence: &str) -> Option<Plan> {
        let (area_id, sentence) =
            sentence.split_once("> ").map_or((None, sentence), |(room, rest)| (Some(room), rest));
        let attributes = json!({"min_temp": 7, "max_temp": 35, "temperature": 20, "volume_level": 0.5, "color_temp_kelvin": 3000});
        let states = |id: &str| Some((*self.states.get(id)?, attributes.as_object()?));
        let now = "2030-01-31T18:05:00+01:00".parse().unwrap();
        self.index.understand(
            sentence,
            &UtteranceContext { states: &states, area_id, now, earlier_exchanges: earlier },
        )
    }

    pub(crate) fn meaning(&self, sentence: &str) -> String {
        describe(self.plan(sentence))
    }
}

/// The calls in the form of `sentences.txt`, or the reply if there is no call.
pub(crate) fn describe(plan: Option<Plan>) -> String {
    match plan {
        None => "nothing".into(),
        Some(plan) if plan.calls.is_empty() => format!("say {}", plan.reply(&[])),
        Some(plan) => plan.calls.iter().map(describe_call).collect::<Vec<_>>().join("; "),
    }
}

fn describe_call(PlannedCall { tool, input }: &PlannedCall) -> String {
    let text = |key: &str| input[key].as_str().unwrap();
    let ids = || {
        input["entity_id"]
            .as_array()
            .unwrap()
            .iter()
            .map(|id| id.as_str().unwrap())
            .collect::<Vec<_>>()
            .join(",")
    };
    match (*tool, input["calls"].as_array()) {
        ("get_states", _) => format!("get_states {}", ids()),
        ("schedule", Some(calls)) => {
            let calls = calls
                .iter()
                .map(|input| describe_call(&PlannedCall { tool: "call_service", input: input.clone() }));
            format!("in {} s: {}", input["in_seconds"], calls.collect::<Vec<_>>().join("; "))
        }
        ("schedule", None) => {
            let given = ["in_seconds", "name", "length_seconds", "is_reminder"]
                .into_iter()
                .filter(|key| !input[key].is_null());
            given
                .fold(text("action").to_owned(), |line, key| format!("{line} {key}={}", input[key]))
                .replace(".0", "")
        }
        _ => format!("{}.{} {} {}", text("domain"), text("service"), ids(), input["data"])
            .trim_end_matches(" {}")
            .to_owned(),
    }
}
