//! The dashboard in Chromium.

mod actions;
mod automations;
mod freshness;
mod lists;
mod proxy;
mod screens;

use serde_json::json;

use crate::browser::{Browser, ENTER};
use crate::house;
use crate::support::{DASHBOARD_TOKEN, Daemon, Step, until};

const POLICY: &str = "
allowed_services: [light.*, cover.*, climate.*, lock.lock, automation.*, {service: lock.unlock, require_confirm: true},
                   {service: switch.turn_on, require_confirm: true}]
allowed_tools: [calculator, get_states, gridworld_move, notify, schedule]";

async fn daemon() -> Daemon {
    house::daemon(POLICY).await.set("DASHBOARD__TOKEN", DASHBOARD_TOKEN)
}

fn call(service: &str, entity_id: &str) -> Step {
    let (domain, service) = service.split_once('.').unwrap();
    Step::call("call_service", json!({"domain": domain, "service": service, "entity_id": entity_id}))
}

fn button(label: &str) -> String {
    format!("button[aria-label^='{label}']")
}

impl Browser {
    /// Opens a page through the login, as a link to it would.
    async fn logged_in(daemon: &Daemon, page: &str) -> Self {
        let browser = Self::open().await;
        browser.emulate((1280, 860), "light").await;
        browser.visit(daemon, page).await;
        browser.keys("#token", &format!("{DASHBOARD_TOKEN}{ENTER}")).await;
        browser.sees("nav", "Overview").await;
        browser
    }

    async fn visit(&self, daemon: &Daemon, page: &str) {
        self.go(&format!("{}/dashboard/{page}", daemon.url)).await;
    }

    /// By keyboard, once the form that was last sent has settled.
    async fn press(&self, label: &str) {
        self.until("!document.querySelector('form[aria-busy]')").await;
        self.keys(&button(label), ENTER).await;
    }

    async fn fill(&self, selector: &str, text: &str) {
        let select_all = "\u{e009}a\u{e000}";
        self.keys(selector, &format!("{select_all}{text}")).await;
    }

    async fn until(&self, condition: &str) {
        until(condition, async || {
            (self.evaluate(&format!("Boolean({condition})")).await == true).then_some(())
        })
        .await;
    }

    async fn until_refreshed(&self) {
        let version = "document.querySelector('#live').dataset.version";
        self.until(&format!("{version} != {}", self.evaluate(version).await)).await;
    }
}
