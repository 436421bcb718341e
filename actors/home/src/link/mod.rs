//! `home.link`: the actor that owns the connection and keeps the mirror up to date.

mod connection;
mod load;
pub(crate) mod probe;
pub(crate) mod protocol;
mod socket;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use caesar_gate::{ToolError, ToolErrorKind};
use caesar_store::Store;
use caesar_supervisors::{Actor, Context, Fault, Reply};
use caesar_types::EntityId;
use caesar_types::event::{HomeConnected, HomeDisconnected};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::connection::{Connection, Event};
use self::protocol::Command;
use crate::mirror::read_fields;
use crate::{EntityState, Home, Update};

const PING_INTERVAL: Duration = Duration::from_secs(20);
/// Exposure of an entity with no registry entry changes without any event.
const REGISTRY_REFRESH_INTERVAL: Duration = Duration::from_secs(900);
/// An integration that loads changes the registries many times in a row.
const REGISTRY_DEBOUNCE: Duration = Duration::from_millis(300);
const REGISTRY_EVENTS: [&str; 8] = [
    "area_registry_updated",
    "core_config_updated",
    "device_registry_updated",
    "entity_registry_updated",
    "floor_registry_updated",
    "label_registry_updated",
    "service_registered",
    "service_removed",
];

/// A WebSocket command for the link to send, and where its answer goes.
pub(crate) struct Request {
    pub(crate) command: Command,
    pub(crate) reply: Reply<Result<Box<RawValue>, ToolError>>,
}

#[derive(Clone)]
pub(crate) struct LinkArgs {
    home: Home,
    store: Store,
    /// Outlives restarts, so that a later connection is audited as a reconnection.
    has_connected: Arc<AtomicBool>,
}

impl LinkArgs {
    pub(crate) fn new(home: &Home, store: &Store) -> Self {
        Self { home: home.clone(), store: store.clone(), has_connected: Arc::default() }
    }
}

pub(crate) struct Link {
    connection: Arc<Connection>,
    store: Store,
}

impl Actor for Link {
    type Args = LinkArgs;
    type Message = Request;

    async fn start(
        LinkArgs { home, store, has_connected }: LinkArgs,
        context: &mut Context<Self>,
    ) -> Result<Self, Fault> {
        let (socket, version) = socket::open(&home.0.settings).await?;
        let (connection, stream) = Connection::new(socket, home.0.settings.timeout);
        let (connection, registry_changed) = (Arc::new(connection), Arc::new(Notify::new()));
        context.spawn({
            let (connection, home, registry_changed) =
                (connection.clone(), home.clone(), registry_changed.clone());
            async move {
                let why =
                    connection.read(stream, |event| handle_event(&home, event, &registry_changed)).await;
                Err(Fault::waiting(format!("lost Home Assistant: {why}")))
            }
        });
        synchronise(&connection, &home).await.map_err(Fault::waiting)?;
        context.spawn(keep_alive(connection.clone()));
        context.spawn(follow_events(connection.clone(), home.clone()));
        context.spawn(follow_registry(connection.clone(), home, registry_changed));

        let row = HomeConnected { ha_version: version };
        store.audit(if has_connected.swap(true, Relaxed) {
            caesar_types::Event::HomeReconnected(row)
        } else {
            caesar_types::Event::HomeConnected(row)
        });
        Ok(Self { connection, store })
    }

    async fn handle(
        &mut self,
        Request { command, reply }: Request,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let connection = self.connection.clone();
        context.spawn_job(async move {
            let _ = reply.send(connection.ask(command).await);
            Ok(())
        });
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.store.audit(caesar_types::Event::HomeDisconnected(HomeDisconnected {}));
    }
}

/// Subscribes first, so that no change falls between the snapshot and the events.
async fn synchronise(connection: &Connection, home: &Home) -> Result<(), ToolError> {
    load::wait_until_running(connection).await?;
    subscribe(connection, "state_changed").await?;
    for event_type in REGISTRY_EVENTS {
        if let Err(error) = subscribe(connection, event_type).await {
            tracing::debug!(%error, event_type, "cannot follow a registry; it is refreshed now and then");
        }
    }
    load::registry(connection, home).await?;
    load::states(connection, home).await
}

async fn subscribe(connection: &Connection, event_type: &str) -> Result<IgnoredAny, ToolError> {
    connection.ask(Command::SubscribeEvents { event_type: event_type.to_owned() }).await
}

fn handle_event(home: &Home, event: Event<'_>, registry_changed: &Notify) {
    #[derive(Deserialize)]
    struct StateChanged {
        entity_id: EntityId,
        new_state: Option<Arc<EntityState>>,
    }

    if REGISTRY_EVENTS.contains(&event.event_type.as_str()) {
        registry_changed.notify_one();
    } else if event.event_type == "state_changed" {
        match serde_json::from_str(event.data.get()) {
            Ok(StateChanged { new_state: Some(state), .. }) => {
                // Published under the lock, so that a new subscriber sees the change exactly once: as an
                // update or in the mirror.
                let mut mirror = home.0.mirror.write();
                mirror.put(state.clone());
                let _ = home.0.updates.send(Update::State(state));
            }
            Ok(StateChanged { entity_id, new_state: None }) => {
                let mut mirror = home.0.mirror.write();
                mirror.remove(&entity_id);
                let _ = home.0.updates.send(Update::Removed(entity_id));
            }
            Err(error) => tracing::warn!(%error, "skipped a state from Home Assistant"),
        }
        return;
    }
    if home.0.followed_event_types.borrow().contains(&event.event_type) {
        let data = read_fields(event.data, &event.event_type);
        let context =
            event.context.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
        let event = crate::Event { event_type: event.event_type, data, context };
        let _ = home.0.updates.send(Update::Event(Arc::new(event)));
    }
}

/// A connection that a router has silently dropped looks idle until something is sent.
async fn keep_alive(connection: Arc<Connection>) -> Result<(), Fault> {
    loop {
        sleep(PING_INTERVAL).await;
        connection.ask::<IgnoredAny>(Command::Ping).await.map_err(Fault::waiting)?;
    }
}

async fn follow_events(connection: Arc<Connection>, home: Home) -> Result<(), Fault> {
    let mut wanted = home.0.followed_event_types.subscribe();
    let mut subscribed: BTreeSet<_> = REGISTRY_EVENTS.map(String::from).into();
    loop {
        let new: Vec<_> = wanted.borrow_and_update().difference(&subscribed).cloned().collect();
        for event_type in new {
            match subscribe(&connection, &event_type).await {
                Err(error) if error.kind != ToolErrorKind::Failed => return Err(Fault::waiting(error)),
                Err(error) => {
                    tracing::warn!(%error, event_type, "only an administrator's token may follow this event")
                }
                Ok(_) => {}
            }
            subscribed.insert(event_type);
        }
        wanted.changed().await.map_err(Fault::error)?;
    }
}

async fn follow_registry(connection: Arc<Connection>, home: Home, changed: Arc<Notify>) -> Result<(), Fault> {
    loop {
        let _ = timeout(REGISTRY_REFRESH_INTERVAL, changed.notified()).await;
        sleep(REGISTRY_DEBOUNCE).await;
        load::registry(&connection, &home).await.map_err(Fault::waiting)?;
    }
}
