//! The handle through which the rest of CAESAR sees the house.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::{Registries, Subscription};
use caesar_config::Policy;
use caesar_config::settings::HomeAssistant;
use caesar_gate::{HouseTimeZone, ToolError, ToolErrorKind};
use caesar_store::Store;
use caesar_supervisors::{Address, Child, State};
use caesar_types::{CallLimits, EntityId, HomeEvent, RunId};
use chrono_tz::Tz;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{broadcast, watch};

use crate::hidden_entities::hidden_error;
use crate::link::protocol::{Command, ServiceAnswer};
use crate::link::{Link, LinkArgs, Listener, Request};
use crate::mirror::{MetadataCache, Mirror, Snapshot, not_found, run_blocking};
use crate::prompt_outline::Outline;
use crate::tools::ToolEntityKind;
use crate::{ChangeContext, EntityState, SubscriptionId};

/// How long a turn waits for a link that is still starting.
const LINK_START_TIMEOUT: Duration = Duration::from_secs(2);

/// Published after it has been applied to the mirror.
#[derive(Clone)]
pub enum Update {
    StateChanged(Arc<EntityState>),
    EntityRemoved(EntityId),
    /// Every state was loaded afresh, and any of them may have changed unseen.
    StatesReloaded(Arc<[Arc<EntityState>]>, Arc<dyn Registries>),
    RegistriesChanged(Arc<dyn Registries>),
    Disconnected,
    /// An event other than a state change, of a type that is [subscribed](Home::subscribe) to.
    Event(Arc<HomeEvent>),
    /// A trigger that is subscribed to has fired, with this `trigger` variable.
    Triggered {
        subscription: Subscription,
        trigger: Arc<Value>,
        context: ChangeContext,
    },
    /// A call is on its way for this run. A change that it causes may be published before its answer.
    CallSent(RunId),
    /// That call is over. With the id of its context, if Home Assistant answered.
    CallNoLongerInFlight(RunId, Option<String>),
}

/// Publishes the start of a run's call, and its end when it is dropped.
struct CallInFlight<'a> {
    home: &'a Home,
    run: RunId,
    context_id: Option<String>,
}

impl Drop for CallInFlight<'_> {
    fn drop(&mut self) {
        let _ = self
            .home
            .inner
            .updates
            .send(Update::CallNoLongerInFlight(self.run.clone(), self.context_id.take()));
    }
}

#[derive(Clone)]
pub struct Home {
    pub(crate) inner: Arc<HomeInner>,
}

pub(crate) struct HomeInner {
    pub(crate) settings: HomeAssistant,
    pub(crate) mirror: RwLock<Mirror>,
    pub(crate) updates: broadcast::Sender<Update>,
    /// Counts the connections that have been made, and is `None` between two.
    pub(crate) connection_number: watch::Sender<Option<u64>>,
    link: Address<Request>,
    outline: MetadataCache<Outline>,
    /// Which kinds of entity the model may see, so that a tool with none to work on is not offered.
    pub(crate) visible_entity_kinds: MetadataCache<BTreeSet<ToolEntityKind>>,
    /// For suggesting near names to a model.
    visible_ids: MetadataCache<Vec<EntityId>>,
}

impl Home {
    pub fn new(settings: HomeAssistant) -> Self {
        let (link, updates) = (Address::new("home.link", 256), broadcast::Sender::new(4096));
        Self {
            inner: Arc::new(HomeInner {
                settings,
                mirror: RwLock::default(),
                updates,
                link,
                connection_number: watch::Sender::default(),
                outline: MetadataCache::new(),
                visible_entity_kinds: MetadataCache::new(),
                visible_ids: MetadataCache::new(),
            }),
        }
    }

