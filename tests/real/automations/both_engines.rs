//! The same automations run in CAESAR and in Home Assistant at once, and must do the same.
//!
//! `cases.yaml` says how a case is written.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::generator::Generator;
use super::{load_into_home_assistant, put_state};
use crate::house::{daemon, linked, receive, rest, send};
use crate::support::request;

const TICK: Duration = Duration::from_secs(1);
/// Cases begin this far apart, so that neither engine falls behind.
const STAGGER: Duration = Duration::from_millis(60);
const POLICY: &str = "{allowed_services: [logbook.log, 'light.*', 'scene.*', 'script.*', 'weather.*', \
    'nowhere.*'], allowed_events: ['*_said']}";

pub(super) fn name(index: usize) -> String {
    format!("case_{index:03}")
}

fn entities(count: usize) -> impl Iterator<Item = String> {
    (0..count).flat_map(|index| ["a", "b"].map(|letter| format!("sensor.{}_{letter}", name(index))))
}

pub(super) fn written_cases() -> Vec<String> {
    let cases = include_str!("cases.yaml").split("\n\n").filter(|case| case.contains("description: "));
    cases.map(|case| format!("{}\n", case.trim_end())).collect()
}

/// Gives each case its name, and sets its entities to 0.
pub(super) async fn prepare(cases: &[String]) -> Vec<String> {
    for entity_id in entities(cases.len()) {
        put_state(&entity_id, &json!({"state": "0"})).await;
    }
    cases.iter().enumerate().map(|(index, case)| case.replace("CASE", &name(index))).collect()
}

/// Plays every case's script, and gives the events that Home Assistant fired meanwhile.
pub(super) async fn play_all(cases: &[String]) -> Vec<Value> {
    let mut socket = send(json!({"type": "subscribe_events"})).await;
    receive(&mut socket).await;
    let (start, mut events) = (Instant::now() + TICK, Vec::new());
    let scripts =
        cases.iter().enumerate().map(|(index, case)| play(name(index), case, start + STAGGER * index as u32));
    tokio::select! {
        _ = join_all(scripts) => {}
        () = async { loop { events.push(receive(&mut socket).await["event"].take()) } } => {}
    }
    events
}

pub(super) async fn clean_up(cases: &[String]) {
    load_into_home_assistant("[]").await;
    for entity_id in entities(cases.len()) {
        request(rest(Method::DELETE, &format!("states/{entity_id}"))).await;
    }
}

/// Runs each case in both engines. Gives what they did, if they agree.
async fn compare(cases: &[String]) -> Vec<Vec<Value>> {
    let cases = prepare(cases).await;
    let caesar = linked(daemon(POLICY).await.automations(&cases.concat())).await;
    assert_eq!(
        caesar
            .cli(&["automations", "check"])
            .await
            .1
            .lines()
            .filter(|line| line.contains("FAIL"))
            .collect::<Vec<_>>(),
        [""; 0]
    );
    load_into_home_assistant(&cases.concat()).await;
    let events = play_all(&cases).await;
    clean_up(&cases).await;

    let (mut agreed, mut differences) = (Vec::new(), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        let [by_caesar, by_home_assistant] =
            [true, false].map(|by_caesar| done_by(&events, &name(index), by_caesar));
        if by_caesar != by_home_assistant {
            differences.push(format!(
                "{case}CAESAR: {}\nHA:     {}\n",
                json!(by_caesar),
                json!(by_home_assistant)
            ));
        }
        agreed.push(by_caesar);
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    agreed
}

/// Does what the case's `description` says.
async fn play(name: String, case: &str, start: Instant) {
    let script = case.lines().find_map(|line| line.split_once("description: ")).unwrap().1.trim_matches('\'');
    for (tick, action) in (0..).zip(script.split("; ")) {
        sleep_until(start + TICK * tick).await;
        let (word, json) = action.split_once(' ').unwrap_or((action, "{}"));
        let json: Value = json.parse().unwrap();
        if let Some((letter, state)) = word.split_once('=') {
            put_state(&format!("sensor.{name}_{letter}"), &json!({"state": state, "attributes": json})).await;
        } else if word == "fire" {
            request(rest(Method::POST, &format!("events/{name}")).json(&json)).await;
        }
    }
    sleep(2 * TICK).await;
}

/// The events and calls of one case in one engine. Only CAESAR's come from a user.
pub(super) fn done_by(events: &[Value], name: &str, by_caesar: bool) -> Vec<Value> {
    let is_of_case = |event: &&Value| {
        event["event_type"] == format!("{name}_said")
            || (event["event_type"] == "call_service" && event["data"].to_string().contains(name))
    };
    let of_engine = events.iter().filter(|event| event["context"]["user_id"].is_string() == by_caesar);
    of_engine.filter(is_of_case).map(|event| event["data"].clone()).collect()
}

#[tokio::test]
async fn each_construct_does_the_same_in_both_engines() {
    let cases = written_cases();
    for (case, done) in cases.iter().zip(compare(&cases).await) {
        assert!(!done.is_empty(), "neither engine did anything for\n{case}");
    }
}

#[tokio::test]
async fn random_automations_do_the_same_in_both_engines() {
    let cases: Vec<_> = (0..100).map(|seed| Generator::new(seed).case()).collect();
    let done = compare(&cases).await;
    assert!(done.iter().filter(|done| !done.is_empty()).count() > 50, "{done:?}");
}
