//! The workers on this machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{Origin, ToolError, ToolSpec};
use caesar_supervisors::{Address, Reply};
use parking_lot::RwLock;
use serde_json::Value;

const MAILBOX: usize = 1024;
/// On top of a worker's own timeout, for its start and its queue.
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Call {
    pub(crate) capability: String,
    pub(crate) input: Value,
    /// `None` for the engine's own questions, and for a task from another machine.
    pub(crate) origin: Option<Arc<Origin>>,
    pub(crate) reply: Reply<Result<Value, ToolError>>,
}

/// One tool, and the name by which its worker knows it.
#[derive(Clone)]
pub(crate) struct Offer {
    pub(crate) capability: String,
    pub(crate) spec: Arc<ToolSpec>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) address: Address<Call>,
    /// Empty until a plugin has listed its tools.
    pub(crate) offers: Vec<Offer>,
    pub(crate) deadline: Duration,
}

impl Member {
    pub(crate) fn new(id: &str, version: &str, timeout: Duration) -> Self {
        let address = Address::new(&format!("legion.{id}"), MAILBOX);
        Self {
            id: id.to_owned(),
            version: version.to_owned(),
            address,
            offers: Vec::new(),
            deadline: timeout + QUEUE_PATIENCE,
        }
    }

    pub(crate) async fn call(
        &self,
        capability: &str,
        input: Value,
        origin: Option<Arc<Origin>>,
    ) -> Result<Value, ToolError> {
        self.address
            .call(|reply| Call { capability: capability.to_owned(), input, origin, reply }, self.deadline)
            .await?
    }
}

#[derive(Clone, Default)]
pub(crate) struct Roster(Arc<RwLock<BTreeMap<String, Arc<Member>>>>);

impl Roster {
    pub(crate) fn put(&self, member: Member) -> Arc<Member> {
        let member = Arc::new(member);
        self.0.write().insert(member.id.clone(), member.clone());
        member
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.write().remove(id);
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<Member>> {
        self.0.read().get(id).cloned()
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.0.read().values().cloned().collect()
    }
}
