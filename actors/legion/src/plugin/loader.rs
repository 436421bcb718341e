//! `legion.plugins`: keeps the running plugins in step with their folder.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_gate::Provider;
use caesar_supervisors::{Actor, Address, CallError, Child, Context, Fault, Reply, State};
use caesar_types::Event;
use caesar_types::event::PluginRejected;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::actor::{Launch, PluginActor};
use super::{Plugin, Rejection, RunningPlugin, discover};
use crate::legion::WorkerContext;
use crate::local::LocalWorker;
use crate::tool::{Route, tool_name};

/// Starting many processes takes every core of a small box, so boot gets a head start.
const HEAD_START: Duration = Duration::from_millis(25);
const RELOAD_DEADLINE: Duration = Duration::from_secs(50);
const CALLS_AT_ONCE: usize = 8;

type Reload = (Plugins, Reply<Vec<String>>);

#[derive(Clone)]
pub(crate) struct PluginLoader {
    pub(super) workers: WorkerContext,
    address: Address<Reload>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    has_loaded: AtomicBool,
    admitted: Mutex<BTreeMap<String, Arc<Plugin>>>,
    rejections: Mutex<Vec<String>>,
    /// Of every plugin that was found, admitted or not.
    manifests: Mutex<Vec<Arc<Manifest>>>,
    running: Mutex<Vec<Weak<RunningPlugin>>>,
}

impl PluginLoader {
    pub(crate) fn new(workers: &WorkerContext) -> Self {
        workers.catalogue.set_loading(true);
        Self { workers: workers.clone(), address: Address::new("legion.plugins", 4), shared: Arc::default() }
    }

    pub(crate) fn actor(&self) -> Child {
        Child::actor::<Self>(&self.address, self.clone()).message_deadline(RELOAD_DEADLINE)
    }

    pub(crate) async fn reload(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.address.call(|reply| (settings, reply), RELOAD_DEADLINE).await
    }

    /// Those that never got as far as being started.
    pub(crate) fn rejections(&self) -> Vec<String> {
        self.shared.rejections.lock().clone()
    }

    pub(super) fn manifests(&self) -> Vec<Arc<Manifest>> {
        self.shared.manifests.lock().clone()
    }

    pub(super) fn is_admitted(&self, id: &str) -> bool {
        self.shared.admitted.lock().contains_key(id)
    }

    pub(crate) fn running_plugin(&self, token: &[u8]) -> Option<Arc<RunningPlugin>> {
        self.shared
            .running
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .find(|running_plugin| running_plugin.token.matches(token))
    }

    /// A new token for a plugin, and the variables that tell it of its context.
    pub(super) fn issue_token(&self, plugin: &Plugin) -> (Arc<RunningPlugin>, Vec<(String, String)>) {
        let running_plugin = Arc::new(RunningPlugin::new(plugin));
        let mut running = self.shared.running.lock();
        running.retain(|running_plugin| running_plugin.strong_count() > 0);
        running.push(Arc::downgrade(&running_plugin));
        let url = format!("http://{}/plugin", self.workers.settings.server.local_address());
        let variables = vec![
            ("CAESAR_PLUGIN_URL".into(), url),
            ("CAESAR_PLUGIN_TOKEN".into(), running_plugin.token.expose().into()),
        ];
        (running_plugin, if self.workers.store.is_some() { variables } else { Vec::new() })
    }

    pub(super) fn reject(&self, entry_point: &str, Rejection { reason, detail }: &Rejection) {
        tracing::warn!(plugin = entry_point, ?reason, detail, "rejected a plugin");
        let row = PluginRejected {
            entry_point: entry_point.to_owned(),
            reason: reason.to_string(),
            detail: detail.clone(),
        };
        self.workers.audit(Event::PluginRejected(row));
    }

    async fn synchronise(&self, settings: Plugins) -> Result<(), Fault> {
        let start_timeout = settings.start_timeout;
        let found =
            tokio::task::spawn_blocking(
                move || if settings.enabled { discover(&settings) } else { Vec::new() },
            );
        let (mut wanted, mut rejections) = (BTreeMap::new(), Vec::new());
        let found = found.await.map_err(Fault::error)?;
        *self.shared.manifests.lock() = found.iter().map(|found| Arc::new(found.declared())).collect();
        for found in found {
            match found.verdict {
                Ok(plugin) => _ = wanted.insert(found.entry_point, Arc::new(plugin)),
                Err(rejection) => {
                    self.reject(&found.entry_point, &rejection);
                    rejections.push(format!("{}: {rejection}", found.entry_point));
                }
            }
        }
        *self.shared.rejections.lock() = rejections;

        let admitted = self.shared.admitted.lock().clone();
        for (id, plugin) in admitted {
            if wanted.get(&id) != Some(&plugin) {
                self.unload(&id).await;
            } else if let Some(worker) = wanted.remove(&id).and(self.workers.local.get(&id))
                && worker.address.state() == State::Quarantined
            {
                let _ = self.workers.supervisor.restart(worker.address.name());
            }
        }
        wanted.into_values().for_each(|plugin| self.admit(plugin, start_timeout));
        Ok(())
    }

    fn admit(&self, plugin: Arc<Plugin>, start_timeout: Duration) {
        let (workers, manifest) = (&self.workers, &plugin.manifest);
        let worker = LocalWorker::new(&manifest.worker_id, &manifest.version, manifest.call_timeout());
        let listed = workers.local.put(worker.clone());
        for capability in &manifest.capabilities {
            let tool = workers.tool(Route::Local(listed.clone()), capability);
            workers.catalogue.reserve(Provider::Local(worker.id.clone()), &tool_name(capability), tool);
        }
        self.shared.admitted.lock().insert(worker.id.clone(), plugin.clone());
        let child = Child::actor::<PluginActor>(
            &listed.address,
            Launch { loader: self.clone(), plugin, worker, start_timeout },
        );
        // The handshake has a deadline of its own, which can say more.
        workers
            .supervisor
            .add(child.start_deadline(start_timeout + Duration::from_secs(5)).concurrency(CALLS_AT_ONCE));
    }

    async fn unload(&self, id: &str) {
        let _ = self.workers.supervisor.remove(&format!("legion.{id}")).await;
        self.workers.catalogue.release(&Provider::Local(id.to_owned()), |_| false);
        self.workers.local.remove(id);
        self.shared.admitted.lock().remove(id);
    }
}

impl Actor for PluginLoader {
    type Args = Self;
    type Message = Reload;

    async fn start(loader: Self, _: &mut Context<Self>) -> Result<Self, Fault> {
        let settings = &loader.workers.settings.legion.plugins;
        if !loader.shared.has_loaded.load(Relaxed)
            && (settings.dir.exists() || !settings.import_roots.is_empty())
        {
            sleep(HEAD_START).await;
            loader.synchronise(settings.clone()).await?;
        }
        loader.shared.has_loaded.store(true, Relaxed);
        loader.workers.catalogue.set_loading(false);
        Ok(loader)
    }

    async fn handle(&mut self, (settings, reply): Reload, _: &mut Context<Self>) -> Result<(), Fault> {
        self.synchronise(settings).await?;
        let _ = reply.send(self.rejections());
        Ok(())
    }
}
