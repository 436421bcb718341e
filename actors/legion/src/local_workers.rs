//! The workers on this machine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{HookCall, Permit, ToolError, ToolSpec};
use caesar_supervisors::{Address, Reply};
use parking_lot::RwLock;
use serde_json::Value;

const MAILBOX_CAPACITY: usize = 1024;
/// Added to a worker's own timeout, to allow for its startup and for time spent queued.
const QUEUE_ALLOWANCE: Duration = Duration::from_secs(30);

pub(crate) struct WorkerCall {
    pub(crate) request: WorkerRequest,
    pub(crate) reply: Reply<Result<Value, ToolError>>,
}

/// What a worker is asked to do. Either kind needs a permit.
pub(crate) enum WorkerRequest {
    Tool { capability: String, permit: Permit },
    Hook(Permit<HookCall>),
}

impl WorkerRequest {
    /// The name by which a plugin knows the tool, and its input.
    pub(crate) fn name_and_input(&self) -> (&str, &Value) {
        match self {
            Self::Tool { capability, permit } => (capability, permit.input()),
            Self::Hook(permit) => (permit.input().name.as_str(), &permit.input().input),
        }
    }
}

/// One tool, and the name by which its worker knows it.
#[derive(Clone)]
pub(crate) struct OfferedTool {
    pub(crate) capability: String,
    pub(crate) spec: Arc<ToolSpec>,
}

#[derive(Clone)]
pub(crate) struct LocalWorker {
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) address: Address<WorkerCall>,
    /// Empty until a plugin has listed its tools.
    pub(crate) offered_tools: Vec<OfferedTool>,
    pub(crate) call_timeout: Duration,
}

impl LocalWorker {
    pub(crate) fn new(id: &str, version: &str, timeout: Duration) -> Self {
        let address = Address::new(&format!("legion.{id}"), MAILBOX_CAPACITY);
        Self {
            id: id.to_owned(),
            version: version.to_owned(),
            address,
            offered_tools: Vec::new(),
            call_timeout: timeout + QUEUE_ALLOWANCE,
        }
    }

    pub(crate) async fn call(&self, request: WorkerRequest) -> Result<Value, ToolError> {
        self.address.call(|reply| WorkerCall { request, reply }, self.call_timeout).await?
    }
}

#[derive(Clone, Default)]
pub(crate) struct LocalWorkers(Arc<RwLock<BTreeMap<String, Arc<LocalWorker>>>>);

impl LocalWorkers {
    pub(crate) fn put(&self, worker: LocalWorker) -> Arc<LocalWorker> {
        let worker = Arc::new(worker);
        self.0.write().insert(worker.id.clone(), worker.clone());
        worker
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.write().remove(id);
    }

    pub(crate) fn get(&self, id: &str) -> Option<Arc<LocalWorker>> {
        self.0.read().get(id).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<LocalWorker>> {
        self.0.read().values().cloned().collect()
    }
}
