//! The handle through which chats and runs are started.

use std::sync::{Arc, LazyLock, OnceLock};

use caesar_config::Settings;
use caesar_config::agents::Agents;
use caesar_gate::Gate;
use caesar_home::HomeView;
use caesar_legion::plugin::PluginHooks;
use caesar_llm::Gateway;
use caesar_memory::Memory;
use caesar_store::Store;
use caesar_supervisors::{Pool, Supervisor};
use parking_lot::RwLock;

use crate::GoalRunner;
use crate::admission::Admission;
use crate::chat::CHAT_DURATION;
use crate::runner::{self, MAX_RUNS};

#[derive(Clone)]
pub struct Brain {
    pub(crate) settings: Arc<Settings>,
    pub(crate) llm: Gateway,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) memory: Memory,
    pub(crate) home: HomeView,
    pub(crate) hooks: PluginHooks,
    pub(crate) agents: Arc<RwLock<Arc<Agents>>>,
    pub(crate) goal_runner: Arc<OnceLock<Box<dyn GoalRunner>>>,
    /// The temporary actors that run turns and runs.
    pub(crate) sessions: Pool,
    /// Chats are limited here and runs in the runner, so that neither can crowd out the other.
    pub(crate) admission: Admission,
}

impl Brain {
    pub fn new(
        settings: Arc<Settings>,
        llm: Gateway,
        gate: Gate,
        store: Store,
        memory: Memory,
        home: HomeView,
        hooks: PluginHooks,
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
            agents: Arc::default(),
            goal_runner: Arc::default(),
            // A cancelled session holds its pool slot for a moment, so the pool is twice the limit.
            sessions: Pool::new("brain.session", 2 * (max_chats + MAX_RUNS)),
            admission: Admission::new(max_chats),
        }
    }

    /// Goals are built on the brain, so they are connected afterwards. Only the first call counts.
    pub fn set_goal_runner(&self, goal_runner: impl GoalRunner) {
        let _ = self.goal_runner.set(Box::new(goal_runner));
    }

    pub fn supervisor(&self) -> Supervisor {
        Supervisor::new("brain").with(self.sessions.clone()).with(runner::child(self))
    }
}
