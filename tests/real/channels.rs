//! `examples/garage.yaml` over each channel, with a crash between the question and the answer.

use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Daemon, OWNER_ID, Telegram, request, serve, until};
use crate::{client, house, provided};

const GARAGE: &str = "cover.garage_door";
const QUESTION: &str = "The garage has been open for ten minutes.";

async fn garage_daemon() -> Daemon {
    let example = include_str!("../../examples/garage.yaml");
    let example = example.replace("00:10:00", "00:00:01").replace("camera.garage", "camera.demo_camera");
    house::daemon("{allowed_tools: [notify], allowed_services: [cover.close_cover]}")
        .await
        .automations(&example)
}

/// Opens the garage, and crashes once the question has gone out.
async fn ask_and_crash(daemon: Daemon) -> Daemon {
    house::switch("cover.close_cover", GARAGE).await;
    let daemon = house::linked(daemon).await;
    daemon.sees(GARAGE, "closed").await;
    house::switch("cover.open_cover", GARAGE).await;
    daemon.await_rows("message.sent", 1).await;
    let daemon = daemon.crash_and_start().await;
    daemon.actor("home.link", "running").await;
    assert_eq!(house::state(GARAGE).await, "open");
    daemon
}

async fn assert_closed_once(daemon: &Daemon) {
    daemon.await_rows("trigger.completed", 1).await;
    daemon.sees(GARAGE, "closed").await;
    assert_eq!(daemon.await_rows("service.called", 1).await.len(), 1);
    assert_eq!(daemon.rows("message.answered").await.len(), 1);
}

#[tokio::test]
async fn the_garage_is_closed_by_telegram() {
    let telegram = Telegram::start().await;
    let daemon = ask_and_crash(garage_daemon().await.telegram(&telegram)).await;
    let question = telegram.await_message(OWNER_ID, QUESTION).await;
    assert_eq!(question["photo"], true);
    telegram.press(OWNER_ID, &question, "Close").await;
    assert_closed_once(&daemon).await;
    assert_eq!(telegram.texts(OWNER_ID), [QUESTION]);
}

#[tokio::test]
async fn the_garage_is_closed_by_ntfy() {
    let daemon = garage_daemon().await;
    let (url, topic) = (daemon.url.clone(), format!("garage-{}", fastrand::u64(..)));
    let daemon =
        daemon.set("TOOLS__NOTIFY__BASE_URL", provided("NTFY_URL")).set("TOOLS__NOTIFY__TOPIC", &topic);
    let daemon = ask_and_crash(daemon.set("SERVER__PUBLIC_URL", url)).await;

    // One line of JSON for each message, so this parses only if there is one.
    let messages = || request(client().get(format!("{}/{topic}/json?poll=1", provided("NTFY_URL"))));
    let question = messages().await.json;
    assert_eq!(
        (&question["message"], &question["attachment"]["type"]),
        (&json!(QUESTION), &json!("image/jpeg"))
    );
    let close = &question["actions"][0];
    for status in [200, 409] {
        let press = client().post(close["url"].as_str().unwrap());
        let secret = close["headers"]["authorization"].as_str().unwrap();
        assert_eq!(request(press.header("Authorization", secret)).await.status, status);
    }
    assert_closed_once(&daemon).await;
    assert_eq!(messages().await.json, question);
}

/// A phone that is registered through Home Assistant's own API. It stands in for the push service too.
struct Phone {
    service: String,
    webhook_id: String,
    pushes: Arc<Mutex<Vec<Value>>>,
}

