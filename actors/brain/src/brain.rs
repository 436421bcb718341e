//! The handle through which chats and runs are started.

use std::sync::{Arc, LazyLock};

use caesar_channels::Channels;
use caesar_config::Settings;
use caesar_config::agents::Agents;
use caesar_gate::Gate;
use caesar_home::SessionHome;
use caesar_legion::plugin::PluginHooks;
use caesar_llm::Gateway;
use caesar_memory::Memory;
use caesar_store::Store;
use caesar_supervisors::{Pool, Supervisor};
use parking_lot::RwLock;

use crate::answer_inbox;
use crate::chat::CHAT_DURATION;
use crate::chat_limits::Admission;

/// Sessions beyond those of chats. Runs use far fewer.
const SESSIONS_FOR_RUNS: u32 = 64;

#[derive(Clone)]
pub struct Brain {
    pub(crate) settings: Arc<Settings>,
    pub(crate) llm: Gateway,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) memory: Memory,
    pub(crate) home: SessionHome,
    pub(crate) hooks: PluginHooks,
    pub(crate) channels: Channels,
    pub(crate) agents: Arc<RwLock<Arc<Agents>>>,

    /// The temporary actors that run turns and runs.
    pub(crate) sessions: Pool,
    /// Chats are limited here and runs in the runner, so that neither can crowd out the other.
    pub(crate) admission: Admission,
}

impl Brain {
    #[expect(clippy::too_many_arguments, reason = "it takes each subsystem that a session uses")]
    pub fn new(
        settings: Arc<Settings>,
        llm: Gateway,
        gate: Gate,
        store: Store,
        memory: Memory,
        home: SessionHome,
        hooks: PluginHooks,
        channels: Channels,
    ) -> Self {
        LazyLock::force(&CHAT_DURATION);
        let max_chats = settings.server.max_chats;
        Self {
            settings,
            llm,
            gate,
            store,
            memory,
            home,
            hooks,
            channels,
            agents: Arc::default(),

            // A cancelled session holds its pool slot for a moment, so the pool is twice the limit.
            sessions: Pool::new("brain.session", 2 * (max_chats + SESSIONS_FOR_RUNS)),
            admission: Admission::new(max_chats),
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        let supervisor = Supervisor::new("brain").with(self.sessions.clone());
        if self.channels.is_empty() { supervisor } else { supervisor.with(answer_inbox::child(self)) }
    }
}
