//! The handle through which chats are held and runs are run.

use std::sync::{Arc, LazyLock, OnceLock};

use caesar_config::agents::Agents;
use caesar_gate::Gate;
use caesar_llm::Gateway;
use caesar_memory::Memory;
use caesar_store::Store;
use caesar_supervisors::{Address, Child, Pool, Supervisor};
use parking_lot::RwLock;
use tokio::sync::Semaphore;

use crate::chat::DURATION;
use crate::runner::{MAX_RUNS, Runner};
use crate::{Advisers, Pursuer, Surroundings};

#[derive(Clone)]
pub struct Brain {
    pub(crate) llm: Gateway,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) memory: Memory,
    pub(crate) surroundings: Arc<dyn Surroundings>,
    pub(crate) advisers: Arc<dyn Advisers>,
    pub(crate) agents: Arc<RwLock<Arc<Agents>>>,
    pub(crate) pursuer: Arc<OnceLock<Box<dyn Pursuer>>>,
    pub(crate) sessions: Pool,
    /// Chats and runs are capped apart, so that neither can crowd out the other.
    pub(crate) chat_seats: Arc<Semaphore>,
}

impl Brain {
    pub fn new(
        llm: Gateway,
        gate: Gate,
        store: Store,
        memory: Memory,
        surroundings: impl Surroundings,
        advisers: impl Advisers,
        max_chats: u32,
    ) -> Self {
        LazyLock::force(&DURATION);
        // A session that was killed keeps its place for a moment, hence the slack.
        let sessions = Pool::new("brain.session", 2 * (max_chats + MAX_RUNS));
        let chat_seats = Arc::new(Semaphore::new(max_chats as usize));
        Self {
            llm,
            gate,
            store,
            memory,
            surroundings: Arc::new(surroundings),
            advisers: Arc::new(advisers),
            agents: Arc::default(),
            pursuer: Arc::default(),
            sessions,
            chat_seats,
        }
    }

    pub fn leave_goals_to(&self, pursuer: impl Pursuer) {
        let _ = self.pursuer.set(Box::new(pursuer));
    }

    pub fn supervisor(&self) -> Supervisor {
        let runner = Child::actor::<Runner>(&Address::new("brain.runner", 1), self.clone());
        Supervisor::new("brain").with(self.sessions.clone()).with(runner)
    }
}
