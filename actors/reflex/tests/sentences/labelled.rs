//! The sentences of `sentences.txt`, and the replies to some of them.

use caesar_reflex::{Entity, PlannedCallResult};
use serde_json::{Value, json};

use crate::house::{House, lines};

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
    let sample = House::sample();
    let meanings =
        labelled().into_iter().map(|(sentence, label)| (sentence, label, sample.meaning(sentence)));
    let wrong: Vec<_> = meanings.filter(|(_, label, meaning)| label != meaning).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_negation_a_condition_a_time_or_a_question_anywhere_stops_an_action() {
    let sample = House::sample();
    for (sentence, _) in
        labelled().into_iter().filter(|(_, label)| *label != "nothing" && !label.starts_with("say"))
    {
        let (room, sentence) = sentence.split_at(sentence.find("> ").map_or(0, |at| at + 2));
        let words: Vec<_> = sentence.split(' ').collect();
        for (at, doubt) in (0..=words.len())
            .zip(["don't", "not", "if", "tomorrow", "unless", "later", "never"].iter().cycle())
        {
            let spoilt = [&words[..at], &[doubt], &words[at..]].concat().join(" ");
            assert_eq!(sample.meaning(&format!("{room}{spoilt}")), "nothing", "{spoilt}");
        }
        for asking in ["did you", "should I", "is", "why"] {
            let meaning = sample.meaning(&format!("{room}{asking} {sentence}"));
            assert!(meaning == "nothing" || meaning.starts_with("get_states"), "{asking} {sentence}");
        }
    }
}

#[test]
fn no_jumble_of_words_panics_and_no_question_mark_acts_unasked() {
    let (sample, mut random) = (House::sample(), fastrand::Rng::with_seed(7));
    let mut words: Vec<_> = labelled()
        .into_iter()
        .flat_map(|(sentence, _)| sentence.split(' '))
        .filter(|word| !matches!(*word, "you" | "we" | "I"))
        .collect();
    words.extend(["İ", "ß’", "'", "٣", "1.2.3", "\u{0}", "1e999", "😀", "-", "."]);
    for _ in 0..3000 {
        let jumble: Vec<_> = (0..random.usize(..7)).map(|_| words[random.usize(..words.len())]).collect();
        let meaning = sample.meaning(&format!("{}?", jumble.join(" ")));
        assert!(
            ["nothing", "get_", "list_", "say "].iter().any(|harmless| meaning.contains(harmless)),
            "{jumble:?}"
        );
    }
}

#[test]
fn a_reply_says_what_was_seen() {
    let sample = House::sample();
    let reply = |sentence, outcome| sample.plan(sentence).unwrap().reply(&[outcome]);
    let did = |id, outcome, state| {
        let entity = json!({"entity_id": id, "outcome": outcome, "state": state});
        PlannedCallResult::Service(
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
        PlannedCallResult::OtherTool(json!({"states": states.collect::<Value>()}))
    };
    for (reply, expected) in [
        (reply("lock the front door", did("lock.front", "changed", "locked")), "Locked Front Door."),
        (
            reply("lock the front door", did("lock.front", "not_confirmed", "jammed")),
            "I asked, but that was not confirmed: Front Door is jammed.",
        ),
        (reply("open the garage", did("cover.garage", "in_progress", "opening")), "Garage Door is opening."),
        (
            reply("open the garage", PlannedCallResult::Failed("no {why}".into())),
            "I could not do that: no {why}.",
        ),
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
        (
            reply(
                "which lights are on upstairs",
                saw(&[("light.desk", "on"), ("light.office", "off"), ("light.bed_lamp", "unavailable")]),
            ),
            "Sam's Desk-Light 2 is on. Bedside Lamp is unavailable.",
        ),
        (
            reply("how many lights are on", saw(&[("light.desk", "on"), ("light.office", "off")])),
            "1. Sam's Desk-Light 2 is on.",
        ),
        (
            reply("are any blinds open", saw(&[("cover.left", "open"), ("cover.right", "closed")])),
            "Yes, Left Blind is open.",
        ),
        (
            reply("are all the doors locked", saw(&[("lock.front", "locked"), ("lock.back", "locked")])),
            "Yes, Front Door and Back Door Deadbolt are locked.",
        ),
        (
            reply("who is home", saw(&[("person.james", "home"), ("person.ada", "not_home")])),
            "James is home.",
        ),
        (reply("where is Ada", saw(&[("person.ada", "Work")])), "Ada Example is at Work."),
        (reply("is Ada out", saw(&[("person.ada", "Work")])), "Yes, Ada Example is away."),
        (reply("is the front door unlocked", saw(&[("lock.front", "open")])), "Yes, Front Door is unlocked."),
        (reply("what's the weather like", saw(&[("weather.home", "partlycloudy")])), "It is partly cloudy."),
        (reply("how warm is the bedroom", saw(&[("sensor.bedroom", "19.5")])), "Bedroom Sensor is 19.5 °C."),
    ] {
        assert_eq!(reply, expected);
    }
}

#[test]
fn a_long_answer_names_the_exception_first_and_counts_the_rest() {
    let lock =
        |n| Entity { entity_id: format!("lock.door_{n}"), name: format!("Door {n}"), ..Entity::default() };
    let sample = House::of((0..30).map(lock).collect());
    for unlocked in 0..30 {
        let state = |n| json!({"entity_id": format!("lock.door_{n}"), "state": if n == unlocked { "unlocked" } else { "locked" }});
        let states = [PlannedCallResult::OtherTool(json!({"states": (0..30).map(state).collect::<Value>()}))];
        let reply = |question| sample.plan(question).unwrap().reply(&states);
        assert!(reply("are all the doors locked").starts_with(&format!("Door {unlocked} is unlocked.")));
        assert_eq!(
            reply("are the doors unlocked"),
            format!("Door {unlocked} is unlocked. 29 things are locked.")
        );
    }
}