impl Phone {
    async fn register() -> Self {
        let (name, pushes) = (format!("phone_{}", fastrand::u32(..)), Arc::new(Mutex::new(Vec::new())));
        let received = pushes.clone();
        let push = post(async move |Json(push): Json<Value>| {
            received.lock().push(push);
            (axum::http::StatusCode::CREATED, Json(json!({})))
        });
        let registration = json!({
            "device_id": name, "device_name": name, "app_id": "test", "app_name": "Test", "app_version": "1",
            "manufacturer": "Test", "model": "Test", "os_name": "Android", "os_version": "16",
            "supports_encryption": false,
            "app_data": {"push_token": name, "push_url": serve(Router::new().route("/", push)).await},
        });
        let registered =
            request(house::rest(Method::POST, "mobile_app/registrations").json(&registration)).await;
        let service = format!("mobile_app_{name}");
        until("the phone has a service", async || {
            request(house::rest(Method::GET, "services")).await.text.find(&service)
        })
        .await;
        Self { service, webhook_id: registered.json["webhook_id"].as_str().unwrap().to_owned(), pushes }
    }

    async fn await_push(&self, text: &str) -> Value {
        let is_wanted = |push: &&Value| push["message"].as_str().unwrap().contains(text);
        until("the phone is told", async || self.pushes.lock().iter().find(is_wanted).cloned()).await
    }

    async fn press(&self, push: &Value, title: &str, reply_text: Option<&str>) {
        let actions = push["data"]["actions"].as_array().unwrap();
        let action = &actions.iter().find(|action| action["title"] == title).unwrap()["action"];
        let event = json!({"type": "fire_event", "data": {
            "event_type": "mobile_app_notification_action",
            "event_data": {"action": action, "reply_text": reply_text},
        }});
        let webhook = client().post(format!("{}/api/webhook/{}", provided("HA_URL"), self.webhook_id));
        assert_eq!(request(webhook.json(&event)).await.status, 200);
    }

    /// Presses again until the press is recorded, since the daemon may not have subscribed yet.
    async fn answer(&self, daemon: &Daemon, push: &Value, title: &str) {
        until("the press is recorded", async || {
            self.press(push, title, None).await;
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            daemon.rows("message.answered").await.pop()
        })
        .await;
    }
}

#[tokio::test]
async fn the_garage_is_closed_by_the_companion_app_and_a_typed_reply_is_answered() {
    let phone = Phone::register().await;
    let daemon =
        garage_daemon().await.set("CHANNELS__APP__SERVICES__OWNER", format!("notify.{}", phone.service));
    let daemon = ask_and_crash(daemon).await;
    let question = phone.await_push(QUESTION).await;
    assert_eq!(question["data"]["image"], "/api/camera_proxy/camera.demo_camera");
    phone.answer(&daemon, &question, "Close").await;
    assert_closed_once(&daemon).await;

    phone.press(&question, "Reply", Some("who left it like that?")).await;
    phone.await_push("Hello.").await;
    assert!(daemon.model.requests()[0].to_string().contains(QUESTION));
    let (_, printed) = daemon.set("CHANNELS__APP__SERVICES__OWNER", "notify.lost").cli(&["doctor"]).await;
    assert!(printed.contains("notify.lost") && printed.contains(&phone.service), "{printed}");
}

#[tokio::test]
async fn an_approval_is_put_in_plain_words_and_answered_in_the_companion_app() {
    let phone = Phone::register().await;
    house::switch("lock.lock", "lock.back_door").await;
    let daemon = house::daemon("allowed_services: [{service: lock.unlock, require_confirm: true}]").await;
    let parcel =
        "[{id: p, alias: Parcel, triggers: [], actions: [{action: lock.unlock, entity_id: lock.back_door}]}]";
    let daemon =
        house::linked(daemon.automations(parcel).set("CHANNELS__APP__SERVICES__OWNER", &phone.service)).await;
    daemon.post("/v1/automations/p/run", json!({})).await;

    let question = phone.await_push("Unlock Back Door, asked by the automation Parcel").await;
    phone.answer(&daemon, &question, "Approve").await;
    phone.await_push("Approved and done: Unlock Back Door.").await;
    assert_eq!(house::state("lock.back_door").await, "unlocked");
    house::switch("lock.lock", "lock.back_door").await;
}
