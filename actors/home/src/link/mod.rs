//! `home.link`: the actor that owns the connection and keeps the mirror up to date.

mod connection;
mod fill_mirror;
pub(crate) mod probe;
pub(crate) mod protocol;
mod socket;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use caesar_gate::ToolError;
use caesar_store::Store;
use caesar_supervisors::{Actor, Context, Fault, Reply};
use caesar_types::event::{HomeConnected, HomeDisconnected};
use caesar_types::{EntityId, HomeEvent};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use self::connection::Connection;
pub(crate) use self::connection::Listener;
use self::protocol::Command;
pub(crate) use self::protocol::SubscriptionMessage;
use crate::mirror::{RawState, parse_fields_without_tokens};
use crate::{EntityState, Home, SubscriptionId, Update};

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
pub(crate) enum Request {
    SendCommand {
        command: Command,
        reply: Reply<Result<Box<RawValue>, ToolError>>,
    },
    Subscribe {
        command: Command,
        listener: Option<Listener>,
        reply: Reply<Result<SubscriptionId, ToolError>>,
    },
}

pub(crate) fn is_always_subscribed(event_type: &str) -> bool {
    event_type == "state_changed" || REGISTRY_EVENTS.contains(&event_type)
}

/// Announces the end of a connection when it is dropped, even if the link never finished starting.
struct DisconnectOnDrop {
    home: Home,
}

impl Drop for DisconnectOnDrop {
    fn drop(&mut self) {
        // Under the lock, so that a new subscriber learns of it either here or from its snapshot.
        let _mirror = self.home.inner.mirror.write();
        if self.home.inner.connection_number.send_if_modified(|connection| connection.take().is_some()) {
            let _ = self.home.inner.updates.send(Update::Disconnected);
        }
    }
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
    _disconnect_guard: DisconnectOnDrop,
}

impl Actor for Link {
    type Args = LinkArgs;
    type Message = Request;

    async fn start(
        LinkArgs { home, store, has_connected }: LinkArgs,
        context: &mut Context<Self>,
    ) -> Result<Self, Fault> {
        let (socket, version) = socket::open(&home.inner.settings).await?;
        let (connection, stream) = Connection::new(socket, home.inner.settings.timeout);
        let (connection, registry_changed) = (Arc::new(connection), Arc::new(Notify::new()));
        context.spawn({
            let (connection, home, registry_changed) =
                (connection.clone(), home.clone(), registry_changed.clone());
            async move {
                let why = connection
                    .read_until_closed(stream, |event| handle_event(&home, event, &registry_changed))
                    .await;
                Err(Fault::waiting(format!("lost Home Assistant: {why}")))
            }
        });
        let _disconnect_guard = DisconnectOnDrop { home: home.clone() };
        subscribe_and_load_mirror(&connection, &home).await.map_err(Fault::waiting)?;
        context.spawn(keep_alive(connection.clone()));

        context.spawn(refresh_registry_on_change(connection.clone(), home, registry_changed));

        let connected_event = HomeConnected { ha_version: version };
        store.audit(if has_connected.swap(true, Relaxed) {
            caesar_types::Event::HomeReconnected(connected_event)
        } else {
            caesar_types::Event::HomeConnected(connected_event)
        });
        Ok(Self { connection, store, _disconnect_guard })
    }

    async fn handle(&mut self, request: Request, context: &mut Context<Self>) -> Result<(), Fault> {
        let connection = self.connection.clone();
        context.spawn_job(async move {
            match request {
                Request::SendCommand { command, reply } => {
                    _ = reply.send(connection.send_command(command).await)
                }
                Request::Subscribe { command, listener, reply } => {
                    _ = reply.send(connection.subscribe(command, listener).await.map(SubscriptionId))
                }
            }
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
async fn subscribe_and_load_mirror(connection: &Connection, home: &Home) -> Result<(), ToolError> {
    fill_mirror::wait_until_running(connection).await?;
    subscribe(connection, "state_changed").await?;
    for event_type in REGISTRY_EVENTS {
        if let Err(error) = subscribe(connection, event_type).await {
            tracing::debug!(%error, event_type, "cannot follow a registry; it is refreshed now and then");
        }
    }
    fill_mirror::load_registry(connection, home).await?;
    static NEXT_CONNECTION_NUMBER: AtomicU64 = AtomicU64::new(0);
    fill_mirror::load_states(connection, home, NEXT_CONNECTION_NUMBER.fetch_add(1, Relaxed)).await
}

async fn subscribe(connection: &Connection, event_type: &str) -> Result<IgnoredAny, ToolError> {
    connection.send_command(Command::SubscribeEvents { event_type: event_type.to_owned() }).await
}

fn handle_event(home: &Home, event: SubscriptionMessage<'_>, registry_changed: &Notify) {
    #[derive(Deserialize)]
    struct StateChanged {
        entity_id: EntityId,
        new_state: Option<RawState>,
    }

    let (Some(event_type), Some(data)) = (event.event_type.as_deref(), event.data) else { return };
    if REGISTRY_EVENTS.contains(&event_type) {
        registry_changed.notify_one();
    } else if event_type == "state_changed" {
        match serde_json::from_str(data.get()) {
            Ok(StateChanged { new_state: Some(state), .. }) => {
                let state = Arc::new(EntityState::from(state));
                // Published under the lock, so that a new subscriber sees the change exactly once: as an
                // update or in the mirror.
                let mut mirror = home.inner.mirror.write();
                mirror.set_state(state.clone());
                let _ = home.inner.updates.send(Update::StateChanged(state));
            }
            Ok(StateChanged { entity_id, new_state: None }) => {
                let mut mirror = home.inner.mirror.write();
                mirror.remove(&entity_id);
                let _ = home.inner.updates.send(Update::EntityRemoved(entity_id));
            }
            Err(error) => tracing::warn!(%error, "skipped a state from Home Assistant"),
        }
        return;
    }
    let event = HomeEvent {
        event_type: event_type.to_owned(),
        data: parse_fields_without_tokens(data, event_type),
        context: event.context(),
    };
    let _ = home.inner.updates.send(Update::Event(Arc::new(event)));
}

/// A connection that a router has silently dropped looks idle until something is sent.
async fn keep_alive(connection: Arc<Connection>) -> Result<(), Fault> {
    loop {
        sleep(PING_INTERVAL).await;
        connection.send_command::<IgnoredAny>(Command::Ping).await.map_err(Fault::waiting)?;
    }
}

async fn refresh_registry_on_change(
    connection: Arc<Connection>,
    home: Home,
    changed: Arc<Notify>,
) -> Result<(), Fault> {
    loop {
        let _ = timeout(REGISTRY_REFRESH_INTERVAL, changed.notified()).await;
        sleep(REGISTRY_DEBOUNCE).await;
        fill_mirror::load_registry(&connection, &home).await.map_err(Fault::waiting)?;
    }
}
