//! `demo.house`: a few devices behind just enough of Home Assistant's WebSocket API.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use caesar_supervisors::{Child, Fault, Heartbeat};
use chrono::Utc;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::{Error, Message};

/// Entity id, name, area, state and device class.
const DEVICES: [(&str, &str, &str, &str, Option<&str>); 8] = [
    ("light.kitchen", "Kitchen Lights", "Kitchen", "off", None),
    ("light.hall", "Hall Light", "Hall", "off", None),
    ("light.floor_lamp", "Floor Lamp", "Living Room", "on", None),
    ("light.bedside", "Bedside Lamp", "Bedroom", "off", None),
    ("fan.bedroom", "Ceiling Fan", "Bedroom", "off", None),
    ("sensor.bedroom", "Bedroom Temperature", "Bedroom", "19.5", Some("temperature")),
    ("lock.front_door", "Front Door", "Hall", "locked", None),
    ("cover.garage", "Garage Door", "Garage", "closed", Some("garage")),
];
const MAX_CONNECTIONS: usize = 8;

#[derive(Clone)]
pub(super) struct SimulatedHouse {
    listener: Arc<TcpListener>,
    states: Arc<Mutex<Vec<Value>>>,
}

impl SimulatedHouse {
    pub(super) fn bind() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let states = DEVICES.map(|(entity_id, name, _, state, class)| {
            let unit = if class == Some("temperature") { Some("°C") } else { None };
            let attributes =
                json!({"friendly_name": name, "device_class": class, "unit_of_measurement": unit});
            json!({"entity_id": entity_id, "state": state, "attributes": attributes})
        });
        Ok(Self { listener: Arc::new(listener), states: Arc::new(Mutex::new(states.into())) })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub(super) fn child(&self) -> Child {
        Child::task("demo.house", self.clone(), async |house, heartbeat| {
            house.accept(heartbeat).await.map_err(Fault::error)
        })
    }

    async fn accept(self, heartbeat: Heartbeat) -> io::Result<()> {
        heartbeat.ready();
        let (listener, mut connections) =
            (tokio::net::TcpListener::from_std(self.listener.try_clone()?)?, JoinSet::new());
        loop {
            tokio::select! {
                accepted = heartbeat.wait(listener.accept()), if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(self.clone().serve_connection(accepted?.0));
                }
                Some(_) = heartbeat.wait(connections.join_next()) => {}
            }
        }
    }

    async fn serve_connection(self, stream: TcpStream) -> Result<(), Error> {
        stream.set_nodelay(true)?;
        let mut socket = tokio_tungstenite::accept_async(stream).await?;
        socket.send(Message::text(json!({"type": "auth_required"}).to_string())).await?;
        while let Some(Message::Text(command)) = socket.next().await.transpose()? {
            for message in self.answer_command(&serde_json::from_str(&command).unwrap_or_default()) {
                socket.send(Message::text(message.to_string())).await?;
            }
        }
        Ok(())
    }

    fn answer_command(&self, command: &Value) -> Vec<Value> {
        let (area_id, mut messages) = (|area: &str| area.to_lowercase().replace(' ', "_"), Vec::new());
        let result = match command["type"].as_str().unwrap_or_default() {
            "auth" => return vec![json!({"type": "auth_ok", "ha_version": "simulated"})],
            "get_config" => json!({"state": "RUNNING"}),
            "get_states" => json!(*self.states.lock()),
            "get_services" => {
                let service = json!({"target": {}});
                let services =
                    |names: &[&str]| names.iter().map(|&name| (name, service.clone())).collect::<Value>();
                let on_off_services = services(&["turn_on", "turn_off", "toggle"]);
                json!({
                    "light": on_off_services,
                    "fan": on_off_services,
                    "lock": services(&["lock", "unlock"]),
                    "cover": services(&["open_cover", "close_cover"]),
                })
            }
            "config/area_registry/list" => {
                let names = DEVICES.map(|(_, _, area, ..)| area);
                names.map(|name| json!({"area_id": area_id(name), "name": name})).into()
            }
            "config/entity_registry/list" => {
                let options = json!({"conversation": {"should_expose": true}});
                let entry = |id, area| json!({"entity_id": id, "area_id": area_id(area), "options": options});
                DEVICES.map(|(id, _, area, ..)| entry(id, area)).into()
            }
            "call_service" => {
                let context = json!({"id": uuid::Uuid::new_v4().simple().to_string()});
                messages = self.apply_call(command, &context);
                json!({"context": context})
            }
            _ => json!([]),
        };
        messages.push(json!({"id": command["id"], "type": "result", "success": true, "result": result}));
        messages
    }

    /// Gives an event for each device that the call reaches.
    fn apply_call(&self, call: &Value, context: &Value) -> Vec<Value> {
        let is_target = |state: &&mut Value| {
            call["target"]["entity_id"].as_array().is_some_and(|ids| ids.contains(&state["entity_id"]))
        };
        let change = |state: &mut Value| {
            state["state"] = match call["service"].as_str().unwrap_or_default() {
                "lock" => "locked",
                "unlock" => "unlocked",
                "open_cover" => "open",
                "close_cover" => "closed",
                "turn_off" => "off",
                "toggle" if state["state"] == "on" => "off",
                _ if call["service_data"]["brightness_pct"] == 0 => "off",
                _ => "on",
            }
            .into();
            if let Some(percent) = call["service_data"]["brightness_pct"].as_f64() {
                state["attributes"]["brightness"] = ((percent * 2.55).round() as u8).into();
            }
            (state["context"], state["last_changed"]) = (context.clone(), json!(Utc::now()));
            let data = json!({"entity_id": state["entity_id"], "new_state": state});
            json!({"type": "event", "event": {"event_type": "state_changed", "data": data}})
        };
        self.states.lock().iter_mut().filter(is_target).map(change).collect()
    }
}
