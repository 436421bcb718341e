//! The tools that exist right now. The policy treats the daemon's own, local and remote tools alike.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use caesar_types::CALL_SERVICE;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::{Effect, Tool, ToolError, ToolErrorKind, ToolSpec};

const PLUGIN_DISCOVERY_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is already a tool named {0}")]
pub struct NameTaken(pub String);

/// Who answers a tool's calls, by worker id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Provider {
    /// The daemon itself, with no worker.
    Daemon,
    LocalWorker(String),
    Remote(String),
}

/// A tool in the catalogue.
pub struct RegisteredTool {
    pub spec: Arc<ToolSpec>,
    pub provider: Provider,
    pub(crate) tool: Arc<dyn Tool>,
    /// False while the name is only [reserved](Catalogue::reserve).
    has_spec: bool,
}

impl RegisteredTool {
    pub(crate) fn of_daemon(spec: ToolSpec, tool: impl Tool) -> Arc<Self> {
        Arc::new(Self { spec: spec.into(), provider: Provider::Daemon, tool: Arc::new(tool), has_spec: true })
    }
}

#[derive(Clone, Default)]
pub struct Catalogue {
    tools: Arc<RwLock<BTreeMap<String, Arc<RegisteredTool>>>>,
    /// Each is used only while `tools` lacks its name.
    replaceable_tools: Arc<RwLock<BTreeMap<String, Arc<RegisteredTool>>>>,
    is_discovering_plugins: watch::Sender<bool>,
}

impl Catalogue {
    /// Adds one of the daemon's own tools. Fails if the name is taken.
    pub fn register(&self, spec: ToolSpec, tool: impl Tool) -> Result<(), NameTaken> {
        self.register_for_provider(Provider::Daemon, Arc::new(spec), tool)
    }

    /// Adds one of the daemon's own tools that gives way to a plugin's or a worker's tool of the same name.
    pub fn register_replaceable(&self, spec: ToolSpec, tool: impl Tool) {
        self.replaceable_tools.write().insert(spec.name.clone(), RegisteredTool::of_daemon(spec, tool));
    }

    /// Adds a tool, or updates one that this provider already has.
    pub fn register_for_provider(
        &self,
        provider: Provider,
        spec: Arc<ToolSpec>,
        tool: impl Tool,
    ) -> Result<(), NameTaken> {
        match self.tools.write().entry(spec.name.clone()) {
            Entry::Occupied(taken) if taken.get().provider != provider || provider == Provider::Daemon => {
                Err(NameTaken(spec.name.clone()))
            }
            _ if spec.name == CALL_SERVICE => Err(NameTaken(spec.name.clone())),
            entry => {
                entry.insert_entry(Arc::new(RegisteredTool {
                    spec,
                    provider,
                    tool: Arc::new(tool),
                    has_spec: true,
                }));
                Ok(())
            }
        }
    }

    /// Adds a tool in place of any other of that name.
    pub fn register_or_replace(&self, provider: Provider, spec: Arc<ToolSpec>, tool: impl Tool) {
        self.insert(RegisteredTool { spec, provider, tool: Arc::new(tool), has_spec: true });
    }

    /// Holds a name for a worker that is still starting. Calls wait for it, and no model is told of it.
    pub fn reserve(&self, provider: Provider, name: &str, tool: impl Tool) {
        let spec = Arc::new(ToolSpec::new(name, Effect::Acts, "", Value::Bool(true)));
        self.insert(RegisteredTool { spec, provider, tool: Arc::new(tool), has_spec: false });
    }

    /// Removes a provider's tools, except those that `keep` names.
    pub fn unregister(&self, provider: &Provider, keep: impl Fn(&str) -> bool) {
        self.tools.write().retain(|name, registered| registered.provider != *provider || keep(name));
    }

    /// While plugins are being looked for, a tool that is missing may be about to appear.
    pub fn set_discovering_plugins(&self, is_discovering_plugins: bool) {
        self.is_discovering_plugins.send_replace(is_discovering_plugins);
    }

    /// Waits until plugins have been discovered, for at most `PLUGIN_DISCOVERY_DEADLINE`.
    pub async fn wait_for_plugin_discovery(&self) {
        let _ = timeout(
            PLUGIN_DISCOVERY_DEADLINE,
            self.is_discovering_plugins
                .subscribe()
                .wait_for(|&is_discovering_plugins| !is_discovering_plugins),
        )
        .await;
    }

    pub fn get(&self, name: &str) -> Option<Arc<RegisteredTool>> {
        let tool = self.tools.read().get(name).cloned();
        tool.or_else(|| self.replaceable_tools.read().get(name).cloned())
    }

    /// In order of name, so that prompts stay the same from turn to turn.
    pub fn specs(&self) -> Vec<Arc<ToolSpec>> {
        let (replaceable_tools, tools) = (self.replaceable_tools.read(), self.tools.read());
        let by_name: BTreeMap<_, _> = replaceable_tools.iter().chain(tools.iter()).collect();
        by_name
            .values()
            .filter(|registered| registered.has_spec)
            .map(|registered| registered.spec.clone())
            .collect()
    }

    /// Like [`get`](Self::get), but waits for plugins to load and for a reserved tool's worker to start.
    pub(crate) async fn wait_for_tool(&self, name: &str) -> Result<Arc<RegisteredTool>, ToolError> {
        if !self.tools.read().contains_key(name) {
            self.wait_for_plugin_discovery().await;
        }
        if let Some(reserved) = self.get(name).filter(|registered| !registered.has_spec) {
            reserved.tool.wait_until_started().await?;
        }
        let missing =
            || ToolErrorKind::Offline.because(format!("{name} is not set up, or its worker is not running"));
        self.get(name).filter(|registered| registered.has_spec).ok_or_else(missing)
    }

    fn insert(&self, registered: RegisteredTool) {
        self.tools.write().insert(registered.spec.name.clone(), Arc::new(registered));
    }
}
