//! Runs outlast both CAESAR and Home Assistant.

use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;

use crate::house::{BED, daemon, linked, rest, restart, state, switch};
use crate::support::{HOOK_TOKEN, request, until};

/// Long enough for Home Assistant to restart.
const DELAY: Duration = Duration::from_secs(40);

#[tokio::test]
async fn a_motion_light_goes_off_on_time_although_caesar_is_killed_and_home_assistant_restarts() {
    let automations = format!(
        "- id: hall
  triggers: {{trigger: state, entity_id: binary_sensor.hall_motion, to: 'on'}}
  actions:
    - {{action: light.turn_on, target: {{entity_id: {BED}}}}}
    - delay: {}
    - {{action: light.turn_off, target: {{entity_id: {BED}}}}}
- {{id: started, triggers: {{trigger: homeassistant, event: start}}, actions: []}}",
        DELAY.as_secs()
    );
    switch("input_boolean.turn_off", "input_boolean.hall_motion").await;
    switch("light.turn_off", BED).await;
    let daemon = linked(daemon("allowed_services: ['light.*']").await.automations(&automations)).await;
    let moved_at = Utc::now();
    switch("input_boolean.turn_on", "input_boolean.hall_motion").await;
    daemon.sees(BED, "on").await;
    switch("input_boolean.turn_off", "input_boolean.hall_motion").await;
    until("the delay is on disk", async || (daemon.rows("service").await.len() == 1).then_some(())).await;

    restart(&daemon).await;
    let daemon = linked(daemon.stop(Signal::KILL).await).await;
    // The demo's lights forget their states in a restart.
    switch("light.turn_on", BED).await;
    assert!(Utc::now() < moved_at + DELAY, "Home Assistant took too long to restart");
    until("the light is off", async || (state(BED).await == "off").then_some(())).await;

    let light = request(rest(Method::GET, &format!("states/{BED}"))).await.json;
    let off_at: DateTime<Utc> = light["last_changed"].as_str().unwrap().parse().unwrap();
    assert!((0..3).contains(&(off_at - (moved_at + DELAY)).num_seconds()), "{moved_at} to {off_at}");
    let completed = daemon.await_rows("trigger.completed", 2).await;
    assert_eq!(completed.iter().map(|row| &row["trigger_id"]).collect::<Vec<_>>(), ["started", "hall"]);
}

#[tokio::test]
async fn a_script_that_is_approved_after_a_crash_is_waited_for() {
    let automation = json!({
        "id": "slow", "caesar": {"bearer_token": HOOK_TOKEN},
        "triggers": {"trigger": "webhook", "webhook_id": "slow"},
        "actions": {"action": "script.slow"},
    });
    let daemon = daemon("allowed_services: [{service: script.slow, require_confirm: true}]").await;
    let daemon = linked(daemon.set("HA__TIMEOUT_SECONDS", 2).automations(&automation.to_string())).await;
    daemon.hook("slow", json!({})).await;
    let approval = until("it asks", async || daemon.get("/v1/approvals").await.json.get(0).cloned()).await;
    let saved_waits = r#"SELECT count(*) FROM run_states WHERE state LIKE '%approval_id":"%'"#;
    until("the wait is on disk", async || (daemon.sql(saved_waits).await == 1).then_some(())).await;

    let daemon = linked(daemon.stop(Signal::KILL).await).await;
    let (code, output) = daemon.cli(&["approvals", "approve", approval["id"].as_str().unwrap()]).await;
    assert_eq!(code, 0, "{output}");
    assert_eq!(state("script.slow").await, "on");
    daemon.await_rows("trigger.completed", 1).await;
    assert_eq!(state("script.slow").await, "off");
}
