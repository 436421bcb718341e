//! 600 sentences for three houses, written and labelled by a model that had not seen the grammar.
//!
//! A line of `sentences.tsv` has the house, the speaker's room, the kind, the sentence and its label.
//! `--nocapture` shows the score and each miss.

use std::collections::{BTreeMap, BTreeSet};

use caesar_reflex::{Plan, PlannedCall};
use serde_json::Value;

use crate::house::{House, describe, lines};

/// Each word of a label, with the name of the call that it stands in. The order of calls and ids is lost.
type Effects = BTreeSet<String>;

fn effects_of_label(label: &str) -> Effects {
    let mut effects = Effects::new();
    for call in label.to_lowercase().split("; ") {
        let (name, rest) = call.split_once(' ').unwrap_or((call, ""));
        let (ids, fields): (Vec<_>, Vec<_>) = rest.split_whitespace().partition(|word| !word.contains('='));
        let fields = BTreeSet::from_iter(fields);
        effects.extend(ids.join(",").split(',').map(|id| format!("{name} {id} {fields:?}")));
    }
    effects
}

fn label_of_plan(plan: &Plan) -> String {
    let reply = || plan.reply(&[]);
    match plan.calls.len() {
        0 if reply() == "It is 18:05." => "time".into(),
        0 if reply().ends_with("2030.") => "date".into(),
        0 if reply() == "Okay." => "nevermind".into(),
        0 => "asks".into(),
        _ => plan.calls.iter().map(label_of_call).collect::<Vec<_>>().join("; "),
    }
}

fn label_of_call(PlannedCall { tool, input }: &PlannedCall) -> String {
    let field = |key: &str, value: &Value| match value.as_f64() {
        Some(number) => format!(" {key}={number}"),
        None if value.is_null() => String::new(),
        None => format!(" {key}={}", value.to_string().replace(['"', '[', ']'], "").replace(' ', "_")),
    };
    let ids = input["entity_id"].to_string().replace(['"', '[', ']'], "");
    let seconds = field("seconds", &input["in_seconds"]);
    match (*tool, input["action"].as_str()) {
        ("get_states", _) => format!("read {ids}"),
        _ if input["service"] == "get_items" => format!("read {ids}"),
        (_, Some("list_timers")) => "timer status".into(),
        (_, Some("start_timer")) if input["is_reminder"] == true => format!("timer remind{seconds}"),
        (_, Some(action)) => {
            let verb = action
                .trim_end_matches('s')
                .trim_end_matches("_timer")
                .replace("extend", "add")
                .replace("shorten", "take");
            format!("timer {verb}{seconds}{}", field("name", &input["name"]))
        }
        ("schedule", None) => {
            let calls = input["calls"]
                .as_array()
                .unwrap()
                .iter()
                .map(|input| PlannedCall { tool: "call_service", input: input.clone() });
            calls.fold(format!("later{seconds}"), |label, call| format!("{label}; {}", label_of_call(&call)))
        }
        _ => {
            let fields: String =
                input["data"].as_object().unwrap().iter().map(|(key, value)| field(key, value)).collect();
            format!(
                "{}.{} {ids}{fields}",
                input["domain"].as_str().unwrap(),
                input["service"].as_str().unwrap()
            )
        }
    }
}

/// A label gives only the direction of a step. This words the plan's step the same way, from the values
/// that [`House`] gives every entity.
fn with_directions(planned: &str, label: &str) -> String {
    let number = |key: &str| {
        planned
            .split([' ', ';'])
            .find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse::<f64>().ok())
    };
    let mut worded = planned.replace("cleaning_area_id", "area");
    for (key, start, less, more) in [
        ("brightness_step_pct", 0.0, "-", "+"),
        ("temperature", 20.0, "-", "+"),
        ("color_temp_kelvin", 3000.0, "warmer", "cooler"),
    ] {
        if let Some(value) = number(key)
            && [less, more].iter().any(|direction| label.contains(&format!("{key}={direction}")))
        {
            worded = worded.replace(
                &format!("{key}={value}"),
                &format!("{key}={}", if value < start { less } else { more }),
            );
        }
    }
    match number("volume_level") {
        Some(level) if !label.contains("volume_set") => {
            let service = if level < 0.5 { "volume_down" } else { "volume_up" };
            worded.replace("volume_set", service).replace(&format!(" volume_level={level}"), "")
        }
        _ => worded,
    }
}

#[test]
fn most_commands_and_questions_are_understood_and_no_action_is_wrong() {
    let houses = BTreeMap::from([
        ("a", House::parse(include_str!("house-a.txt"))),
        ("b", House::parse(include_str!("house-b.txt"))),
        ("c", House::parse(include_str!("house-c.txt"))),
    ]);
    let (mut scores, mut wrong_actions) = (BTreeMap::<_, (u32, u32)>::new(), Vec::new());
    for line in lines(include_str!("sentences.tsv")) {
        let [house, room, kind, sentence, label] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let plan = houses[house].plan(&format!("{room}> {sentence}"));
        let planned =
            plan.as_ref().map_or("nothing".into(), |plan| with_directions(&label_of_plan(plan), label));
        let acts = !["nothing", "asks", "read ", "time", "date", "nevermind"]
            .iter()
            .any(|start| planned.starts_with(start))
            || (planned.starts_with("timer ") && planned != "timer status");
        let is_right =
            if kind == "trap" { !acts } else { effects_of_label(&planned) == effects_of_label(label) };
        let (right, total) = scores.entry(kind).or_default();
        (*right, *total) = (*right + u32::from(is_right), *total + 1);
        if !is_right {
            println!("miss: {line}\t-> {}", describe(plan));
            wrong_actions.extend(acts.then_some(line));
        }
    }
    println!("score: {scores:?}, {} wrong actions", wrong_actions.len());
    let percent = |kind| 100 * scores[kind].0 / scores[kind].1;
    assert!(wrong_actions.is_empty(), "{wrong_actions:#?}");
    assert!(percent("command") >= 85 && percent("question") >= 70);
}
