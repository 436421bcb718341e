//! Just enough of Home Assistant's WebSocket API to drop a link on cue, or to send events very fast.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{broadcast, mpsc};
use tokio_tungstenite::tungstenite::{Error, Message};

#[derive(Clone)]
pub(crate) struct House {
    pub(crate) url: String,
    /// When each service call came.
    pub(crate) calls: broadcast::Sender<Instant>,
    inner: Arc<Mutex<Inner>>,
}

#[derive(Default)]
struct Inner {
    states: BTreeMap<String, Value>,
    link: Option<mpsc::UnboundedSender<Value>>,
    is_down: bool,
    /// By entity, each as seconds since 1970 and a state.
    history: BTreeMap<String, Vec<(f64, String)>>,
    /// By entity.
    automations: BTreeMap<String, Value>,
}

impl House {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let house = Self { url, calls: broadcast::Sender::new(1024), inner: Arc::default() };
        let server = house.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                if !server.inner.lock().is_down {
                    let _ = server.converse(stream).await;
                }
            }
        });
        house
    }

    pub(crate) fn put(&self, entity_id: &str, state: &str) {
        let attributes =
            json!({"friendly_name": entity_id, "device_class": "power", "unit_of_measurement": "W"});
        let new = json!({
            "entity_id": entity_id,
            "state": state,
            "attributes": attributes,
            "context": {"id": "house"},
        });
        let mut inner = self.inner.lock();
        let old = inner.states.insert(entity_id.to_owned(), new.clone());
        let data = json!({"entity_id": entity_id, "old_state": old, "new_state": new});
        drop(inner);
        self.fire("state_changed", data);
    }

    pub(crate) fn remove(&self, entity_id: &str) {
        let old = self.inner.lock().states.remove(entity_id);
        self.fire("state_changed", json!({"entity_id": entity_id, "old_state": old, "new_state": null}));
    }

    pub(crate) fn fire(&self, event_type: &str, data: Value) {
        if let Some(link) = &self.inner.lock().link {
            let _ = link.send(json!({"event": {"event_type": event_type, "data": data}}));
        }
    }

    /// Adds a state as it is, for the next link to load.
    pub(crate) fn put_raw(&self, state: Value) {
        self.inner.lock().states.insert(state["entity_id"].as_str().unwrap().into(), state);
    }

    /// Adds to what its recorder has. An entity's states must come in order of time.
    pub(crate) fn record(&self, entity_id: &str, at: chrono::DateTime<chrono::Utc>, state: &str) {
        let point = (at.timestamp_micros() as f64 / 1e6, state.to_owned());
        self.inner.lock().history.entry(entity_id.into()).or_default().push(point);
    }

    /// Adds or replaces one of its own automations, which it never runs.
    pub(crate) fn put_automation(&self, entity_id: &str, config: Value) {
        self.put_raw(json!({"entity_id": entity_id, "state": "on", "attributes": {"id": config["id"]}}));
        self.inner.lock().automations.insert(entity_id.into(), config);
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        let mut inner = self.inner.lock();
        (inner.is_down, inner.link) = (is_down, None);
    }

    async fn converse(&self, stream: TcpStream) -> Result<(), Error> {
        stream.set_nodelay(true)?;
        let mut socket = tokio_tungstenite::accept_async(stream).await?;
        let text = |message: Value| Message::text(message.to_string());
        socket.send(text(json!({"type": "auth_required"}))).await?;
        socket.next().await;
        socket.send(text(json!({"type": "auth_ok"}))).await?;
        let (link, mut outgoing) = mpsc::unbounded_channel();
        self.inner.lock().link = Some(link);
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                count = outgoing.recv_many(&mut batch, 256) => {
                    if count == 0 {
                        return Ok(());
                    }
                    socket.send_all(&mut futures_util::stream::iter(batch).map(text).map(Ok)).await?;
                }
                command = socket.next() => match command.transpose()? {
                    Some(Message::Text(command)) => self.answer(&serde_json::from_str(&command).unwrap()),
                    _ => return Ok(()),
                },
            }
        }
    }

    fn answer(&self, command: &Value) {
        let inner = self.inner.lock();
        let result = match command["type"].as_str().unwrap() {
            "get_config" => json!({"state": "RUNNING"}),
            "get_states" => inner.states.values().cloned().collect(),
            "get_services" => json!({"siren": {"sound": {}}, "light": {"turn_on": {"target": {}}}}),
            "call_service" => {
                let _ = self.calls.send(Instant::now());
                json!({"context": {"id": "call"}})
            }
            "automation/config" => {
                json!({"config": inner.automations[command["entity_id"].as_str().unwrap()]})
            }
            "history/history_during_period" => recorded(&inner.history, command),
            _ => json!([]),
        };
        let _ = inner.link.as_ref().map(|link| link.send(json!({"id": command["id"], "result": result})));
    }
}

fn recorded(history: &BTreeMap<String, Vec<(f64, String)>>, command: &Value) -> Value {
    let [start, end] = ["start_time", "end_time"].map(|key| {
        let time: chrono::DateTime<chrono::Utc> = command[key].as_str().unwrap().parse().unwrap();
        time.timestamp_micros() as f64 / 1e6
    });
    let of_entity = |(entity_id, points): (&String, &Vec<(f64, String)>)| {
        let [first, last] = [start, end].map(|time| points.partition_point(|(at, _)| *at < time));
        let at_start = points[..first].last().filter(|_| command["include_start_time_state"] == true);
        let states = at_start.into_iter().chain(&points[first..last]);
        (
            entity_id.clone(),
            states.map(|(at, state)| json!({"s": state, "a": {}, "lu": at.max(start)})).collect::<Value>(),
        )
    };
    history
        .iter()
        .filter(|(id, _)| command["entity_ids"].as_array().unwrap().contains(&json!(id)))
        .map(of_entity)
        .collect()
}
