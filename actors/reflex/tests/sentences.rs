#![allow(clippy::unwrap_used)]

use std::collections::HashMap;
use std::sync::Arc;

use caesar_reflex::{Call, CallResult, Entity, EntityIndex, Language, Plan};
use serde_json::{Value, json};

struct Sample {
    house: Arc<EntityIndex>,
    states: HashMap<String, &'static str>,
}

fn lines(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl Sample {
    fn new() -> Self {
        let (mut things, mut states) = (Vec::new(), HashMap::new());
        for line in lines(include_str!("house.txt")) {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            let names = |cell: usize| {
                cells[cell]
                    .split(", ")
                    .filter(|name| !name.is_empty())
                    .map(Into::into)
                    .collect::<Vec<String>>()
            };
            let (entity_id, mut aliases) = (cells[0].to_owned(), names(1));
            states.insert(entity_id.clone(), cells.get(5).copied().unwrap_or("off"));
            let (name, device_class) = (aliases.remove(0), names(2).pop());
            things.push(Entity {
                entity_id,
                name,
                aliases,
                device_class,
                area: names(3),
                floor: names(4),
                ..Entity::default()
            });
        }
        Self {
            house: Arc::new(EntityIndex::new(Arc::new(Language::parse(Language::ENGLISH).unwrap()), things)),
            states,
        }
    }

    fn plan(&self, sentence: &str) -> Option<Plan> {
        let attributes = json!({"min_temp": 7, "max_temp": 35});
        self.house.understand(sentence, &|id| Some((*self.states.get(id)?, attributes.as_object()?)))
    }

    fn meaning(&self, sentence: &str) -> String {
        let describe = |Call { tool, input }: &Call| {
            let ids: Vec<_> =
                input["entity_id"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
            let name = input["domain"]
                .as_str()
                .map_or((*tool).into(), |domain| format!("{domain}.{}", input["service"].as_str().unwrap()));
            format!("{name} {} {}", ids.join(","), input["data"])
                .trim_end_matches(" {}")
                .trim_end_matches(" null")
                .to_owned()
        };
        self.plan(sentence)
            .map_or("nothing".into(), |plan| plan.calls.iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// Each sentence, with what it must come to.
fn labelled() -> Vec<(&'static str, &'static str)> {
    let mut label = "";
    let sentences = lines(include_str!("sentences.txt")).filter_map(|line| {
        label = line.strip_prefix("= ").unwrap_or(label);
        (!line.starts_with('=')).then_some((line, label))
    });
    sentences.collect()
}

#[test]
fn each_sentence_comes_to_its_label() {
    let sample = Sample::new();
    let meanings =
        labelled().into_iter().map(|(sentence, label)| (sentence, label, sample.meaning(sentence)));
    let wrong: Vec<_> = meanings.filter(|(_, label, meaning)| label != meaning).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_negation_a_condition_a_time_or_a_question_anywhere_stops_an_action() {
    let sample = Sample::new();
    for (sentence, _) in labelled().into_iter().filter(|(_, label)| *label != "nothing") {
        let words: Vec<_> = sentence.split(' ').collect();
        for (at, doubt) in (0..=words.len())
            .zip(["don't", "not", "if", "tomorrow", "unless", "later", "never"].iter().cycle())
        {
            let spoilt = [&words[..at], &[doubt], &words[at..]].concat().join(" ");
            assert_eq!(sample.meaning(&spoilt), "nothing", "{spoilt}");
        }
        for asking in ["did you", "should I", "is", "why"] {
            let meaning = sample.meaning(&format!("{asking} {sentence}"));
            assert!(meaning == "nothing" || meaning.starts_with("get_states"), "{asking} {sentence}");
        }
    }
}

#[test]
fn no_jumble_of_words_panics_and_no_question_mark_acts_unasked() {
    let (sample, mut random) = (Sample::new(), fastrand::Rng::with_seed(7));
    let mut words: Vec<_> = labelled()
        .into_iter()
        .flat_map(|(sentence, _)| sentence.split(' '))
        .filter(|&word| word != "you")
        .collect();
    words.extend(["İ", "ß’", "'", "٣", "1.2.3", "\u{0}", "1e999", "😀", "-", "."]);
    for _ in 0..3000 {
        let jumble: Vec<_> = (0..random.usize(..7)).map(|_| words[random.usize(..words.len())]).collect();
        let meaning = sample.meaning(&format!("{}?", jumble.join(" ")));
        assert!(meaning == "nothing" || meaning.contains("get_"), "{jumble:?}");
    }
}

#[test]
fn a_reply_says_what_was_seen() {
    let sample = Sample::new();
    let reply = |sentence, outcome| sample.plan(sentence).unwrap().reply(&[outcome]);
    let did = |id, outcome, state| {
        let entity = json!({"entity_id": id, "outcome": outcome, "state": state});
        CallResult::Service(
            serde_json::from_value(json!({"confirmed": false, "entities": [entity]})).unwrap(),
        )
    };
    let saw = |states: &[(&str, &str)]| {
        let states = states.iter().map(|(id, state)| {
            json!({
                "entity_id": id,
                "state": state,
                "attributes": {"unit_of_measurement": "°C"},
            })
        });
        CallResult::States(json!({"states": states.collect::<Value>()}))
    };
    for (reply, expected) in [
        (reply("lock the front door", did("lock.front", "changed", "locked")), "Locked Front Door."),
        (
            reply("lock the front door", did("lock.front", "not_confirmed", "jammed")),
            "I asked, but that was not confirmed: Front Door is jammed.",
        ),
        (reply("open the garage", did("cover.garage", "in_progress", "opening")), "Garage Door is opening."),
        (reply("open the garage", CallResult::Failed("no {why}".into())), "I could not do that: no {why}."),
        (
            reply("is the front door open", saw(&[("binary_sensor.front", "off")])),
            "No, Front Door is closed.",
        ),
        (reply("is the garage open", saw(&[("cover.garage", "unavailable")])), "Garage Door is unavailable."),
        (
            reply("are the doors unlocked", saw(&[("lock.front", "locked"), ("lock.back", "locked")])),
            "None of them is unlocked.",
        ),
        (
            reply("are the doors locked", saw(&[("lock.front", "locked"), ("lock.back", "jammed")])),
            "Back Door Deadbolt is jammed. Front Door is locked.",
        ),
        (reply("how warm is the bedroom", saw(&[("sensor.bedroom", "19.5")])), "Bedroom Sensor is 19.5 °C."),
    ] {
        assert_eq!(reply, expected);
    }
}

#[test]
fn a_long_answer_names_the_exception_first_and_counts_the_rest() {
    let lock =
        |n| Entity { entity_id: format!("lock.door_{n}"), name: format!("Door {n}"), ..Entity::default() };
    let index = Arc::new(EntityIndex::new(
        Arc::new(Language::parse(Language::ENGLISH).unwrap()),
        (0..30).map(lock).collect(),
    ));
    let sample = Sample { house: index, ..Sample::new() };
    for unlocked in 0..30 {
        let state = |n| json!({"entity_id": format!("lock.door_{n}"), "state": if n == unlocked { "unlocked" } else { "locked" }});
        let states = [CallResult::States(json!({"states": (0..30).map(state).collect::<Value>()}))];
        let reply = |question| sample.plan(question).unwrap().reply(&states);
        assert!(reply("are all the doors locked").starts_with(&format!("Door {unlocked} is unlocked.")));
        assert_eq!(
            reply("are the doors unlocked"),
            format!("Door {unlocked} is unlocked. 29 things are locked.")
        );
    }
}
