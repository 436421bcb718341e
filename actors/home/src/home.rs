//! The handle through which the rest of CAESAR sees the house.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::Policy;
use caesar_config::settings::HomeAssistant;
use caesar_gate::{Failure, ToolError};
use caesar_store::Store;
use caesar_supervisors::{Address, Child, State};
use chrono_tz::Tz;
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::Value;
use tokio::sync::{broadcast, watch};

use crate::causes::Causes;
use crate::link::{Command, Link, LinkArgs};
use crate::mirror::{Derived, Mirror};
use crate::{Cause, EntityState, outline};

/// How long a turn waits for a link that is still starting.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// Published after the mirror has taken it in.
#[derive(Debug, Clone)]
pub enum Update {
    State(Arc<EntityState>),
    /// Every state was loaded afresh, and any of them may have changed unseen.
    Reloaded(Arc<[Arc<EntityState>]>),
    /// One of the types given to [`Home::follow_events`].
    Event(Arc<Event>),
}

#[derive(Debug, Clone)]
pub struct Event {
    pub event_type: String,
    pub data: Value,
    pub context: Cause,
}

#[derive(Clone)]
pub struct Home(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: HomeAssistant,
    pub(crate) mirror: RwLock<Mirror>,
    pub(crate) updates: broadcast::Sender<Update>,
    pub(crate) followed: watch::Sender<BTreeSet<String>>,
    pub(crate) causes: Causes,
    link: Address<Command>,
    outline: Derived<Arc<str>>,
    pub(crate) spoken: Derived<Arc<caesar_reflex::House>>,
}

impl Home {
    pub fn new(settings: HomeAssistant) -> Self {
        let (link, updates) = (Address::new("home.link", 256), broadcast::Sender::new(4096));
        Self(Arc::new(Shared {
            settings,
            mirror: RwLock::default(),
            updates,
            link,
            followed: watch::Sender::default(),
            causes: Causes::default(),
            outline: Derived::new(),
            spoken: Derived::new(),
        }))
    }

    pub fn link(&self, store: &Store) -> Child {
        // Every step of the start has its own deadline, and missing one means waiting, not a crash.
        let start_deadline = Duration::from_secs(60) + 30 * self.0.settings.timeout;
        Child::actor::<Link>(&self.0.link, LinkArgs::new(self, store))
            .start_deadline(start_deadline)
            .concurrency(64)
    }

    pub fn is_connected(&self) -> bool {
        self.0.link.state() == State::Running
    }

    /// A subscriber that lags can start again from [`states_and_updates`](Self::states_and_updates).
    pub fn updates(&self) -> broadcast::Receiver<Update> {
        self.0.updates.subscribe()
    }

    /// Every state, and the updates from exactly that moment on.
    pub fn states_and_updates(&self) -> (Vec<Arc<EntityState>>, broadcast::Receiver<Update>) {
        let mirror = self.0.mirror.read();
        (mirror.states().cloned().collect(), self.updates())
    }

    /// Asks for events other than state changes. Most need an administrator's token.
    pub fn follow_events(&self, event_types: impl IntoIterator<Item = String>) {
        self.0.followed.send_replace(event_types.into_iter().collect());
    }

    /// Whether a recent call by one of this trigger's runs led to a change or an event.
    pub async fn was_caused_by(&self, trigger_id: &str, cause: &Cause) -> bool {
        self.0.causes.include(trigger_id, cause).await
    }

    pub async fn states(&self) -> Result<Vec<Arc<EntityState>>, ToolError> {
        Ok(self.mirror().await?.states().cloned().collect())
    }

    pub async fn state(&self, entity_id: &str) -> Result<Arc<EntityState>, ToolError> {
        let mirror = self.mirror().await?;
        mirror.state(entity_id).cloned().ok_or_else(|| mirror.no_such_entity(entity_id, |_| true))
    }

    /// What the model may know of the house, by area. It changes only when the house or the policy does.
    pub async fn outline(&self, policy: &Arc<Policy>) -> Arc<str> {
        // The last known layout is better than none, and its prompt is already cached.
        self.settle().await;
        let mirror = self.0.mirror.read();
        self.0.outline.of(&mirror, policy, || outline::render(&mirror, policy).into())
    }

    /// Gives a link that is starting a moment, and says whether it is up.
    pub(crate) async fn settle(&self) -> bool {
        self.0.link.ready(START_PATIENCE).await.is_ok()
    }

    /// The name of an entity's area.
    pub fn area_of(&self, entity_id: &str) -> Option<String> {
        let mirror = self.0.mirror.read();
        Some(mirror.registry().areas.get(&mirror.registry().place(entity_id).area?)?.name.clone())
    }

    pub fn time_zone(&self) -> Option<Tz> {
        self.0.mirror.read().registry().time_zone
    }

    /// The mirror, provided that it is live.
    pub(crate) async fn mirror(&self) -> Result<RwLockReadGuard<'_, Mirror>, ToolError> {
        self.0.link.ready(self.0.settings.timeout).await.map_err(|error| Failure::Offline.because(error))?;
        Ok(self.0.mirror.read())
    }

    /// Sends one WebSocket command.
    pub(crate) async fn ask(&self, message: Value) -> Result<Value, ToolError> {
        self.0.link.call(|reply| Command { message, reply }, 2 * self.0.settings.timeout).await?
    }
}
