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

use super::actor::{PluginActor, PluginArgs};
use super::{Plugin, Rejection, RunningPlugin, discover};
use crate::legion::WorkerContext;
use crate::local_workers::LocalWorker;
use crate::tool::{ToolLocation, tool_name};

/// Starting many processes takes every core of a small box, so plugins wait for the daemon to boot.
const STARTUP_DELAY: Duration = Duration::from_millis(25);
const RELOAD_DEADLINE: Duration = Duration::from_secs(50);
const MAX_CONCURRENT_CALLS: usize = 8;

/// A request to reload with these settings. The reply lists the rejected plugins.
type ReloadRequest = (Plugins, Reply<Vec<String>>);

#[derive(Clone)]
pub(crate) struct PluginLoader {
    pub(super) worker_context: WorkerContext,
    address: Address<ReloadRequest>,
    state: Arc<LoaderState>,
}

#[derive(Default)]
struct LoaderState {
    /// Whether the first discovery is over, so that a restart of the loader does not undo a reload.
    has_loaded: AtomicBool,
    /// The plugins that passed discovery and were given an actor, by worker id.
    admitted: Mutex<BTreeMap<String, Arc<Plugin>>>,
    rejections: Mutex<Vec<String>>,
    /// The manifest of every plugin that was found, admitted or not.
    manifests: Mutex<Vec<Arc<Manifest>>>,
    running: Mutex<Vec<Weak<RunningPlugin>>>,
}

impl PluginLoader {
    pub(crate) fn new(worker_context: &WorkerContext) -> Self {
        worker_context.catalogue.set_discovering_plugins(true);
        Self {
            worker_context: worker_context.clone(),
            address: Address::new("legion.plugins", 4),
            state: Arc::default(),
        }
    }

    pub(crate) fn actor(&self) -> Child {
        Child::actor::<Self>(&self.address, self.clone()).message_deadline(RELOAD_DEADLINE)
    }

    pub(crate) async fn reload(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.address.call(|reply| (settings, reply), RELOAD_DEADLINE).await
    }

    /// The plugins rejected before they were started.
    pub(crate) fn rejections(&self) -> Vec<String> {
        self.state.rejections.lock().clone()
    }

    pub(super) fn manifests(&self) -> Vec<Arc<Manifest>> {
        self.state.manifests.lock().clone()
    }

    pub(super) fn is_admitted(&self, id: &str) -> bool {
        self.state.admitted.lock().contains_key(id)
    }

    pub(crate) fn plugin_with_token(&self, token: &[u8]) -> Option<Arc<RunningPlugin>> {
        self.state
            .running
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .find(|running_plugin| running_plugin.token.matches(token))
    }

    /// A new token for a plugin, and the environment variables that give it the token and the API's URL.
    pub(super) fn issue_token(&self, plugin: &Plugin) -> (Arc<RunningPlugin>, Vec<(String, String)>) {
        let running_plugin = Arc::new(RunningPlugin::new(plugin));
        let mut running = self.state.running.lock();
        running.retain(|running_plugin| running_plugin.strong_count() > 0);
        running.push(Arc::downgrade(&running_plugin));
        let url = format!("http://{}/plugin", self.worker_context.settings.server.local_address());
        let env_vars = vec![
            ("CAESAR_PLUGIN_URL".into(), url),
            ("CAESAR_PLUGIN_TOKEN".into(), running_plugin.token.expose().into()),
        ];
        (running_plugin, if self.worker_context.store.is_some() { env_vars } else { Vec::new() })
    }

    /// Logs and audits a rejection. `folder_name` is the name of the plugin's folder.
    pub(super) fn report_rejection(&self, folder_name: &str, Rejection { reason, detail }: &Rejection) {
        tracing::warn!(plugin = folder_name, ?reason, detail, "rejected a plugin");
        let row = PluginRejected {
            folder_name: folder_name.to_owned(),
            reason: reason.to_string(),
            detail: detail.clone(),
        };
        self.worker_context.audit(Event::PluginRejected(row));
    }

