//! The remote workers that Praetor knows of, and their tools.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::manifest::check_worker_id;
use caesar_config::settings::Bus;
use caesar_gate::Provider;
use caesar_store::{Memo, Store, StoreError};
use caesar_supervisors::{Address, Child};
use caesar_types::Event;
use caesar_types::event::{WorkerJoined, WorkerLeft, WorkerRefused};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::link::{BusActor, DispatchTask, RemoteWorker};
use super::protocol::{
    Announcement, HEARTBEAT_INTERVAL, ToolDefinition, dispatch_subject, legacy_dispatch_subject,
};
use crate::builtin;
use crate::legion::WorkerContext;
use crate::local_workers::OfferedTool;
use crate::plugin::IRREPLACEABLE_TOOLS;
use crate::tool::{ToolLocation, sanitised_spec};

/// The topic of the memos that hold the announcements of CAESAR 0.4's workers. It is not a NATS subject.
const LEGACY_WORKERS_MEMO_TOPIC: &str = "old_worker";
const MAX_WORKERS: usize = 256;
const MAX_TOOLS_PER_WORKER: usize = 128;
/// After a goodbye, how long another replica has to answer the roll call.
const REPLICA_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Limits audit rows for refusals, because a refused worker retries with each heartbeat.
const REFUSAL_AUDIT_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct RemoteWorkerRegistry {
    pub(super) worker_context: WorkerContext,
    pub(super) settings: Bus,
    store: Store,
    address: Address<DispatchTask>,
    registered: Arc<Mutex<HashMap<String, RegisteredWorker>>>,
    last_refusal_audit: Arc<Mutex<Option<Instant>>>,
}

/// A worker on another machine.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RemoteWorkerInfo {
    pub worker_id: String,
    pub version: String,
    pub tools: Vec<String>,
    /// The tools that it offered and may not have.
    #[serde(rename = "refused")]
    pub refused_tools: Vec<String>,
}

struct RegisteredWorker {
    announcement: Announcement,
    /// `None` for a worker of CAESAR 0.4, which sends no heartbeat.
    expires_at: Option<Instant>,
    /// The tools last refused, so that the same refusal is not logged at each heartbeat.
    refused: Vec<String>,
}

impl RemoteWorkerRegistry {
    pub(crate) fn new(worker_context: &WorkerContext, store: &Store, settings: &Bus) -> Self {
        let address = Address::new("legion.bus", 1024);
        Self {
            worker_context: worker_context.clone(),
            settings: settings.clone(),
            store: store.clone(),
            address,
            registered: Arc::default(),
            last_refusal_audit: Arc::default(),
        }
    }

    pub(crate) fn actor(&self) -> Child {
        let start_deadline = Duration::from_secs(30) + 4 * self.settings.connect_timeout;
        Child::actor::<BusActor>(&self.address, self.clone()).start_deadline(start_deadline).concurrency(256)
    }

    /// In order of id.
    pub(crate) fn list(&self) -> Vec<RemoteWorkerInfo> {
        let describe = |RegisteredWorker { announcement, refused, .. }: &RegisteredWorker| RemoteWorkerInfo {
            worker_id: announcement.worker_id.clone(),
            version: announcement.version.clone(),
            tools: offered_tools(announcement)
                .iter()
                .map(|offered_tool| offered_tool.spec.name.clone())
                .filter(|name| !refused.contains(name))
                .collect(),
            refused_tools: refused.clone(),
        };
        let mut listed: Vec<_> = self.registered.lock().values().map(describe).collect();
        listed.sort_by(|a, b| a.worker_id.cmp(&b.worker_id));
        listed
    }

    pub(crate) fn len(&self) -> usize {
        self.registered.lock().len()
    }

    /// Registers the stored workers of CAESAR 0.4, which announce themselves only once.
    pub(super) async fn load_legacy_workers(&self) -> Result<(), StoreError> {
        let stored = self.store.reader().memos(LEGACY_WORKERS_MEMO_TOPIC).await?;
        for announcement in stored.into_values() {
            self.register_worker(announcement, true);
        }
        Ok(())
    }

    /// Registers or refreshes a worker and its tools. `is_legacy` means a worker of CAESAR 0.4.
    pub(super) fn register_worker(&self, announcement: Announcement, is_legacy: bool) {
        let (id, mut workers) = (announcement.worker_id.clone(), self.registered.lock());
        if let Err(reason) = check_worker_id(&id) {
            return self.audit_refusal(&reason);
        }
        if workers.len() >= MAX_WORKERS && !workers.contains_key(&id) {
            return self.audit_refusal(&format!("{id} must wait until one of {MAX_WORKERS} workers leaves"));
        }
        let refused = self.register_tools(&announcement, is_legacy, &workers);
        let previous_registration = workers.get(&id);
        let has_changed = previous_registration.is_none_or(|worker| {
            worker.announcement != announcement || worker.expires_at.is_none() != is_legacy
        });
        if has_changed || previous_registration.is_some_and(|worker| worker.refused != refused) {
            if !refused.is_empty() {
                tracing::warn!(
                    worker_id = id,
                    ?refused,
                    "a remote worker cannot have an id or a tool that is taken, or over {MAX_TOOLS_PER_WORKER} tools"
                );
            }
            self.worker_context.audit(Event::WorkerJoined(WorkerJoined {
                worker_id: id.clone(),
                version: announcement.version.clone(),
                capabilities: announcement.capabilities.clone(),
                refused_tools: refused.clone(),
            }));
            self.store.record_later(if is_legacy {
                Memo::set(LEGACY_WORKERS_MEMO_TOPIC, &id, &announcement)
            } else {
                Memo::remove(LEGACY_WORKERS_MEMO_TOPIC, &id)
            });
        }
        let expires_at =
            if is_legacy { None } else { Some(Instant::now() + HEARTBEAT_INTERVAL.mul_f64(3.2)) };
        workers.insert(id, RegisteredWorker { announcement, expires_at, refused });
    }

