//! The automations' pages.

use serde_json::json;

use super::daemon;
use crate::browser::{Browser, ENTER};
use crate::house::{self, BED};

pub(super) const HALL: &str = "id: hall
alias: Hall motion
mode: restart
triggers: {trigger: state, entity_id: binary_sensor.hall_motion, to: 'on'}
conditions: {condition: state, entity_id: binary_sensor.front_door, state: 'off'}
actions:
  - if: {condition: state, entity_id: light.bed_light, state: 'on'}
    then: {action: light.turn_off, entity_id: light.bed_light}
    else: {action: light.turn_on, entity_id: light.bed_light}
  - delay: {minutes: 5}
  - {action: light.turn_off, entity_id: light.bed_light}
";

pub(super) async fn walk_through_the_hall() {
    for service in ["input_boolean.turn_on", "input_boolean.turn_off"] {
        house::switch(service, "input_boolean.hall_motion").await;
    }
}

#[tokio::test]
async fn an_automation_is_followed_tried_cancelled_and_edited() {
    house::switch("light.turn_off", BED).await;
    house::switch("input_boolean.turn_off", "input_boolean.hall_motion").await;
    let daemon = daemon().await;
    daemon.write("var/automations/hall.yaml", HALL);
    let daemon = house::linked(daemon).await;
    let browser = Browser::logged_in(&daemon, "automations").await;
    browser.sees("#list", "Hall motion armed").await;
    for door in ["input_boolean.turn_on", "input_boolean.turn_off"] {
        house::switch(door, "input_boolean.front_door_open").await;
        walk_through_the_hall().await;
    }
    browser.sees("#runs", "Waits for a delay, which ends in 04:").await;
    browser.visit(&daemon, "activity").await;
    browser
        .sees(
            "#rows",
            "Bed Light turned on, by the automation Hall motion, because Hall Motion detected movement",
        )
        .await;

    browser.visit(&daemon, "automation?id=hall").await;
    browser.sees("#firings .warn + *, #firings p.warn", "Front Door").await;
    let passed = browser
        .evaluate("[...document.querySelectorAll('#firings .passed')].map(step => step.firstChild.data)")
        .await;
    assert_eq!(passed, json!(["Turn off Bed Light", "Turn off Bed Light"]));
    browser.press("Cancel the run of Hall motion").await;
    daemon.await_rows("trigger.cancelled", 1).await;
    browser.press("Turn off Hall motion").await;
    browser.sees("#about .badge", "off").await;

    browser.fill("textarea", &HALL.replace("minutes: 5", "minuets: 5")).await;
    browser.press("Save").await;
    browser.sees("output", "Line 10").await;
    assert_eq!(browser.evaluate("(area => area.value.slice(area.selectionStart, area.selectionEnd))(document.querySelector('textarea'))").await, "  - delay: {minuets: 5}");
    browser.fill("textarea", &HALL.replace("minutes: 5", "minutes: 7")).await;
    browser.press("Save").await;
    browser.sees("#about", "Wait 7 minutes").await;

    browser.keys("a[href^=dry-run]", ENTER).await;
    browser.sees("main .badge", "allowed").await;
    crate::support::until("the recorder has the motion", async || {
        browser.visit(&daemon, "backtest?id=hall&days=1").await;
        (browser.evaluate("document.querySelectorAll('.marks rect').length > 0").await == true).then_some(())
    })
    .await;
    assert_eq!(daemon.rows("service.called").await.len(), 1);
}

#[tokio::test]
async fn a_shadow_shows_its_agreement_and_is_adopted() {
    let original = json!([{"id": "seen", "alias": "Seen", "actions": {"action": "light.turn_on", "entity_id": BED},
        "triggers": {"trigger": "state", "entity_id": "binary_sensor.hall_motion", "to": "on"}}]);
    let put_in_the_house = async |text: String| {
        std::fs::write(format!("{}/automations.yaml", crate::provided("HA_FOLDER")), text).unwrap();
        house::call("automation.reload", json!({})).await;
    };
    put_in_the_house(original.to_string()).await;
    let daemon = house::linked(daemon().await).await;
    daemon.cli(&["automations", "import", "--all"]).await;
    let browser = Browser::logged_in(&daemon, "automation?id=seen").await;
    browser.sees("#about .badge", "shadow").await;
    walk_through_the_hall().await;
    browser.sees("#shadow", "1 run, 1 the same.").await;
    browser.press("Adopt").await;
    browser.sees("#shadow h2", "CAESAR runs it").await;
    assert_eq!(house::state("automation.seen").await, "off");
    put_in_the_house("[]".into()).await;
}
