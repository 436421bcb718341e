//! Puts workers under the `legion` supervisor and their tools in the catalogue.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::Settings;
use caesar_config::settings::{Bus, Plugins};
use caesar_gate::{Catalogue, Gate, HookGate, Provider, Tool, ToolSpec, WorkerGate};
use caesar_store::Store;
use caesar_supervisors::{CallError, Child, Supervisor};
use caesar_types::Event;

use crate::builtin::actor::{BuiltinActor, Factory};
use crate::bus::{Registry, RemoteWorkerInfo, relay};
use crate::local::{LocalWorker, LocalWorkers, OfferedTool};
use crate::plugin::{PluginHooks, PluginLoader, RunningPlugin};
use crate::tool::{Route, WorkerTool};
use crate::{VERSION, builtin};

/// Beyond any built-in's own timeout, so that the worker is the one to explain a delay.
const BUILTIN_TIMEOUT: Duration = Duration::from_secs(120);

/// What every kind of worker needs.
#[derive(Clone)]
pub(crate) struct WorkerContext {
    pub(crate) settings: Arc<Settings>,
    pub(crate) supervisor: Supervisor,
    pub(crate) catalogue: Catalogue,
    pub(crate) hook_gate: HookGate,
    pub(crate) local: LocalWorkers,
    /// A machine that only hosts workers has none.
    pub(crate) store: Option<Store>,
}

impl WorkerContext {
    pub(crate) fn audit(&self, event: Event) {
        if let Some(store) = &self.store {
            store.audit(event);
        }
    }

    pub(crate) fn tool(&self, route: Route, capability: &str) -> WorkerTool {
        WorkerTool { route, capability: capability.to_owned(), settings: self.settings.clone() }
    }

    fn start_builtin(&self, id: &str, offer: OfferedTool, factory: Factory) {
        let worker = LocalWorker { offers: vec![offer], ..LocalWorker::new(id, VERSION, BUILTIN_TIMEOUT) };
        self.supervisor.add(Child::actor::<BuiltinActor>(&worker.address, factory));
        self.register_tools(worker);
    }

    /// A local worker displaces a remote one that has the same tool.
    pub(crate) fn register_tools(&self, worker: LocalWorker) {
        let worker = self.local.put(worker);
        for OfferedTool { capability, spec } in &worker.offers {
            self.catalogue.put(
                Provider::Local(worker.id.clone()),
                spec.clone(),
                self.tool(Route::Local(worker.clone()), capability),
            );
        }
    }
}

#[derive(Clone)]
pub struct Legion {
    workers: WorkerContext,
    plugins: PluginLoader,
    remote: Option<Registry>,
}

impl Legion {
    /// Praetor's own workers, and those that join over the bus.
    pub fn new(settings: &Arc<Settings>, gate: &Gate, store: &Store) -> Self {
        let mut legion = Self::local(settings, gate.catalogue().clone(), gate.hooks(), Some(store.clone()));
        if let Some(bus) = &settings.legion.bus {
            let registry = Registry::new(&legion.workers, store, bus);
            legion.workers.supervisor.add(registry.actor());
            legion.remote = Some(registry);
        }
        legion
    }

    /// This machine's workers, offered over the bus to a Praetor elsewhere. The relay is to start after them.
    pub fn for_worker_machine(settings: &Arc<Settings>, bus: &Bus) -> (Self, Child) {
        let gate = WorkerGate::new(bus);
        let legion = Self::local(settings, Catalogue::default(), gate.hooks(), None);
        let relay = relay(&legion.workers.local, gate, bus);
        (legion, relay)
    }

    fn local(
        settings: &Arc<Settings>,
        catalogue: Catalogue,
        hook_gate: HookGate,
        store: Option<Store>,
    ) -> Self {
        let workers = WorkerContext {
            settings: settings.clone(),
            supervisor: Supervisor::new("legion"),
            catalogue,
            hook_gate,
            local: LocalWorkers::default(),
            store,
        };
        for builtin in builtin::enabled(settings) {
            let settings = settings.clone();
            workers.start_builtin(builtin.id, builtin.offer(), Arc::new(move || (builtin.build)(&settings)));
        }
        let plugins = PluginLoader::new(&workers);
        workers.supervisor.add(plugins.actor());
        Self { workers, plugins, remote: None }
    }

    /// Runs a built-in that belongs to another subsystem, unless the operator's list leaves it out.
    pub fn host(&self, worker_id: &str, spec: ToolSpec, tool: impl Tool) {
        let tool: Arc<dyn Tool> = Arc::new(tool);
        if self.workers.settings.legion.runs(worker_id) {
            let offer = OfferedTool { capability: spec.name.clone(), spec: Arc::new(spec) };
            self.workers.start_builtin(worker_id, offer, Arc::new(move || Ok(tool.clone())));
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        self.workers.supervisor.clone()
    }

    pub fn remote_workers(&self) -> Vec<RemoteWorkerInfo> {
        self.remote.as_ref().map(Registry::list).unwrap_or_default()
    }

    /// Local and remote.
    pub fn worker_count(&self) -> usize {
        self.workers.local.all().len() + self.remote.as_ref().map_or(0, Registry::len)
    }

    /// Starts, restarts and stops plugins to match their folder. Gives those that were rejected, and why.
    pub async fn reload_plugins(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.plugins.reload(settings).await
    }

    /// Those that never got as far as being started, each as `name: reason: detail`.
    pub fn rejected_plugins(&self) -> Vec<String> {
        self.plugins.rejections()
    }

    pub fn hooks(&self) -> PluginHooks {
        PluginHooks(self.plugins.clone())
    }

    /// The running plugin that was given this token.
    pub fn plugin_with_token(&self, token: &[u8]) -> Option<Arc<RunningPlugin>> {
        self.plugins.running_plugin(token)
    }
}