    /// The `home.link` actor, to add to the supervision tree.
    pub fn link_actor(&self, store: &Store) -> Child {
        // Every step of the start has its own deadline, and missing one means waiting, not a crash.
        let start_deadline = Duration::from_secs(60) + 30 * self.inner.settings.timeout;
        Child::actor::<Link>(&self.inner.link, LinkArgs::new(self, store))
            .start_deadline(start_deadline)
            .concurrency(64)
    }

    pub fn is_connected(&self) -> bool {
        self.inner.link.state() == State::Running
    }

    /// A subscriber that lags can start again from [`snapshot_and_updates`](Self::snapshot_and_updates).
    pub fn updates(&self) -> broadcast::Receiver<Update> {
        self.inner.updates.subscribe()
    }

    /// The house as an [`Update::StatesReloaded`] if the link is up, and the updates from exactly that moment on.
    pub fn snapshot_and_updates(&self) -> (Option<Update>, broadcast::Receiver<Update>) {
        let mirror = self.inner.mirror.read();
        let snapshot = Update::StatesReloaded(mirror.states().cloned().collect(), mirror.registry().clone());
        (self.inner.connection_number.borrow().and(Some(snapshot)), self.updates())
    }

    /// Which connection is up, if one is. Subscriptions end with their connection.
    pub fn watch_connection_number(&self) -> watch::Receiver<Option<u64>> {
        self.inner.connection_number.subscribe()
    }

    /// Waits until the link is ready, or its timeout has passed.
    pub async fn until_ready(&self) {
        drop(self.live_mirror().await);
    }