    async fn sync_with_folder(&self, settings: Plugins) -> Result<(), Fault> {
        let start_timeout = settings.start_timeout;
        let discovered =
            tokio::task::spawn_blocking(
                move || if settings.enabled { discover(&settings) } else { Vec::new() },
            );
        let (mut plugins_to_start, mut rejections) = (BTreeMap::new(), Vec::new());
        let discovered = discovered.await.map_err(Fault::error)?;
        *self.state.manifests.lock() =
            discovered.iter().map(|discovered| Arc::new(discovered.manifest_or_fallback())).collect();
        for discovered in discovered {
            match discovered.plugin_or_rejection {
                Ok(plugin) => _ = plugins_to_start.insert(discovered.folder_name, Arc::new(plugin)),
                Err(rejection) => {
                    self.report_rejection(&discovered.folder_name, &rejection);
                    rejections.push(format!("{}: {rejection}", discovered.folder_name));
                }
            }
        }
        *self.state.rejections.lock() = rejections;

        let admitted = self.state.admitted.lock().clone();
        for (id, plugin) in admitted {
            if plugins_to_start.get(&id) != Some(&plugin) {
                self.unload(&id).await;
            } else if let Some(worker) =
                plugins_to_start.remove(&id).and(self.worker_context.local_workers.get(&id))
                && worker.address.state() == State::Quarantined
            {
                let _ = self.worker_context.supervisor.restart(worker.address.name());
            }
        }
        for plugin in plugins_to_start.into_values() {
            self.start_plugin(plugin, start_timeout);
        }
        Ok(())
    }

    /// Reserves the plugin's tool names and starts its actor.
    fn start_plugin(&self, plugin: Arc<Plugin>, start_timeout: Duration) {
        let (worker_context, manifest) = (&self.worker_context, &plugin.manifest);
        let worker = LocalWorker::new(&manifest.worker_id, &manifest.version, manifest.call_timeout());
        let shared_worker = worker_context.local_workers.put(worker.clone());
        for capability in &manifest.capabilities {
            let tool = worker_context.tool(ToolLocation::Local(shared_worker.clone()), capability);
            worker_context.catalogue.reserve(
                Provider::LocalWorker(worker.id.clone()),
                &tool_name(capability),
                tool,
            );
        }
        self.state.admitted.lock().insert(worker.id.clone(), plugin.clone());
        let child = Child::actor::<PluginActor>(
            &shared_worker.address,
            PluginArgs { loader: self.clone(), plugin, worker, start_timeout },
        );
        // Longer than the handshake's own timeout, whose error is more specific.
        worker_context.supervisor.add(
            child.start_deadline(start_timeout + Duration::from_secs(5)).concurrency(MAX_CONCURRENT_CALLS),
        );
    }

    async fn unload(&self, id: &str) {
        let _ = self.worker_context.supervisor.remove(&format!("legion.{id}")).await;
        self.worker_context.catalogue.unregister(&Provider::LocalWorker(id.to_owned()), |_| false);
        self.worker_context.local_workers.remove(id);
        self.state.admitted.lock().remove(id);
    }
}

impl Actor for PluginLoader {
    type Args = Self;
    type Message = ReloadRequest;

    async fn start(loader: Self, _: &mut Context<Self>) -> Result<Self, Fault> {
        let settings = &loader.worker_context.settings.legion.plugins;
        if !loader.state.has_loaded.load(Relaxed)
            && (settings.dir.exists() || !settings.extra_plugin_folders.is_empty())
        {
            sleep(STARTUP_DELAY).await;
            loader.sync_with_folder(settings.clone()).await?;
        }
        loader.state.has_loaded.store(true, Relaxed);
        loader.worker_context.catalogue.set_discovering_plugins(false);
        Ok(loader)
    }

    async fn handle(&mut self, (settings, reply): ReloadRequest, _: &mut Context<Self>) -> Result<(), Fault> {
        self.sync_with_folder(settings).await?;
        let _ = reply.send(self.rejections());
        Ok(())
    }
}
