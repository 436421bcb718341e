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

use super::link::{Dispatch, Link, Remote};
use super::protocol::{Announcement, Definition, HEARTBEAT_EVERY, dispatch_subject, old_dispatch_subject};
use crate::builtin;
use crate::legion::WorkerContext;
use crate::local::OfferedTool;
use crate::plugin::CORE_TOOLS;
use crate::tool::{Route, foreign_spec};

const OLD_WORKERS: &str = "old_worker";
const MAX_WORKERS: usize = 256;
const MAX_TOOLS: usize = 128;
/// After a goodbye, how long another replica has to answer the roll call.
const REPLICA_PATIENCE: Duration = Duration::from_secs(1);
/// A worker that is turned away asks again with each heartbeat.
const BETWEEN_REFUSAL_ROWS: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Registry {
    pub(super) workers: WorkerContext,
    pub(super) settings: Bus,
    store: Store,
    address: Address<Dispatch>,
    remote: Arc<Mutex<HashMap<String, Known>>>,
    last_refusal_row: Arc<Mutex<Option<Instant>>>,
}

/// A worker on another machine.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RemoteWorkerInfo {
    pub worker_id: String,
    pub version: String,
    pub tools: Vec<String>,
    /// The tools that it offered and may not have.
    pub refused: Vec<String>,
}

struct Known {
    announcement: Announcement,
    /// `None` for a worker of 0.4, which sends no heartbeat.
    gone_at: Option<Instant>,
    /// What it was last refused, so that each heartbeat does not say so again.
    refused: Vec<String>,
}

impl Registry {
    pub(crate) fn new(workers: &WorkerContext, store: &Store, settings: &Bus) -> Self {
        let address = Address::new("legion.bus", 1024);
        Self {
            workers: workers.clone(),
            settings: settings.clone(),
            store: store.clone(),
            address,
            remote: Arc::default(),
            last_refusal_row: Arc::default(),
        }
    }

    pub(crate) fn actor(&self) -> Child {
        let start_deadline = Duration::from_secs(30) + 4 * self.settings.connect_timeout;
        Child::actor::<Link>(&self.address, self.clone()).start_deadline(start_deadline).concurrency(256)
    }

    /// In order of id.
    pub(crate) fn list(&self) -> Vec<RemoteWorkerInfo> {
        let describe = |Known { announcement, refused, .. }: &Known| RemoteWorkerInfo {
            worker_id: announcement.worker_id.clone(),
            version: announcement.version.clone(),
            tools: offers(announcement)
                .iter()
                .map(|offer| offer.spec.name.clone())
                .filter(|name| !refused.contains(name))
                .collect(),
            refused: refused.clone(),
        };
        let mut listed: Vec<_> = self.remote.lock().values().map(describe).collect();
        listed.sort_by(|a, b| a.worker_id.cmp(&b.worker_id));
        listed
    }

    pub(crate) fn len(&self) -> usize {
        self.remote.lock().len()
    }

    pub(super) async fn load_python_workers(&self) -> Result<(), StoreError> {
        let remembered = self.store.reader().memos(OLD_WORKERS).await?;
        remembered.into_values().for_each(|announcement| self.admit(announcement, true));
        Ok(())
    }

    pub(super) fn admit(&self, announcement: Announcement, is_old: bool) {
        let (id, mut workers) = (announcement.worker_id.clone(), self.remote.lock());
        if let Err(reason) = check_worker_id(&id) {
            return self.refuse(&reason);
        }
        if workers.len() >= MAX_WORKERS && !workers.contains_key(&id) {
            return self.refuse(&format!("{id} must wait until one of {MAX_WORKERS} workers leaves"));
        }
        let refused = self.offer_tools(&announcement, is_old, &workers);
        let before = workers.get(&id);
        let is_news = before
            .is_none_or(|known| known.announcement != announcement || known.gone_at.is_none() != is_old);
        if is_news || before.is_some_and(|known| known.refused != refused) {
            if !refused.is_empty() {
                tracing::warn!(
                    worker_id = id,
                    ?refused,
                    "a remote worker cannot have an id or a tool that is taken, or over {MAX_TOOLS} tools"
                );
            }
            self.workers.audit(Event::WorkerJoined(WorkerJoined {
                worker_id: id.clone(),
                version: announcement.version.clone(),
                capabilities: announcement.capabilities.clone(),
                refused: refused.clone(),
            }));
            self.store.record_later(if is_old {
                Memo::set(OLD_WORKERS, &id, &announcement)
            } else {
                Memo::remove(OLD_WORKERS, &id)
            });
        }
        let gone_at = (!is_old).then(|| Instant::now() + HEARTBEAT_EVERY.mul_f64(3.2));
        workers.insert(id, Known { announcement, gone_at, refused });
    }

