//! The real Home Assistant, reached behind the daemon's back.

use serde_json::{Value, json};

use crate::provided;
use crate::support::{Daemon, Reply, request, until};

pub(crate) const BED: &str = "light.bed_light";

pub(crate) async fn daemon(policy: &str) -> Daemon {
    Daemon::new()
        .await
        .set("HA__URL", provided("HA_URL"))
        .set("HA__TOKEN", provided("HA_TOKEN"))
        .policy(policy)
}

pub(crate) async fn linked(daemon: Daemon) -> Daemon {
    let daemon = daemon.start().await;
    daemon.actor("home.link", "running").await;
    daemon.actor("triggers.ha_events", "running").await;
    daemon
}

fn rest(method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
    crate::client()
        .request(method, format!("{}/api/{path}", provided("HA_URL")))
        .bearer_auth(provided("HA_TOKEN"))
}

pub(crate) async fn state(entity_id: &str) -> Value {
    request(rest(reqwest::Method::GET, &format!("states/{entity_id}"))).await.json["state"].take()
}

pub(crate) async fn switch(service: &str, entity_id: &str) {
    call(service, json!({"entity_id": entity_id})).await;
}

pub(crate) async fn call(service: &str, data: Value) {
    let path = format!("services/{}", service.replace('.', "/"));
    assert_eq!(request(rest(reqwest::Method::POST, &path).json(&data)).await.status, 200);
}

/// Returns once the daemon has noticed.
pub(crate) async fn restart(daemon: &Daemon) {
    // It may hang up before it answers.
    let _ = rest(reqwest::Method::POST, "services/homeassistant/restart").send().await;
    daemon.actor("home.link", "waiting").await;
}

impl Daemon {
    pub(crate) async fn service(&self, name: &str, target: Value, data: Value) -> Reply {
        let (domain, service) = name.split_once('.').unwrap();
        self.post(
            "/v1/devices/services",
            json!({"domain": domain, "service": service, "target": target, "data": data}),
        )
        .await
    }

    pub(crate) async fn sees(&self, entity_id: &str, state: &str) {
        let path = format!("/v1/devices/{entity_id}");
        until("the mirror follows", async || (self.get(&path).await.json["state"] == state).then_some(()))
            .await;
    }
}
