//! The real Home Assistant, reached behind the daemon's back.

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;

use crate::provided;
use crate::support::{Daemon, Reply, request, until};

pub(crate) const BED: &str = "light.bed_light";

/// The policy that `caesar init` writes.
pub(crate) const STARTER_POLICY: &str = include_str!("../../config/templates/policy.yaml");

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

pub(crate) fn rest(method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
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

/// Fills in one of Home Assistant's one-page forms, and gives the id of the entry that it makes.
pub(crate) async fn set_up(flow: &str, handler: Value, fields: Value) -> String {
    let path = format!("config/config_entries/{flow}");
    let begun = request(rest(reqwest::Method::POST, &path).json(&json!({"handler": handler}))).await;
    let path = format!("{path}/{}", begun.json["flow_id"].as_str().unwrap_or_else(|| panic!("{begun:?}")));
    let ended = request(rest(reqwest::Method::POST, &path).json(&fields)).await;
    assert_eq!(ended.json["type"], "create_entry", "{ended:?}");
    ended.json["result"]["entry_id"].as_str().unwrap_or_default().to_owned()
}

/// Opens a WebSocket, and sends one command on it.
pub(crate) async fn send(mut command: Value) -> WebSocketStream<TcpStream> {
    let address = provided("HA_URL").replace("http://", "");
    let stream = TcpStream::connect(&address).await.unwrap();
    let (mut socket, _) =
        tokio_tungstenite::client_async(format!("ws://{address}/api/websocket"), stream).await.unwrap();
    command["id"] = 1.into();
    for message in [json!({"type": "auth", "access_token": provided("HA_TOKEN")}), command] {
        socket.next().await;
        socket.send(message.to_string().into()).await.unwrap();
    }
    socket
}

pub(crate) async fn receive(socket: &mut WebSocketStream<TcpStream>) -> Value {
    socket.next().await.unwrap().unwrap().to_text().unwrap().parse().unwrap()
}

/// Sends one WebSocket command, and gives its result and, for a pipeline, the events of its run.
pub(crate) async fn command(command: Value) -> Vec<Value> {
    let mut socket = send(command.clone()).await;
    let mut answers = Vec::new();
    loop {
        let answer = receive(&mut socket).await;
        assert_ne!(answer["success"], false, "{answer}");
        let is_last = command["type"] != "assist_pipeline/run" || answer["event"]["type"] == "run-end";
        answers.push(answer);
        if is_last {
            return answers;
        }
    }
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
