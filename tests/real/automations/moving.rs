//! Moving a house over: import, shadow, adopt and release, on the real Home Assistant.

use serde_json::{Value, json};

use super::both_engines::{clean_up, done_by, name, play_all, prepare, written_cases};
use super::load_into_home_assistant;
use crate::house::{daemon, linked, state, switch};
use crate::provided;
use crate::support::{Daemon, until};

const BLUEPRINT: &str = "
blueprint: {name: Log it, domain: automation, input: {sensor: {}}}
triggers: {trigger: state, entity_id: !input sensor}
actions: {action: logbook.log, data: {name: '{{ trigger.entity_id }}', message: '{{ trigger.to_state.state }}'}}
";

/// Every other written case that logs a value, with a service call in place of its event. Then one from a
/// blueprint.
fn thirty_cases() -> Vec<String> {
    let logs = |case: &String| {
        case.contains("{event: CASE_said, event_data: {value: ") && !case.contains("automation.")
    };
    let as_call = |case: String| {
        case.replace(
            "{event: CASE_said, event_data: {value: ",
            "{action: logbook.log, data: {name: CASE, message: ",
        )
        .replace("message: \"{{", "message: \"said {{")
    };
    let written: Vec<_> = written_cases().into_iter().filter(logs).map(as_call).collect();
    let from_blueprint = "- alias: From a blueprint\n  description: 'a=1; a=2'\n  \
        use_blueprint: {path: log.yaml, input: {sensor: sensor.CASE_a}}\n";
    (0..29).map(|index| written[index * written.len() / 29].clone()).chain([from_blueprint.into()]).collect()
}

async fn all_in_state(daemon: &Daemon, state: &str) -> Vec<Value> {
    until(&format!("all are {state}"), async || {
        let all = daemon.get("/v1/automations").await.json.as_array()?.clone();
        all.iter().all(|automation| automation["state"] == state).then_some(all)
    })
    .await
}

#[tokio::test]
async fn thirty_automations_agree_in_shadow_and_then_make_the_same_calls_once() {
    let folder = format!("{}/blueprints/automation", provided("HA_FOLDER"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(format!("{folder}/log.yaml"), BLUEPRINT).unwrap();
    let cases = prepare(&thirty_cases()).await;
    let with_ids =
        cases.iter().enumerate().map(|(index, case)| format!("{case}  id: move_{}\n", name(index)));
    load_into_home_assistant(&with_ids.collect::<String>()).await;

    let guest = daemon("{}").await.set("HA__TOKEN", provided("HA_GUEST_TOKEN"));
    let (code, printed) = guest.cli(&["automations", "import", "--all"]).await;
    assert!(code == 1 && printed.contains("administrator's token"), "{printed}");

    let caesar = linked(daemon("{}").await).await;
    let report: Value = caesar.cli(&["automations", "import", "--all", "--json"]).await.1.parse().unwrap();
    let imported = all_in_state(&caesar, "shadow").await;
    assert_eq!(imported.len(), 30, "{report}");
    assert!(imported.iter().any(|automation| automation["alias"] == "From a blueprint"));

    let in_shadow = play_all(&cases).await;
    let count_runs = |all: &[Value]| {
        all.iter().map(|one| one["shadow"]["agreement"]["runs"].as_u64().unwrap()).sum::<u64>()
    };
    let runs = in_shadow.iter().filter(|event| event["event_type"] == "automation_triggered").count() as u64;
    let compared = until("every run is compared", async || {
        Some(all_in_state(&caesar, "shadow").await).filter(|all| count_runs(all) >= runs)
    })
    .await;
    for agreement in compared.iter().map(|automation| &automation["shadow"]["agreement"]) {
        assert!(agreement["runs"] != 0 && agreement["runs"] == agreement["same"], "{compared:#?}");
    }
    println!("{runs} runs were the same in shadow");

    let (code, printed) = caesar.cli(&["automations", "adopt", "move_case_029"]).await;
    assert!(code == 1 && printed.contains("does not allow logbook.log"), "{printed}");
    caesar.write("policy.yaml", report["rules"].as_str().unwrap());
    caesar.cli(&["reload"]).await;
    // The entities are set back while the originals still run, so that no run of that is counted.
    prepare(&cases).await;
    tokio::time::sleep(std::time::Duration::from_secs(8)).await;
    let (code, printed) = caesar.cli(&["automations", "adopt", "--all"]).await;
    assert_eq!(code, 0, "{printed}");
    let caesar = caesar.crash_and_start().await;
    all_in_state(&caesar, "armed").await;

    let adopted = play_all(&cases).await;
    for (index, case) in cases.iter().enumerate() {
        let done = |events, by_caesar| done_by(events, &name(index), by_caesar);
        assert_eq!(done(&adopted, true), done(&in_shadow, false), "{case}");
        assert!(done(&adopted, false).is_empty() && done(&in_shadow, true).is_empty(), "{case}");
    }

    switch("automation.turn_on", "automation.from_a_blueprint").await;
    let (_, printed) = caesar.cli(&["doctor"]).await;
    assert!(printed.contains("automation.from_a_blueprint is on again in Home Assistant"), "{printed}");
    assert_eq!(caesar.get("/v1/automations/move_case_029").await.json["state"], "shadow");
    assert_eq!(caesar.cli(&["automations", "release", "--all"]).await.0, 0);
    for automation in all_in_state(&caesar, "shadow").await {
        assert_eq!(state(automation["entity_id"].as_str().unwrap()).await, json!("on"));
    }
    clean_up(&cases).await;
}