    fn refuse(&self, reason: &str) {
        let mut last_row = self.last_refusal_row.lock();
        if last_row.is_none_or(|at| at.elapsed() >= BETWEEN_REFUSAL_ROWS) {
            *last_row = Some(Instant::now());
            tracing::warn!(reason, "turned a remote worker away");
            self.workers.audit(Event::WorkerRefused(WorkerRefused { reason: reason.to_owned() }));
        }
    }

    /// Gives the names of those that it may not have.
    fn offer_tools(
        &self,
        announcement: &Announcement,
        is_old: bool,
        workers: &HashMap<String, Known>,
    ) -> Vec<String> {
        let (id, catalogue) = (&announcement.worker_id, &self.workers.catalogue);
        let (owner, offers) = (Provider::Remote(id.clone()), offers(announcement));
        let is_impostor = self.workers.local.get(id).is_some();
        catalogue.release(&owner, |name| !is_impostor && offers.iter().any(|offer| offer.spec.name == name));
        let subject = if is_old { old_dispatch_subject(id) } else { dispatch_subject(id) };
        let claim = |OfferedTool { capability, spec }: &OfferedTool| {
            if is_impostor || CORE_TOOLS.contains(&spec.name.as_str()) {
                return false;
            }
            // Nothing says when a worker of 0.4 has gone, so one that is alive may take its place.
            if let Some(Provider::Remote(holder)) =
                catalogue.get(&spec.name).map(|held| held.provider.clone())
                && !is_old
                && workers.get(&holder).is_some_and(|known| known.gone_at.is_none())
            {
                catalogue.release(&Provider::Remote(holder), |name| name != spec.name);
            }
            let deadline = 2 * self.settings.request_timeout;
            let remote = Remote {
                link: self.address.clone(),
                worker_id: id.clone(),
                subject: subject.clone(),
                deadline,
            };
            catalogue
                .claim(owner.clone(), spec.clone(), self.workers.tool(Route::Remote(remote), capability))
                .is_ok()
        };
        let refused = offers.iter().filter(|offer| !claim(offer)).map(|offer| &offer.spec.name);
        // Only Praetor knows who may recall what.
        let recall = announcement.capabilities.iter().filter(|capability| capability.starts_with("memory."));
        let surplus = announcement.tools.iter().flatten().skip(MAX_TOOLS).map(|tool| &tool.name);
        refused.chain(recall).chain(surplus).cloned().collect()
    }

    /// Other replicas may still be there, so it is not dropped at once.
    pub(super) fn expire_soon(&self, worker_id: &str) {
        if let Some(known) = self.remote.lock().get_mut(worker_id) {
            known.gone_at = Some(Instant::now() + REPLICA_PATIENCE);
        }
    }

    pub(super) fn remove_expired(&self, now: Instant) {
        for (id, _) in self.remote.lock().extract_if(|_, known| known.gone_at.is_some_and(|at| at <= now)) {
            self.workers.catalogue.release(&Provider::Remote(id.clone()), |_| false);
            self.store.record_later(Memo::remove(OLD_WORKERS, &id));
            self.workers.audit(Event::WorkerLeft(WorkerLeft { worker_id: id }));
        }
    }
}

/// A built-in's capability brings the built-in's definition with it.
fn offers(announcement: &Announcement) -> Vec<OfferedTool> {
    let builtins = builtin::ALL.iter().map(|builtin| builtin.offer());
    let mut offers: Vec<_> =
        builtins.filter(|offer| announcement.capabilities.contains(&offer.capability)).collect();
    for Definition { name, description, input_schema, read_only } in
        announcement.tools.iter().flatten().take(MAX_TOOLS)
    {
        let spec = foreign_spec(name, *read_only, description, input_schema);
        if !name.is_empty() && offers.iter().all(|offer| offer.spec.name != spec.name) {
            let prefixed = announcement
                .capabilities
                .iter()
                .find(|capability| capability.strip_prefix("tool.") == Some(name));
            offers.push(OfferedTool { capability: prefixed.unwrap_or(name).clone(), spec: Arc::new(spec) });
        }
    }
    offers
}