    fn audit_refusal(&self, reason: &str) {
        let mut last_audit = self.last_refusal_audit.lock();
        if last_audit.is_none_or(|at| at.elapsed() >= REFUSAL_AUDIT_INTERVAL) {
            *last_audit = Some(Instant::now());
            tracing::warn!(reason, "turned a remote worker away");
            self.worker_context.audit(Event::WorkerRefused(WorkerRefused { reason: reason.to_owned() }));
        }
    }

    /// Adds the worker's tools to the catalogue. Returns the names of the tools that were refused.
    fn register_tools(
        &self,
        announcement: &Announcement,
        is_legacy: bool,
        workers: &HashMap<String, RegisteredWorker>,
    ) -> Vec<String> {
        let (id, catalogue) = (&announcement.worker_id, &self.worker_context.catalogue);
        let (provider, offered_tools) = (Provider::Remote(id.clone()), offered_tools(announcement));
        let is_id_taken_locally = self.worker_context.local_workers.get(id).is_some();
        catalogue.unregister(&provider, |name| {
            !is_id_taken_locally && offered_tools.iter().any(|offered_tool| offered_tool.spec.name == name)
        });
        let subject = if is_legacy { legacy_dispatch_subject(id) } else { dispatch_subject(id) };
        let try_register = |OfferedTool { capability, spec }: &OfferedTool| {
            if is_id_taken_locally || IRREPLACEABLE_TOOLS.contains(&spec.name.as_str()) {
                return false;
            }
            // A 0.4 worker never expires, so a worker that sends heartbeats may take over its tool.
            if let Some(Provider::Remote(holder)) =
                catalogue.get(&spec.name).map(|registered_tool| registered_tool.provider.clone())
                && !is_legacy
                && workers.get(&holder).is_some_and(|worker| worker.expires_at.is_none())
            {
                catalogue.unregister(&Provider::Remote(holder), |name| name != spec.name);
            }
            let call_timeout = 2 * self.settings.request_timeout;
            let remote = RemoteWorker {
                bus_actor: self.address.clone(),
                worker_id: id.clone(),
                subject: subject.clone(),
                call_timeout,
            };
            catalogue
                .register_for_provider(
                    provider.clone(),
                    spec.clone(),
                    self.worker_context.tool(ToolLocation::Remote(remote), capability),
                )
                .is_ok()
        };
        let refused = offered_tools
            .iter()
            .filter(|offered_tool| !try_register(offered_tool))
            .map(|offered_tool| &offered_tool.spec.name);
        // Memory tools are always refused: only Praetor can check access to memories.
        let memory_tools =
            announcement.capabilities.iter().filter(|capability| capability.starts_with("memory."));
        let tools_over_limit =
            announcement.tools.iter().flatten().skip(MAX_TOOLS_PER_WORKER).map(|tool| &tool.name);
        refused.chain(memory_tools).chain(tools_over_limit).cloned().collect()
    }

    /// Expires a worker after a grace period, because other replicas of it may still be running.
    pub(super) fn expire_soon(&self, worker_id: &str) {
        if let Some(worker) = self.registered.lock().get_mut(worker_id) {
            worker.expires_at = Some(Instant::now() + REPLICA_GRACE_PERIOD);
        }
    }

    pub(super) fn remove_expired(&self, now: Instant) {
        for (id, _) in
            self.registered.lock().extract_if(|_, worker| worker.expires_at.is_some_and(|at| at <= now))
        {
            self.worker_context.catalogue.unregister(&Provider::Remote(id.clone()), |_| false);
            self.store.record_later(Memo::remove(LEGACY_WORKERS_MEMO_TOPIC, &id));
            self.worker_context.audit(Event::WorkerLeft(WorkerLeft { worker_id: id }));
        }
    }
}

/// The tools in an announcement. A built-in's capability uses the built-in's own spec.
fn offered_tools(announcement: &Announcement) -> Vec<OfferedTool> {
    let builtins = builtin::ALL.iter().map(|builtin| builtin.offered_tool());
    let mut offered_tools: Vec<_> = builtins
        .filter(|offered_tool| announcement.capabilities.contains(&offered_tool.capability))
        .collect();
    for ToolDefinition { name, description, input_schema, read_only } in
        announcement.tools.iter().flatten().take(MAX_TOOLS_PER_WORKER)
    {
        let spec = sanitised_spec(name, *read_only, description, input_schema);
        if !name.is_empty() && offered_tools.iter().all(|offered_tool| offered_tool.spec.name != spec.name) {
            let prefixed_capability = announcement
                .capabilities
                .iter()
                .find(|capability| capability.strip_prefix("tool.") == Some(name));
            offered_tools.push(OfferedTool {
                capability: prefixed_capability.unwrap_or(name).clone(),
                spec: Arc::new(spec),
            });
        }
    }
    offered_tools
}
