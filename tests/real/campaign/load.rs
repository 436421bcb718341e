//! Chats, webhooks and changes in the house. Each asks for one side effect, with a mark of its own.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::stage::{SENSOR, Stage};
use crate::house;
use crate::support::{HOOK_TOKEN, Model, Step};

const CLIENTS: usize = 3;

pub(super) struct Load {
    clients: JoinSet<Vec<String>>,
    stop: CancellationToken,
}

impl Load {
    pub(super) fn start(stage: &Stage, mut random: fastrand::Rng) -> Self {
        let (mut clients, stop) = (JoinSet::new(), CancellationToken::new());
        for _ in 0..CLIENTS {
            let (url, model) = (stage.daemon.url.clone(), stage.daemon.model.clone());
            let (mut client, stop) =
                (Client { http: crate::client(), url, model, random: random.fork() }, stop.clone());
            clients.spawn(async move {
                let mut accepted = Vec::new();
                while !stop.is_cancelled() {
                    accepted.extend(client.ask().await);
                    sleep(Duration::from_millis(client.random.u64(..200))).await;
                }
                accepted
            });
        }
        Self { clients, stop }
    }

    /// Gives the decision id of every 202.
    pub(super) async fn stop(self) -> Vec<String> {
        self.stop.cancel();
        self.clients.join_all().await.concat()
    }
}

struct Client {
    http: reqwest::Client,
    url: String,
    model: Model,
    random: fastrand::Rng,
}

impl Client {
    /// A request that fails is not sent again: it may have been acted on.
    async fn ask(&mut self) -> Option<String> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let mark = format!("mark-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
        let (path, body) = match self.random.u8(..8) {
            0 => {
                let _ = house::rest(Method::POST, &format!("states/{SENSOR}"))
                    .json(&json!({"state": mark}))
                    .send()
                    .await;
                return None;
            }
            1..=3 => ("chat", json!({"messages": [{"role": "user", "content": self.cue(&mark)}]})),
            4..=5 => ("hook/thought", json!({"say": self.cue(&mark)})),
            _ => ("hook/fixed", json!({"mark": mark})),
        };
        let request = self.http.post(format!("{}/v1/{path}", self.url)).bearer_auth(HOOK_TOKEN).json(&body);
        let response = request
            .timeout(Duration::from_secs(30))
            .send()
            .await
            .ok()
            .filter(|response| response.status() == 202)?;
        Some(response.json::<Value>().await.ok()?["decision_id"].as_str()?.to_owned())
    }

    /// The pause after the call is where a crash could make a run act twice.
    fn cue(&mut self, mark: &str) -> String {
        let call = match self.random.u8(..6) {
            0 => Step::call(
                "call_service",
                json!({"domain": "shopping_list", "service": "add_item", "data": {"name": mark}}),
            ),
            1..=2 => Step::call("ping", json!({"do": "note", "mark": mark})),
            _ => Step::call("notify", json!({"message": mark})),
        };
        self.model.cue([call, Step::After(Duration::from_millis(self.random.u64(..150)), Step::Echo.into())])
    }
}
