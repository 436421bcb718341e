//! The handle through which messages are sent and received.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use caesar_config::Settings;
use caesar_gate::Gate;
use caesar_home::Home;
use caesar_store::Store;
use caesar_supervisors::Supervisor;
use caesar_types::OWNER;
use parking_lot::Mutex;
use tokio::sync::{broadcast, watch};

use crate::channel::{self, Channel};
use crate::inbox::RateLimiter;
use crate::notify::NotifyTool;
use crate::{ChannelKind, MessageId, outbox};

#[derive(Clone)]
pub struct Channels {
    pub(crate) inner: Arc<ChannelsInner>,
}

pub(crate) struct ChannelsInner {
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Store,
    pub(crate) gate: Gate,
    pub(crate) home: Option<Home>,
    pub(crate) channels: BTreeMap<ChannelKind, Box<dyn Channel>>,
    /// Why each channel that cannot send now cannot.
    pub(crate) send_outages: watch::Sender<BTreeMap<ChannelKind, String>>,
    /// The channels that cannot receive now.
    pub(crate) receive_outages: Mutex<BTreeSet<ChannelKind>>,
    /// The people whose latest message was not delivered.
    pub(crate) unreachable_people: Mutex<BTreeSet<String>>,
    /// Signals that a delivery has joined the queue, or has gone back into it.
    pub(crate) delivery_queued: watch::Sender<()>,
    /// Each message of which a delivery has been settled, or whose question has been answered.
    pub(crate) message_changed: broadcast::Sender<MessageId>,
    /// Signals a new row in the inbox.
    pub(crate) inbox_changed: watch::Sender<()>,
    /// Limits how fast each person's incoming messages and presses are taken.
    pub(crate) rate_limiter: RateLimiter,
}

impl Channels {
    /// If the owner has a channel, the gate's notices go through the outbox from now on.
    pub fn new(settings: &Arc<Settings>, store: &Store, gate: &Gate, home: Option<Home>) -> Self {
        let channels = Self {
            inner: Arc::new(ChannelsInner {
                settings: settings.clone(),
                store: store.clone(),
                gate: gate.clone(),
                channels: channel::build_configured_channels(settings, home.clone()),
                home,
                send_outages: watch::Sender::default(),
                receive_outages: Mutex::default(),
                unreachable_people: Mutex::default(),
                delivery_queued: watch::Sender::default(),
                message_changed: broadcast::Sender::new(1024),
                inbox_changed: watch::Sender::default(),
                rate_limiter: RateLimiter::default(),
            }),
        };
        if channels.has_channel(OWNER) {
            gate.set_notice_tool(caesar_legion::notify_spec(&[]), channels.notify_tool());
        }
        channels
    }

    /// `None` if no channel is set up. If `should_receive` is false, incoming messages are not fetched.
    pub fn supervisor(&self, should_receive: bool) -> Option<Supervisor> {
        if self.is_empty() {
            return None;
        }
        let supervisor = Supervisor::new("channels").with(outbox::expiry_child(self));
        for &kind in self.inner.channels.keys() {
            supervisor.add(outbox::sender_child(self, kind, should_receive));
        }
        Some(supervisor)
    }

    pub fn notify_tool(&self) -> impl caesar_gate::Tool {
        NotifyTool { channels: self.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.inner.channels.is_empty()
    }

    pub fn has_channel(&self, person: &str) -> bool {
        !self.inner.settings.channels.kinds_for_person(person).is_empty()
    }

    /// The owner can also be reached through a `notify` tool of a plugin or of another machine.
    pub fn can_reach(&self, person: &str) -> bool {
        self.has_channel(person) || (person == OWNER && self.inner.gate.notice_provider().is_some())
    }

    /// `None` says that the channel receives again. Only the start of an outage is logged.
    pub(crate) fn set_receive_outage(&self, kind: ChannelKind, cause: Option<String>) {
        let mut outages = self.inner.receive_outages.lock();
        match cause {
            Some(cause) if outages.insert(kind) => tracing::warn!(cause, "the channel {kind} cannot receive"),
            Some(_) => {}
            None => _ = outages.remove(&kind),
        }
    }

    /// Why `/healthz` is degraded. That needs no token, so nobody is named.
    pub fn health_problems(&self) -> Vec<String> {
        let receive_outages = self.inner.receive_outages.lock().clone().into_iter();
        let mut problems: Vec<_> = receive_outages
            .map(|kind| format!("the channel {kind} cannot receive; `caesar doctor` says why"))
            .collect();
        if !self.inner.unreachable_people.lock().is_empty() {
            problems.push("a message was not delivered; its `message.failed` row says why".into());
        }
        problems
    }
}
