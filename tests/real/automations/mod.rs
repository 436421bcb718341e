//! Automations, with the real Home Assistant as the judge of what they mean.

mod both_engines;
mod generator;
mod moving;
mod restarts;
#[path = "../../../actors/automation/tests/engine/template_table.rs"]
mod template_table;

use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{call, command, receive, rest, send};
use crate::provided;
use crate::support::request;

/// Makes these Home Assistant's own automations.
async fn load_into_home_assistant(yaml: &str) {
    std::fs::write(format!("{}/automations.yaml", provided("HA_FOLDER")), yaml).unwrap();
    call("automation.reload", json!({})).await;
}

async fn put_state(entity_id: &str, state: &Value) {
    assert!(request(rest(Method::POST, &format!("states/{entity_id}")).json(state)).await.status < 300);
}

/// The names of the automations in a file that Home Assistant accepts, and of those that it rejects.
async fn accepted_and_rejected(file: &str) -> (Vec<Value>, Vec<Value>) {
    let path = format!("{}/actors/automation/tests/automations/{file}", env!("CARGO_MANIFEST_DIR"));
    load_into_home_assistant(&std::fs::read_to_string(path).unwrap()).await;
    let states = request(rest(Method::GET, "states")).await.json;
    load_into_home_assistant("[]").await;
    let names = |is_rejected: bool| {
        let is_wanted = |state: &&Value| {
            state["entity_id"].as_str().unwrap().starts_with("automation.")
                && state["attributes"]["restored"] != true
                && (state["state"] == "unavailable") == is_rejected
        };
        states
            .as_array()
            .unwrap()
            .iter()
            .filter(is_wanted)
            .map(|state| state["attributes"]["friendly_name"].clone())
            .collect()
    };
    (names(false), names(true))
}

#[tokio::test]
async fn home_assistant_accepts_and_rejects_what_caesar_does() {
    let (accepted, rejected) = accepted_and_rejected("invalid.yaml").await;
    assert!(accepted.is_empty() && rejected.len() > 60, "{accepted:?}");
    // The editor's file is left out, because it needs devices and MQTT, which this house does not have.
    for file in ["flow", "old_spelling", "templates", "watching"] {
        let (accepted, rejected) = accepted_and_rejected(&format!("valid/{file}.yaml")).await;
        assert!(rejected.is_empty() && accepted.len() > 10, "{rejected:?}");
    }
}

#[tokio::test]
async fn home_assistant_gives_the_results_in_the_table_of_templates() {
    for state in serde_json::from_str::<Vec<Value>>(template_table::STATES).unwrap() {
        put_state(state["entity_id"].as_str().unwrap(), &state).await;
    }
    command(json!({"type": "config/core/update", "time_zone": "Europe/Amsterdam"})).await;
    let mut differences = Vec::new();
    for (template, expected) in template_table::cases() {
        let steps = json!([{"variables": {"result": {"value": template}}}, {"stop": "done",
            "response_variable": "result"}]);
        let answer = receive(&mut send(json!({"type": "execute_script", "sequence": steps})).await).await;
        if answer.pointer("/result/response/value") != expected.as_ref() {
            differences.push(format!("{template} gave {answer}"));
        }
    }
    command(json!({"type": "config/core/update", "time_zone": "UTC"})).await;
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
