//! Puts workers under the `legion` supervisor and their tools in the catalogue.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::Settings;
use caesar_config::settings::{Bus, Plugins};
use caesar_gate::{Catalogue, Gate, HookGate, Provider, Tool, ToolSpec, WorkerGate};
use caesar_store::Store;
use caesar_supervisors::{CallError, Child, Supervisor};
use caesar_types::Event;

use crate::builtin::actor::{BuiltinActor, ToolFactory};
use crate::bus::{RemoteWorkerInfo, RemoteWorkerRegistry, relay};
use crate::local_workers::{LocalWorker, LocalWorkers, OfferedTool};
use crate::plugin::{PluginHooks, PluginLoader, RunningPlugin};
use crate::tool::{ToolLocation, WorkerTool};
use crate::{VERSION, builtin};

/// Longer than any built-in's own timeout, so that the built-in's more specific error comes first.
const BUILTIN_TIMEOUT: Duration = Duration::from_secs(120);

/// What every kind of worker needs.
#[derive(Clone)]
pub(crate) struct WorkerContext {
    pub(crate) settings: Arc<Settings>,
    pub(crate) supervisor: Supervisor,
    pub(crate) catalogue: Catalogue,
    /// Makes the permits for calls of plugins' hooks.
    pub(crate) hook_gate: HookGate,
    pub(crate) local_workers: LocalWorkers,
    /// `None` on a machine that only hosts workers.
    pub(crate) store: Option<Store>,
}

impl WorkerContext {
    pub(crate) fn audit(&self, event: Event) {
        if let Some(store) = &self.store {
            store.audit(event);
        }
    }

    pub(crate) fn tool(&self, location: ToolLocation, capability: &str) -> WorkerTool {
        WorkerTool { location, capability: capability.to_owned(), settings: self.settings.clone() }
    }

    fn start_builtin(&self, id: &str, offered_tool: OfferedTool, factory: ToolFactory) {
        let worker = LocalWorker {
            offered_tools: vec![offered_tool],
            ..LocalWorker::new(id, VERSION, BUILTIN_TIMEOUT)
        };
        self.supervisor.add(Child::actor::<BuiltinActor>(&worker.address, factory));
        self.register_tools(worker);
    }

    /// A local worker displaces a remote one that has the same tool.
    pub(crate) fn register_tools(&self, worker: LocalWorker) {
        let worker = self.local_workers.put(worker);
        for OfferedTool { capability, spec } in &worker.offered_tools {
            self.catalogue.register_or_replace(
                Provider::LocalWorker(worker.id.clone()),
                spec.clone(),
                self.tool(ToolLocation::Local(worker.clone()), capability),
            );
        }
    }
}

#[derive(Clone)]
pub struct Legion {
    worker_context: WorkerContext,
    plugin_loader: PluginLoader,
    remote_registry: Option<RemoteWorkerRegistry>,
}

impl Legion {
    /// Praetor's own workers, and those that join over the bus. `notify` is the channels' tool.
    pub fn new(settings: &Arc<Settings>, gate: &Gate, store: &Store, notify: impl Tool) -> Self {
        let mut legion = Self::with_local_workers(
            settings,
            gate.catalogue().clone(),
            gate.hook_gate(),
            Some(store.clone()),
            Some(Arc::new(notify)),
        );
        if let Some(bus) = &settings.legion.bus {
            let registry = RemoteWorkerRegistry::new(&legion.worker_context, store, bus);
            legion.worker_context.supervisor.add(registry.actor());
            legion.remote_registry = Some(registry);
        }
        legion
    }

    /// This machine's workers, offered over the bus to a Praetor elsewhere. The relay is to start after them.
    pub fn for_worker_machine(settings: &Arc<Settings>, bus: &Bus) -> (Self, Child) {
        let gate = WorkerGate::new(bus);
        let legion = Self::with_local_workers(settings, Catalogue::default(), gate.hook_gate(), None, None);
        let relay = relay(&legion.worker_context.local_workers, gate, bus);
        (legion, relay)
    }

    fn with_local_workers(
        settings: &Arc<Settings>,
        catalogue: Catalogue,
        hook_gate: HookGate,
        store: Option<Store>,
        notify: Option<Arc<dyn Tool>>,
    ) -> Self {
        let worker_context = WorkerContext {
            settings: settings.clone(),
            supervisor: Supervisor::new("legion"),
            catalogue,
            hook_gate,
            local_workers: LocalWorkers::default(),
            store,
        };
        for builtin in builtin::enabled(settings) {
            if let Some(notify) = notify.clone()
                && builtin.is_provided_by_channels(settings)
            {
                let offered_tool =
                    builtin.offered_tool_with_spec(crate::notify_spec(&settings.channels.people()));
                worker_context.start_builtin(builtin.id, offered_tool, Arc::new(move || Ok(notify.clone())));
            } else {
                let settings = settings.clone();
                worker_context.start_builtin(
                    builtin.id,
                    builtin.offered_tool(),
                    Arc::new(move || (builtin.build)(&settings)),
                );
            }
        }
        let plugin_loader = PluginLoader::new(&worker_context);
        worker_context.supervisor.add(plugin_loader.actor());
        Self { worker_context, plugin_loader, remote_registry: None }
    }

    /// Runs a built-in that belongs to another subsystem, unless the operator's list leaves it out.
    pub fn add_in_process_worker(&self, worker_id: &str, spec: ToolSpec, tool: impl Tool) {
        let tool: Arc<dyn Tool> = Arc::new(tool);
        if self.worker_context.settings.legion.is_worker_enabled(worker_id) {
            let offered_tool = OfferedTool { capability: spec.name.clone(), spec: Arc::new(spec) };
            self.worker_context.start_builtin(worker_id, offered_tool, Arc::new(move || Ok(tool.clone())));
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        self.worker_context.supervisor.clone()
    }

    pub fn remote_workers(&self) -> Vec<RemoteWorkerInfo> {
        self.remote_registry.as_ref().map(RemoteWorkerRegistry::list).unwrap_or_default()
    }

    /// Counts both local and remote workers.
    pub fn worker_count(&self) -> usize {
        self.worker_context.local_workers.all().len()
            + self.remote_registry.as_ref().map_or(0, RemoteWorkerRegistry::len)
    }

    /// Starts, restarts and stops plugins to match their folder. Returns the rejections.
    pub async fn reload_plugins(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.plugin_loader.reload(settings).await
    }

    /// The plugins rejected before they were started, each as `name: reason: detail`.
    pub fn rejected_plugins(&self) -> Vec<String> {
        self.plugin_loader.rejections()
    }

    pub fn hooks(&self) -> PluginHooks {
        PluginHooks(self.plugin_loader.clone())
    }

    /// The running plugin that was given this token.
    pub fn plugin_with_token(&self, token: &[u8]) -> Option<Arc<RunningPlugin>> {
        self.plugin_loader.plugin_with_token(token)
    }
}
