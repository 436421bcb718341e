//! Every page, at each size and in each colour scheme. `RIG_SCREENSHOTS=FOLDER` keeps a picture of each.

use serde_json::json;

use super::automations::{HALL, walk_through_the_hall};
use super::{call, daemon};
use crate::browser::{Browser, ENTER};
use crate::house::{self, BED};
use crate::support::{PAGES, Step};

const TRIGGERS: [&str; 2] = [
    "{id: morning_brief, cron: '0 7 * * *', timezone: Europe/Rome, prompt: Summarise the day.}",
    "{id: door_left_open, entity_id: binary_sensor.front_door, to: on, for_seconds: 300, prompt: Tell us.}",
];
/// What is wider than the screen, or too small for a thumb. A link inside a sentence may be small.
const MISFITS: &str = "[...document.querySelectorAll('body *')].filter(element => {
    const box = element.getBoundingClientRect(), isTarget = element.matches('button, input, select, summary, a:not(p a, li a)');
    const isPhone = Math.min(innerWidth, innerHeight) < 500;
    return element.checkVisibility() && !element.matches('svg *') && (box.right > innerWidth + 1 || (isPhone && isTarget && box.height < 43.5));
}).map(element => element.outerHTML.slice(0, 150))";

#[tokio::test]
async fn every_page_fits_each_screen_and_passes_the_accessibility_check() {
    house::switch("light.turn_off", BED).await;
    let daemon = daemon().await.triggers(&TRIGGERS).set("TOOLS__NOTIFY__TOPIC", "house");
    let daemon =
        daemon.set("TOOLS__NOTIFY__BASE_URL", format!("http://127.0.0.1:{}", crate::support::free_port()));
    let daemon = daemon.agents("agents: {butler: {description: Everyday help.}}");
    daemon.write("plugins/weather/plugin.toml", "worker_id = 'weather'");
    daemon.write("var/automations/hall.yaml", HALL);
    let daemon = house::linked(daemon).await;
    let steps = [
        call("light.turn_on", "light.kitchen_lights"),
        call("lock.unlock", "lock.front_door"),
        Step::say("The kitchen is **lit**.\n\n- The door needs your approval."),
    ];
    let said = format!("I am nearly home. {}", daemon.model.cue(steps));
    let answer = daemon
        .post(
            "/v1/chat",
            json!({"messages": [{"role": "user", "content": said}], "session_id": "web-evening"}),
        )
        .await;
    daemon
        .post("/v1/goals", json!({"goal": "Leave the bedroom dark.", "expect": format!("{BED}=off")}))
        .await;
    daemon.post("/v1/facts", json!({"key": "dog.name", "value": "Rex"})).await;
    daemon.chat("set a pasta timer for ten minutes").await;
    walk_through_the_hall().await;
    daemon.kill("legion.calculator").await;

    let decision = format!("decision?id={}", answer.json["decision_id"].as_str().unwrap());
    let more = [&*decision, "automation?id=hall", "dry-run?id=hall", "backtest?id=hall&days=1", "login"];
    let (browser, mut faults) = (Browser::logged_in(&daemon, "").await, Vec::new());
    for (device, size, scheme) in [
        ("desk", (1280, 860), "light"),
        ("desk", (1280, 860), "dark"),
        ("phone", (375, 760), "light"),
        ("phone", (375, 760), "dark"),
        ("sideways", (760, 375), "light"),
    ] {
        browser.emulate(size, scheme).await;
        for (number, page) in PAGES.into_iter().chain(more).enumerate() {
            browser.visit(&daemon, page).await;
            let mut found = vec![browser.evaluate(MISFITS).await];
            if matches!((device, scheme), ("desk", "light") | ("phone", "dark")) {
                found.push(browser.accessibility_faults().await);
            }
            faults.extend(
                found
                    .iter()
                    .filter(|list| **list != json!([]))
                    .map(|list| format!("{page} on a {device}, {scheme}: {list}")),
            );
            if let Ok(folder) = std::env::var("RIG_SCREENSHOTS") {
                std::fs::write(
                    format!("{folder}/{device}-{scheme}-{number:02}.png"),
                    browser.screenshot().await,
                )
                .unwrap();
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");

    browser.visit(&daemon, "channels").await;
    browser.sees("#outbox", "To owner by ntfy").await;
    assert_eq!(browser.console().await, json!([]));
    browser.keys("button.menu", ENTER).await;
    browser.keys("nav button", ENTER).await;
    browser.sees("label", "Dashboard token").await;
}