    /// A connection is announced a moment before the link takes commands. This waits out that moment.
    pub async fn until_link_takes_commands(&self) {
        while self.inner.connection_number.borrow().is_some() && !self.is_connected() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// Sends a command that changes the house. If it is a run's, the engine is told which changes are
    /// its doing.
    pub(crate) async fn send_action(
        &self,
        command: Command,
        origin: &caesar_gate::Origin,
    ) -> Result<ServiceAnswer, ToolError> {
        let mut in_flight = origin.decision_id.run().map(|run| {
            let _ = self.inner.updates.send(Update::CallSent(run.clone()));
            CallInFlight { home: self, run: run.clone(), context_id: None }
        });
        let answer = self.send_command::<Option<ServiceAnswer>>(command).await?.unwrap_or_default();
        if let Some(call) = &mut in_flight {
            call.context_id = Some(answer.context.id.clone());
        }
        Ok(answer)
    }

    /// Sends a command that starts a subscription. Without a `listener`, its events are published as updates.
    pub(crate) async fn start_subscription(
        &self,
        command: Command,
        listener: Option<Listener>,
    ) -> Result<SubscriptionId, ToolError> {
        self.inner
            .link
            .call(|reply| Request::Subscribe { command, listener, reply }, 2 * self.inner.settings.timeout)
            .await?
    }

    pub async fn states(&self) -> Result<Vec<Arc<EntityState>>, ToolError> {
        Ok(self.live_mirror().await?.states().cloned().collect())
    }

    /// The house as automations see it.
    pub async fn house(&self) -> Result<caesar_automation::House, ToolError> {
        let mirror = self.live_mirror().await?;
        Ok(caesar_automation::House::connected(mirror.states().cloned(), mirror.registry().clone()))
    }

    pub async fn state(&self, entity_id: &str) -> Result<Arc<EntityState>, ToolError> {
        let snapshot = {
            let mirror = self.live_mirror().await?;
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

    /// Fails if the entity does not exist, or is hidden from the model.
    pub async fn check_visible(&self, entity_id: &EntityId, policy: &Arc<Policy>) -> Result<(), ToolError> {
        self.visible_states(std::slice::from_ref(entity_id), policy).await.map(drop)
    }

    /// The states of these entities. Fails if one does not exist, or is hidden from the model.
    pub(crate) async fn visible_states(
        &self,
        entity_ids: &[EntityId],
        policy: &Arc<Policy>,
    ) -> Result<Snapshot, ToolError> {
        let found = {
            let mirror = self.live_mirror().await?;
            let registry = mirror.registry().clone();
            let visible = |id| mirror.state(id).filter(|state| registry.is_visible(state, policy)).cloned();
            let states: Result<Vec<_>, _> = entity_ids.iter().map(|id| visible(id).ok_or(id)).collect();
            states.map(|states| Snapshot { states, registry })
        };
        match found {
            Ok(snapshot) => Ok(snapshot),
            Err(hidden) if self.inner.mirror.read().state(hidden).is_some() => Err(hidden_error(hidden)),
            Err(unknown) => Err(self.no_such_entity(unknown, policy).await),
        }
    }

    /// The error for an unknown entity, with the nearest names that the model may see.
    pub(crate) async fn no_such_entity(&self, entity_id: &str, policy: &Arc<Policy>) -> ToolError {
        let list_visible_ids = |snapshot: &Snapshot, policy: &Policy| {
            snapshot.visible(policy).map(|entity| entity.entity_id.clone()).collect()
        };
        let known = self.inner.visible_ids.get(&self.inner.mirror, policy, list_visible_ids).await;
        let entity_id = entity_id.to_owned();
        run_blocking(move || not_found("entity", &entity_id, known.iter().map(EntityId::as_str))).await
    }

    /// What the model may know of the house, by area. It changes only when the house or the policy does.
    pub async fn outline(&self, policy: &Arc<Policy>, limits: &CallLimits) -> String {
        // If the link is down, the last known layout is better than none.
        self.wait_for_link().await;
        self.inner.outline.get(&self.inner.mirror, policy, Outline::new).await.text(limits)
    }

    /// Waits briefly for a link that is starting, and returns whether it is up.
    pub(crate) async fn wait_for_link(&self) -> bool {
        self.inner.link.ready(LINK_START_TIMEOUT).await.is_ok()
    }

    pub fn name_of(&self, entity_id: &str) -> Option<String> {
        Some(self.inner.mirror.read().state(entity_id)?.name().to_owned())
    }

    pub fn device_class_of(&self, entity_id: &str) -> Option<String> {
        self.inner.mirror.read().state(entity_id)?.device_class().map(Into::into)
    }

    /// The name of an entity's area.
    pub fn area_name_of(&self, entity_id: &str) -> Option<String> {
        let mirror = self.inner.mirror.read();
        Some(mirror.registry().areas.get(&mirror.registry().entity_location(entity_id).area?)?.name.clone())
    }

    /// Home Assistant's time zone. `None` until the link has loaded a valid one.
    pub fn time_zone(&self) -> Option<Tz> {
        self.inner.mirror.read().registry().time_zone
    }

    pub fn house_tz(&self) -> HouseTimeZone {
        HouseTimeZone(self.time_zone())
    }

    /// Whether the model may see this entity. One that is gone counts as hidden.
    pub fn is_visible(&self, entity_id: &str, policy: &Policy) -> bool {
        let mirror = self.inner.mirror.read();
        mirror.state(entity_id).is_some_and(|entity| mirror.registry().is_visible(entity, policy))
    }

    /// The mirror, provided that it is live.
    pub(crate) async fn live_mirror(&self) -> Result<RwLockReadGuard<'_, Mirror>, ToolError> {
        self.inner
            .link
            .ready(self.inner.settings.timeout)
            .await
            .map_err(|error| ToolErrorKind::Offline.because(error))?;
        Ok(self.inner.mirror.read())
    }

    /// Sends one WebSocket command.
    pub(crate) async fn send_command<T: DeserializeOwned>(&self, command: Command) -> Result<T, ToolError> {
        let answer = self
            .inner
            .link
            .call(|reply| Request::SendCommand { command, reply }, 2 * self.inner.settings.timeout)
            .await??;
        serde_json::from_str(answer.get()).map_err(|error| {
            ToolErrorKind::OutcomeUnknown.because(format!("Home Assistant's answer cannot be read: {error}"))
        })
    }
}
