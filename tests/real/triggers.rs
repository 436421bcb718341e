use rustix::process::Signal;
use serde_json::{Value, json};

use crate::house::{self, BED, linked};
use crate::provided;
use crate::support::{Daemon, HOOK_TOKEN, request, until};

const DOOR: &str = "input_boolean.front_door_open";

fn with_ntfy(daemon: Daemon, topic: &str) -> Daemon {
    daemon.set("TOOLS__NOTIFY__BASE_URL", provided("NTFY_URL")).set("TOOLS__NOTIFY__TOPIC", topic)
}

async fn messages(topic: &str) -> Vec<Value> {
    let feed =
        request(crate::client().get(format!("{}/{topic}/json?poll=1", provided("NTFY_URL")))).await.text;
    feed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn an_opened_door_is_one_message_whatever_restarts() {
    house::switch("input_boolean.turn_off", DOOR).await;
    let door = "{id: door, entity_id: binary_sensor.front_door, to: on, \
                 actions: [{tool: notify, input: {title: Tür 🚪, message: '{{ event.name }} is {{ event.to }}'}}]}";
    let daemon = house::daemon("allowed_tools: [notify]").await.set("SUPERVISION__BACKOFF_MAX_SECONDS", 0.2);
    let daemon = linked(with_ntfy(daemon, "door").triggers(&[door])).await;
    house::switch("input_boolean.turn_on", DOOR).await;
    daemon.await_rows("trigger.completed", 1).await;

    house::call("template.reload", json!({})).await;
    house::restart(&daemon).await;
    daemon.sees("binary_sensor.front_door", "on").await;
    let daemon = daemon.stop(Signal::TERM).await.start().await;
    daemon.sees("binary_sensor.front_door", "on").await;
    let daemon = daemon.crash_and_start().await;
    daemon.sees("binary_sensor.front_door", "on").await;
    // Runs of one trigger are in order, so once this one is done any extra one would be too.
    daemon.post("/v1/triggers/door/fire", json!({"name": "The test", "to": "over"})).await;
    let sent = until("the last message", async || {
        Some(messages("door").await)
            .filter(|sent| sent.last().is_some_and(|last| last["message"] == "The test is over"))
    });
    let sent = sent.await;
    assert_eq!(
        (sent.len(), &sent[0]["title"], &sent[0]["message"]),
        (2, &json!("Tür 🚪"), &json!("Front Door is on"))
    );
}

#[tokio::test]
async fn a_message_over_the_byte_limit_still_arrives_as_text() {
    let daemon = with_ntfy(Daemon::new().await.policy("allowed_tools: [notify]"), "long").start().await;
    assert_eq!(
        daemon.call("notify", json!({"message": "é".repeat(4096), "priority": 5})).await["truncated"],
        true
    );
    let sent = messages("long").await.remove(0);
    assert!(sent["message"].as_str().unwrap().ends_with("é…") && sent["priority"] == 5, "{sent}");
    assert!(daemon.cli(&["doctor"]).await.1.contains("ok  notify"));
}

#[tokio::test]
async fn a_trigger_does_not_fire_on_its_own_doing_but_another_does() {
    house::switch("light.turn_off", BED).await;
    let toggle = format!(
        "{{id: flip, entity_id: {BED}, actions: [{{tool: call_service, input: {{domain: light, service: toggle, entity_id: {BED}}}}}]}}"
    );
    let daemon = house::daemon("allowed_services: [light.toggle]").await;
    let daemon = linked(
        daemon.triggers(&[&toggle, &format!("{{id: witness, entity_id: {BED}, to: off, prompt: hi}}")]),
    )
    .await;
    house::switch("light.turn_on", BED).await;
    daemon.await_rows("trigger.completed", 2).await;
    let daemon = daemon.stop(Signal::TERM).await;
    assert_eq!((daemon.rows("trigger.fired").await.len(), house::state(BED).await), (2, json!("off")));
}

#[tokio::test]
async fn other_events_fire_and_an_unattended_run_cannot_open_the_house() {
    let unlock =
        "actions: [{tool: call_service, input: {domain: lock, service: unlock, entity_id: lock.back_door}}]";
    let entries = [
        "{id: called, event_type: call_service, event_data: {domain: fan}, prompt: hi}".to_owned(),
        format!("{{id: open, bearer_token: {HOOK_TOKEN}, {unlock}}}"),
    ];
    let daemon =
        linked(house::daemon("allowed_services: [lock.unlock]").await.triggers(&[&entries[0], &entries[1]]))
            .await;
    daemon.hook("open", json!({})).await;
    assert_eq!(
        daemon.await_rows("approval.requested", 1).await[0]["input"]["entity_id"],
        json!(["lock.back_door"])
    );
    assert!(daemon.rows("tool.intent").await.is_empty());
    house::switch("light.turn_off", BED).await;
    house::switch("fan.turn_off", "fan.ceiling_fan").await;
    daemon.await_rows("trigger.completed", 2).await;
    assert_eq!(daemon.rows("trigger.fired").await[1]["event"]["domain"], "fan");
}

#[tokio::test]
async fn a_button_on_the_phone_approves_its_own_call_and_no_other() {
    house::switch("lock.lock", "lock.back_door").await;
    let daemon =
        with_ntfy(house::daemon("allowed_services: [{service: lock.*, require_confirm: true}]").await, "ask");
    let url = daemon.url.clone();
    let daemon = daemon.set("SERVER__PUBLIC_URL", url).set("SERVER__TOKEN", "owner").start().await;
    let mut buttons = Vec::new();
    for service in ["unlock", "lock"] {
        let call = json!({"domain": "lock", "service": service, "target": {"area_id": "kitchen"}});
        request(daemon.http(reqwest::Method::POST, "/v1/devices/services").bearer_auth("owner").json(&call))
            .await;
        let sent = until("it is announced", async || messages("ask").await.get(buttons.len()).cloned()).await;
        assert!(
            sent["message"].as_str().unwrap().contains(&format!("\nlock.{service} lock.back_door\n")),
            "{sent}"
        );
        buttons.push(sent["actions"][0].clone());
    }
    let secret = |button: usize| buttons[button]["headers"]["authorization"].as_str().unwrap();
    for (button, secret, status) in [(1, secret(0), 401), (0, secret(0), 200), (0, secret(0), 409)] {
        let press =
            crate::client().post(buttons[button]["url"].as_str().unwrap()).header("authorization", secret);
        assert_eq!(request(press).await.status, status);
    }
    assert_eq!(house::state("lock.back_door").await, "unlocked");
    assert!(!json!(daemon.rows("tool").await).to_string().contains(secret(1)));
}
