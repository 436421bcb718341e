//! An action is done once, to the thing that it was drawn for, and its result is shown as it was.

use std::time::Duration;

use serde_json::json;

use super::{button, call, daemon};
use crate::browser::{Browser, ENTER};
use crate::house::{self, BED};
use crate::support::{Daemon, Step, hook};

async fn ask(daemon: &Daemon, service: &str, entity_id: &str) {
    assert_eq!(daemon.service(service, json!({"entity_id": entity_id}), json!({})).await.status, 202);
}

/// Its second click comes once the page has changed under the pointer.
async fn double_click(browser: &Browser, label: &str) {
    browser.until_refreshed().await;
    tokio::time::sleep(Duration::from_millis(800)).await;
    let point = browser.middle_of(&button(label)).await;
    browser.click_at(&point, 1).await;
    browser.click_at(&point, 2).await;
    browser.until("!document.querySelector('form[aria-busy]')").await;
    browser.until_refreshed().await;
    browser.click_at(&point, 2).await;
}

#[tokio::test]
async fn a_double_tap_or_a_tap_as_the_list_shifts_approves_no_other_call() {
    let daemon = house::linked(daemon().await).await;
    for lock in ["lock.back_door", "lock.front_door", "lock.kitchen_door"] {
        ask(&daemon, "lock.unlock", lock).await;
    }
    let browser = Browser::logged_in(&daemon, "approvals").await;
    double_click(&browser, "Approve Unlock Back Door").await;
    browser.sees("#notices .good", "Approved and done").await;

    // The tap is made in the page itself, so that it comes at once however slow the machine is.
    browser.evaluate("new MutationObserver(() => document.querySelectorAll('.approval').length == 1 && !window.tapped && (window.tapped =
        document.querySelector('.approval button').dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true, detail: 1})) + ''))
        .observe(document.querySelector('#live'), {childList: true, subtree: true})").await;
    let id = daemon.get("/v1/approvals").await.json[0]["id"].take();
    daemon.post(&format!("/v1/approvals/{}/deny", id.as_str().unwrap()), json!({})).await;
    browser.sees("#notices .warn", "The page moved").await;
    assert_eq!(
        (
            daemon.rows("approval.approved").await.len(),
            daemon.get("/v1/approvals").await.json.as_array().unwrap().len()
        ),
        (1, 1)
    );
    house::switch("lock.lock", "lock.back_door").await;
}

#[tokio::test]
async fn a_double_click_deletes_one_fact_fires_once_and_switches_once() {
    house::switch("light.turn_off", BED).await;
    let daemon =
        daemon().await.triggers(&[&hook("sum", "actions: [{tool: calculator, input: {expression: '1'}}]")]);
    let daemon = house::linked(daemon).await;
    for key in ["a", "b"] {
        daemon.post("/v1/facts", json!({"key": key, "value": "x"})).await;
    }
    let browser = Browser::logged_in(&daemon, "memory").await;
    double_click(&browser, "Delete a").await;
    browser.visit(&daemon, "triggers").await;
    double_click(&browser, "Fire now sum").await;
    browser.visit(&daemon, "devices?q=bed_light").await;
    double_click(&browser, "Turn on Bed Light").await;
    browser.until_refreshed().await;
    for event_type in ["memory.fact.user_deleted", "trigger.fired", "service.called"] {
        assert_eq!(daemon.rows(event_type).await.len(), 1, "{event_type}");
    }
}

#[tokio::test]
async fn a_slow_action_shows_as_busy_and_one_that_fails_is_never_green() {
    house::switch("lock.unlock", "lock.poorly_installed_door").await;
    let daemon = house::linked(daemon().await).await;
    let browser = Browser::logged_in(&daemon, "devices?q=poorly").await;
    browser.press("Lock Poorly").await;
    browser.sees("#notices .busy", "Lock Poorly Installed Door…").await;
    browser.sees("#notices .warn", "Poorly Installed Door did not confirm, and is jammed.").await;

    ask(&daemon, "switch.turn_on", "switch.flaky_plug").await;
    house::switch("input_boolean.turn_on", "input_boolean.plug_offline").await;
    daemon.sees("switch.flaky_plug", "unavailable").await;
    browser.visit(&daemon, "approvals").await;
    browser.press("Approve").await;
    browser.sees("#notices .bad", "unavailable").await;
    house::switch("input_boolean.turn_off", "input_boolean.plug_offline").await;
    browser.sees("#settled", "Approved, but it failed").await;
    for page in ["approvals", "activity", "audit"] {
        browser.visit(&daemon, page).await;
        assert_eq!(
            browser.evaluate("document.querySelector('main .good:not(#link)')?.outerHTML").await,
            json!(null),
            "{page}"
        );
    }
}

