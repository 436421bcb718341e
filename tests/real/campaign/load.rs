//! Chats, webhooks and changes in the house. Each asks for one side effect, with a mark of its own.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::stage::{ADOPTED_SENSOR, SENSOR, Stage};
use crate::house;
use crate::support::{HOOK_TOKEN, Model, Step};

const CLIENTS: usize = 3;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// What the daemon told the clients.
#[derive(Default)]
pub(super) struct Promises {
    /// The ids of the runs that it accepted.
    pub(super) accepted: Vec<String>,
    /// The marks of the requests that it refused, and of the approvals that were denied.
    pub(super) refused: Vec<String>,
}

impl Promises {
    pub(super) fn merged(mut self, other: Self) -> Self {
        self.accepted.extend(other.accepted);
        self.refused.extend(other.refused);
        self
    }
}

pub(super) struct Load {
    clients: JoinSet<Promises>,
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
                let mut promises = Promises::default();
                while !stop.is_cancelled() {
                    client.ask(&mut promises).await;
                    sleep(Duration::from_millis(client.random.u64(..200))).await;
                }
                promises
            });
        }
        Self { clients, stop }
    }

    /// Gives the decision id of every 202.
    pub(super) async fn stop(self) -> Promises {
        self.stop.cancel();
        self.clients.join_all().await.into_iter().fold(Promises::default(), Promises::merged)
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
    async fn ask(&mut self, promises: &mut Promises) -> Option<()> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let mark = format!("mark-{}-{}", std::process::id(), NEXT.fetch_add(1, Relaxed));
        let set_sensor = async |sensor: &str, state: &str| {
            house::rest(Method::POST, &format!("states/{sensor}"))
                .json(&json!({"state": state}))
                .send()
                .await
                .ok()
                .map(drop)
        };
        let (path, body) = match self.random.u8(..32) {
            0..=1 => return set_sensor(SENSOR, &mark).await,
            2..=3 => return set_sensor(ADOPTED_SENSOR, &format!("adopted-{mark}")).await,
            4 => (
                if self.random.bool() { "automations/adopted/adopt" } else { "automations/adopted/release" },
                json!({}),
            ),
            5..=6 => {
                let call = json!({"domain": "todo", "service": "add_item", "target": {"entity_id": "todo.shopping_list"}, "data": {"item": mark}});
                ("devices/services", call)
            }
            7..=9 => return self.answer_an_approval(promises).await,
            10..=12 => ("hook/waits", json!({"mark": mark})),
            13..=15 => ("hook/told", json!({"say": self.model.cue([Step::say(&mark)])})),
            16..=22 => ("chat", json!({"messages": [{"role": "user", "content": self.cue(&mark)}]})),
            23..=26 => ("hook/thought", json!({"say": self.cue(&mark)})),
            _ => ("hook/fixed", json!({"mark": mark})),
        };
        let response = self.post(path, &body).await?;
        match (response.status().as_u16(), path.starts_with("hook/")) {
            (202, true) => promises
                .accepted
                .push(response.json::<Value>().await.ok()?["decision_id"].as_str()?.to_owned()),
            (400.., true) => promises.refused.push(mark),
            _ => {}
        }
        Some(())
    }

    async fn answer_an_approval(&mut self, promises: &mut Promises) -> Option<()> {
        let list = self
            .http
            .get(format!("{}/v1/approvals", self.url))
            .bearer_auth(super::stage::OWNER_TOKEN)
            .timeout(REQUEST_TIMEOUT);
        let approval = list.send().await.ok()?.json::<Value>().await.ok()?.get(0)?.clone();
        let answer = if self.random.bool() { "approve" } else { "deny" };
        let response =
            self.post(&format!("approvals/{}/{answer}", approval["id"].as_str()?), &json!({})).await?;
        if answer == "deny" && response.status() == 200 {
            promises.refused.push(approval["input"]["data"]["item"].as_str()?.to_owned());
        }
        Some(())
    }

    async fn post(&self, path: &str, body: &Value) -> Option<reqwest::Response> {
        let token = if path.starts_with("hook/") { HOOK_TOKEN } else { super::stage::OWNER_TOKEN };
        self.http
            .post(format!("{}/v1/{path}", self.url))
            .bearer_auth(token)
            .json(body)
            .timeout(REQUEST_TIMEOUT)
            .send()
            .await
            .ok()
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
