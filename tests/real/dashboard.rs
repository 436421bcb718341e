//! The dashboard in Chromium. With `RIG_SCREENSHOTS=FOLDER`, every page is also saved there.

use serde_json::json;

use crate::browser::{Browser, ENTER};
use crate::house::{self, BED};
use crate::support::{DASHBOARD_TOKEN, PAGES, Step};

const POLICY: &str = "
allowed_services: [light.turn_on, light.turn_off, {service: lock.unlock, require_confirm: true}]
allowed_tools: [calculator, get_states]";
const TRIGGERS: [&str; 2] = [
    "{id: morning_brief, cron: '0 7 * * *', timezone: Europe/Rome, prompt: Summarise the day.}",
    "{id: door_left_open, entity_id: binary_sensor.front_door, to: on, for_seconds: 300, prompt: Tell us.}",
];

#[tokio::test]
async fn an_owner_logs_in_chats_approves_and_watches_a_restart_by_keyboard() {
    house::switch("light.turn_off", BED).await;
    house::switch("lock.lock", "lock.back_door").await;
    let daemon = house::daemon(POLICY).await.triggers(&TRIGGERS).set("DASHBOARD__TOKEN", DASHBOARD_TOKEN);
    let daemon =
        daemon.agents("agents: {butler: {description: Everyday help., services: [light.*, lock.*]}}");
    daemon.write("plugins/weather/plugin.toml", "worker_id = 'weather'");
    let (daemon, browser) = (house::linked(daemon).await, Browser::open().await);
    let open = async |page: &str| browser.go(&format!("{}/dashboard/{page}", daemon.url)).await;
    let press = async |label: &str| browser.keys(&format!("button[aria-label^='{label}']"), ENTER).await;
    let call = |domain, service, id| {
        Step::call("call_service", json!({"domain": domain, "service": service, "entity_id": id}))
    };

    open("").await;
    browser.keys("#token", &format!("{DASHBOARD_TOKEN}{ENTER}")).await;
    browser.sees("[data-actor='home.link']", "running").await;

    open("chat?session=evening").await;
    let unlock = call("lock", "unlock", "lock.back_door");
    let steps = [
        call("light", "turn_on", BED),
        unlock.clone(),
        Step::Trickle("The light is <b>on</b>.", " The door needs you."),
    ];
    let said = format!("I am nearly home. Light the bedroom and let me in. {}", daemon.model.cue(steps));
    browser.keys("[name=text]", &format!("{said}{ENTER}")).await;
    browser.sees("#messages", "The light is <b>on</b>.").await;
    daemon.model.release();
    browser.sees("#messages", "why").await;
    assert_eq!([house::state(BED).await, house::state("lock.back_door").await], ["on", "locked"]);
    let decision = browser.evaluate("document.querySelector('.why').search").await;

    open("approvals").await;
    press("Approve").await;
    browser.sees("#notice", "Approved and done").await;
    browser.sees("#live", "Nothing is waiting").await;
    assert_eq!(house::state("lock.back_door").await, "unlocked");

    open("").await;
    daemon.kill("legion.calculator").await;
    browser.sees("[data-actor='legion.calculator']", "↻ 1").await;
    browser.sees("[data-actor='legion.calculator']", "running").await;
    press("Restart memory.indexer").await;
    browser.sees("#notice", "Restarting memory.indexer").await;

    open("triggers").await;
    press("Fire now morning_brief").await;
    browser.sees("#live", "completed").await;
    open("devices").await;
    press(&format!("Switch {BED}")).await;
    browser.sees("#notice", "is off").await;
    open("memory").await;
    browser.keys("[placeholder='dog.name']", &format!("dog.name\tRex{ENTER}")).await;
    browser.sees("#live", "dog.name").await;
    open("audit?type=approval").await;
    browser.sees("#link", "live").await;
    daemon.service("lock.unlock", json!({"entity_id": "lock.front_door"}), json!({})).await;
    browser.sees("#rows", "lock.front_door").await;

    daemon
        .post("/v1/goals", json!({"goal": "Leave the bedroom dark.", "expect": format!("{BED}=off")}))
        .await;
    let filled =
        [format!("decision{}", decision.as_str().unwrap()), "chat?session=evening".into(), "login".into()];
    for (device, size, scheme) in [("desktop", (1280, 860), "dark"), ("phone", (375, 760), "light")] {
        browser.emulate(size, scheme).await;
        for (number, page) in PAGES.into_iter().chain(filled.iter().map(String::as_str)).enumerate() {
            open(page).await;
            let overflow = browser.evaluate("document.documentElement.scrollWidth - innerWidth").await;
            assert!(overflow.as_i64().unwrap() <= 0, "{page} is too wide for a {device}");
            if let Ok(folder) = std::env::var("RIG_SCREENSHOTS") {
                std::fs::write(format!("{folder}/{device}-{number:02}.png"), browser.screenshot().await)
                    .unwrap();
            }
        }
    }
    open("").await;
    browser.keys("header button", ENTER).await;
    browser.sees("label", "Dashboard token").await;
    assert_eq!(browser.console().await, json!([]));
}
