//! A page says when it, a file or a worker is not as it should be.

use rustix::process::Signal;
use serde_json::json;

use super::daemon;
use crate::browser::Browser;
use crate::house;
use crate::support::hook;

const CRASHING_PLUGIN: &str = "
import os
def read_sensor(): raise KeyError('the_cause')
def step(n): step(n - 1) if n else read_sensor()
def start(): step(2)
def main(): start()
if not os.path.exists('mended'): main()
os.execv(PROGRAM, [PROGRAM, ''])";

#[tokio::test]
async fn a_page_goes_on_updating_under_a_selection_and_says_when_it_is_out_of_date() {
    let daemon = house::linked(daemon().await).await;
    daemon.post("/v1/goals", json!({"goal": "First goal", "plugin": "gridworld"})).await;
    let browser = Browser::logged_in(&daemon, "goals").await;
    browser.evaluate("(document.querySelector('details').open = true, getSelection().selectAllChildren(document.querySelector('.one-line')))").await;
    daemon.post("/v1/goals", json!({"goal": "Second goal", "plugin": "gridworld"})).await;
    browser.sees("#live", "Second goal").await;
    let kept = browser
        .evaluate(
            "[getSelection().toString(), document.querySelector('details[open] .one-line').textContent]",
        )
        .await;
    assert_eq!(kept, json!(["First goal", "First goal"]));

    let mut daemon = daemon;
    for page in ["", "audit"] {
        browser.visit(&daemon, page).await;
        daemon = daemon.stop(Signal::TERM).await;
        browser.sees("body.stale #stale", "This page is out of date. It last updated at").await;
        daemon = daemon.start().await;
        browser.until("document.querySelector('#stale:empty')").await;
    }
}

#[tokio::test]
async fn a_broken_file_is_shown_with_the_version_that_is_in_force() {
    let daemon = daemon().await.triggers(&[&hook("good", "prompt: Hello")]).start().await;
    let browser = Browser::logged_in(&daemon, "settings").await;
    daemon.write("policy.yaml", "allowed_services: [light.*\n");
    daemon.write("triggers.yaml", "triggers: [{id: good, cron: never}]");
    for text in [
        "policy.yaml",
        "The version that was loaded at",
        "triggers.yaml",
        "the last valid version stays in force",
    ] {
        browser.sees("#banners", text).await;
    }
    browser.press("Reload the files").await;
    browser.sees("#notices .bad", "policy.yaml").await;
}

#[tokio::test]
async fn a_quarantined_plugin_shows_the_end_of_its_traceback_and_a_mended_one_an_old_error() {
    let daemon = daemon().await.set("SUPERVISION__MAX_RESTARTS", 2);
    let manifest = "worker_id = 'ping'\nversion = '1'\nrequires_caesar = '>=2'\ncapabilities = ['ping']\ncommand = ['python3', 'worker.py']";
    daemon.write("plugins/ping/plugin.toml", manifest);
    daemon.write(
        "plugins/ping/worker.py",
        &format!("PROGRAM = {:?}{CRASHING_PLUGIN}", *crate::support::PROGRAM),
    );
    let daemon = daemon.start().await;
    let browser = Browser::logged_in(&daemon, "").await;
    for (page, part) in [("", "#tree"), ("workers", "[data-worker=ping]")] {
        browser.visit(&daemon, page).await;
        browser.sees(part, "It crashed too often, so it is left stopped. It is tried again in 0").await;
        browser.sees(part, "\nKeyError: 'the_cause'").await;
    }
    daemon.write("plugins/ping/mended", "");
    browser.press("Restart legion.ping").await;
    browser.sees("[data-worker=ping] summary", "An old error, at").await;
}