#[tokio::test]
async fn covers_climate_and_brightness_are_worked_through_the_policy() {
    let daemon = house::linked(daemon().await).await;
    let browser = Browser::logged_in(&daemon, "devices").await;
    browser.sees("[data-entity='binary_sensor.front_door']", "closed").await;
    for (input, value, entity_id, attribute, expected) in [
        ("The brightness of Bed Light", "40", BED, "brightness", json!(102)),
        ("The temperature of HeatPump", "18.5", "climate.heatpump", "temperature", json!(18.5)),
    ] {
        browser.fill(&format!("[aria-label='{input}']"), &format!("{value}{ENTER}")).await;
        crate::support::until(input, async || {
            (daemon.get(&format!("/v1/devices/{entity_id}")).await.json["attributes"][attribute] == expected)
                .then_some(())
        })
        .await;
    }
    house::switch("cover.open_cover", "cover.garage_door").await;
    browser.press("Close Garage Door").await;
    browser.sees("#notices", "Garage Door closed.").await;
    browser.press("Turn off Decorative Lights").await;
    browser.sees("#notices .bad", "The policy does not allow switch.turn_off").await;
}

#[tokio::test]
async fn a_chat_outlives_its_page_and_shows_what_came_of_its_approval() {
    house::switch("lock.lock", "lock.back_door").await;
    let daemon = house::linked(daemon().await).await;
    let browser = Browser::logged_in(&daemon, "chat").await;
    let cue = daemon.model.cue([
        call("lock.unlock", "lock.back_door"),
        Step::Trickle("It is **asked** for. <b>Wait</b>", " a little."),
    ]);
    browser.keys("[name=text]", &format!("Let me in. {cue}{ENTER}")).await;
    browser.sees("#messages strong", "asked").await;
    browser.visit(&daemon, "approvals").await;
    daemon.model.release();
    daemon.await_rows("chat.completed", 1).await;
    browser.press("Approve").await;
    browser.sees("#notices", "Approved and done").await;

    let daemon = daemon.crash_and_start().await;
    browser.visit(&daemon, "chat").await;
    for text in ["Let me in.", "<b>Wait</b> a little.", "Approved and done: Unlock Back Door."] {
        browser.sees("#messages", text).await;
    }
    house::switch("lock.lock", "lock.back_door").await;
}

#[tokio::test]
async fn an_edit_outlasts_a_refresh_and_no_fact_is_doubled_or_overwritten_unseen() {
    let daemon = daemon().await.start().await;
    let set =
        async |key: &str, value: &str| daemon.post("/v1/facts", json!({"key": key, "value": value})).await;
    for key in ["w", "x", "y", "z"] {
        set(key, &"long ".repeat(190)).await;
    }
    set("dog", "Rex").await;
    let browser = Browser::logged_in(&daemon, "memory").await;
    browser.sees("#facts", "w no room in the prompt").await;

    browser.fill("[aria-label='The value of dog']", "Fido").await;
    set("cat", "Tom").await;
    set("dog", "Max").await;
    browser.sees("#facts", "cat").await;
    browser.press("Save dog").await;
    browser.sees("#notices .bad", "has been changed to “Max” meanwhile").await;
    browser.until("document.querySelector('[name=was][value=Max]')").await;
    browser.press("Save dog").await;
    browser.sees("#notices .good", "Saved dog.").await;

    browser.keys("#new-fact [name=key]", &format!("DOG\tRover{ENTER}")).await;
    browser.sees("#notices", "There is a fact dog already, which is “Fido”").await;
}
