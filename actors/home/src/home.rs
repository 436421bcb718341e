//! The handle through which the rest of CAESAR sees the house.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::Policy;
use caesar_config::settings::HomeAssistant;
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_store::Store;
use caesar_supervisors::{Address, Child, State};
use caesar_types::{EntityId, TriggerId};
use chrono_tz::Tz;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::{broadcast, watch};

use crate::call_contexts::CallContexts;
use crate::link::protocol::Command;
use crate::link::{Link, LinkArgs, Request};
use crate::mirror::{LayoutCache, Mirror, Snapshot, not_found, run_blocking};
use crate::{ChangeContext, EntityState, outline};

/// How long a turn waits for a link that is still starting.
const LINK_START_TIMEOUT: Duration = Duration::from_secs(2);

/// Published after it has been applied to the mirror.
#[derive(Debug, Clone)]
pub enum Update {
    State(Arc<EntityState>),
    Removed(EntityId),
    /// Every state was loaded afresh, and any of them may have changed unseen.
    Reloaded(Arc<[Arc<EntityState>]>),
    /// One of the types given to [`Home::follow_events`].
    Event(Arc<Event>),
}

/// An event from Home Assistant's event bus, other than a state change.
#[derive(Debug, Clone)]
pub struct Event {
    pub event_type: String,
    pub data: Map<String, Value>,
    pub context: ChangeContext,
}

#[derive(Clone)]
pub struct Home(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: HomeAssistant,
    pub(crate) mirror: RwLock<Mirror>,
    pub(crate) updates: broadcast::Sender<Update>,
    pub(crate) followed_event_types: watch::Sender<BTreeSet<String>>,
    pub(crate) call_contexts: CallContexts,
    link: Address<Request>,
    outline: LayoutCache<String>,
    /// For suggesting near names to a model.
    visible_ids: LayoutCache<Vec<EntityId>>,
    pub(crate) reflex_index: LayoutCache<Arc<caesar_reflex::EntityIndex>>,
}

impl Home {
    pub fn new(settings: HomeAssistant) -> Self {
        let (link, updates) = (Address::new("home.link", 256), broadcast::Sender::new(4096));
        Self(Arc::new(Shared {
            settings,
            mirror: RwLock::default(),
            updates,
            link,
            followed_event_types: watch::Sender::default(),
            call_contexts: CallContexts::default(),
            outline: LayoutCache::new(),
            visible_ids: LayoutCache::new(),
            reflex_index: LayoutCache::new(),
        }))
    }

    /// The `home.link` actor, to add to the supervision tree.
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
        self.0.followed_event_types.send_replace(event_types.into_iter().collect());
    }

    /// Whether a recent call by one of this trigger's runs led to a change or an event.
    pub async fn was_caused_by(&self, trigger_id: &TriggerId, cause: &ChangeContext) -> bool {
        self.0.call_contexts.has_caused(trigger_id, cause).await
    }

    pub async fn states(&self) -> Result<Vec<Arc<EntityState>>, ToolError> {
        Ok(self.mirror().await?.states().cloned().collect())
    }

    pub async fn state(&self, entity_id: &str) -> Result<Arc<EntityState>, ToolError> {
        let snapshot = {
            let mirror = self.mirror().await?;
            match mirror.state(entity_id) {
                Some(state) => return Ok(state.clone()),
                None => mirror.snapshot(),
            }
        };
        let entity_id = entity_id.to_owned();
        Err(run_blocking(move || {
            not_found("entity", &entity_id, snapshot.states.iter().map(|state| &*state.entity_id))
        })
        .await)
    }

    /// The states of these entities. One that the model may not see is reported as not found.
    pub(crate) async fn visible_states(
        &self,
        entity_ids: &[EntityId],
        policy: &Arc<Policy>,
    ) -> Result<Snapshot, ToolError> {
        let found = {
            let mirror = self.mirror().await?;
            let registry = mirror.registry().clone();
            let visible = |id| mirror.state(id).filter(|state| registry.is_visible(state, policy)).cloned();
            let states: Result<Vec<_>, _> = entity_ids.iter().map(|id| visible(id).ok_or(id)).collect();
            states.map(|states| Snapshot { states, registry })
        };
        match found {
            Ok(snapshot) => Ok(snapshot),
            Err(unknown) => Err(self.no_such_entity(unknown, policy).await),
        }
    }

    /// The error for an unknown entity, with the nearest names that the model may see.
    pub(crate) async fn no_such_entity(&self, entity_id: &str, policy: &Arc<Policy>) -> ToolError {
        let list = |snapshot: &Snapshot, policy: &Policy| {
            snapshot.visible(policy).map(|entity| entity.entity_id.clone()).collect()
        };
        let known = self.0.visible_ids.get(&self.0.mirror, policy, list).await;
        let entity_id = entity_id.to_owned();
        run_blocking(move || not_found("entity", &entity_id, known.iter().map(EntityId::as_str))).await
    }

    /// What the model may know of the house, by area. It changes only when the house or the policy does.
    pub async fn outline(&self, policy: &Arc<Policy>) -> Arc<String> {
        // If the link is down, the last known layout is better than none.
        self.wait_for_link().await;
        self.0.outline.get(&self.0.mirror, policy, outline::render).await
    }

    /// Waits briefly for a link that is starting, and returns whether it is up.
    pub(crate) async fn wait_for_link(&self) -> bool {
        self.0.link.ready(LINK_START_TIMEOUT).await.is_ok()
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
        self.0
            .link
            .ready(self.0.settings.timeout)
            .await
            .map_err(|error| ToolErrorKind::Offline.because(error))?;
        Ok(self.0.mirror.read())
    }

    /// Sends one WebSocket command.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, command: Command) -> Result<T, ToolError> {
        let answer =
            self.0.link.call(|reply| Request { command, reply }, 2 * self.0.settings.timeout).await??;
        serde_json::from_str(answer.get()).map_err(|error| {
            ToolErrorKind::Unknown.because(format!("Home Assistant's answer cannot be read: {error}"))
        })
    }
}
