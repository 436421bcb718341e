//! Runs each recipe in `docs/recipes.md`, with the rules that the page gives for it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::house::{self, BED};
use crate::support::{Daemon, OWNER_ID, Telegram, request};

/// What the page says, and what the test has in its place.
const REPLACEMENTS: [(&str, &str); 4] = [
    ("light.hall", BED),
    ("camera.porch", "camera.demo_camera"),
    ("00:05:00", "00:00:01"),
    ("00:10:00", "00:00:01"),
];

async fn set(entity_id: &str, state: &str, attributes: Value) {
    let path = format!("states/{entity_id}");
    request(house::rest(Method::POST, &path).json(&json!({"state": state, "attributes": attributes}))).await;
}

async fn daemon_with_recipes() -> Daemon {
    let page = include_str!("../../docs/recipes.md").to_owned();
    let page = REPLACEMENTS.iter().fold(page, |page, (written, used)| page.replace(written, used));
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let (automations, rules): (Vec<_>, Vec<_>) = blocks.partition(|block| block.starts_with("- id:"));
    assert_eq!(automations.len(), 6, "a new recipe needs its steps in this test");
    let policy = format!("allowed_tools: [notify]\nallowed_services:\n{}", rules.concat());
    house::daemon(&policy).await.automations(&automations.concat())
}

#[tokio::test]
async fn every_recipe_does_what_it_says() {
    let inputs = [
        ("binary_sensor.hall_motion", "off"),
        ("binary_sensor.doorbell", "off"),
        ("binary_sensor.courier_button", "off"),
        ("sensor.freezer", "-18"),
        ("sensor.remote_battery", "7"),
    ];
    for (entity_id, state) in inputs {
        let is_battery = entity_id.ends_with("battery");
        set(entity_id, state, if is_battery { json!({"device_class": "battery"}) } else { json!({}) }).await;
    }
    house::switch("light.turn_off", BED).await;
    house::switch("lock.lock", "lock.back_door").await;
    house::switch("cover.close_cover", "cover.garage_door").await;
    let telegram = Telegram::start().await;
    let daemon = house::linked(daemon_with_recipes().await.telegram(&telegram)).await;
    daemon.sees("lock.back_door", "locked").await;
    let (code, checked) = daemon.cli(&["check"]).await;
    assert!(code == 0 && !checked.contains("warn"), "{checked}");

    set("binary_sensor.hall_motion", "on", json!({})).await;
    let calls = daemon.await_rows("service.called", 2).await;
    assert!(calls.iter().all(|call| call["input"]["entity_id"] == json!([BED])), "{calls:?}");
    daemon.sees(BED, "off").await;

    set("sensor.freezer", "-5", json!({})).await;
    telegram.await_message(OWNER_ID, "The freezer is at -5 degrees.").await;

    daemon.post("/v1/automations/low_batteries/run", json!({})).await;
    let low = telegram.await_message(OWNER_ID, "Low batteries: ").await;
    assert!(low.to_string().contains("remote battery"), "{low}");

    house::switch("lock.unlock", "lock.back_door").await;
    let question = telegram.await_message(OWNER_ID, "The back door is unlocked.").await;
    telegram.press(OWNER_ID, &question, "Lock").await;
    daemon.sees("lock.back_door", "locked").await;

    set("binary_sensor.doorbell", "on", json!({})).await;
    assert_eq!(telegram.await_message(OWNER_ID, "The bell rang. Hello.").await["photo"], true);

    set("binary_sensor.courier_button", "on", json!({})).await;
    let approval =
        telegram.await_message(OWNER_ID, "Open Garage Door, asked by the automation Courier").await;
    assert_eq!(house::state("cover.garage_door").await, "closed");
    telegram.press(OWNER_ID, &approval, "Approve").await;
    daemon.sees("cover.garage_door", "open").await;

    house::switch("cover.close_cover", "cover.garage_door").await;
    for (entity_id, _) in inputs {
        request(house::rest(Method::DELETE, &format!("states/{entity_id}"))).await;
    }
}
