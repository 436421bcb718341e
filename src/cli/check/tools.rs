//! The tools that these settings would provide, for checking the tool names in the policy and triggers.

use caesar_config::Settings;
use caesar_gate::ToolSpec;
use caesar_legion::plugin::{DiscoveredPlugin, built_in_tools};
use caesar_legion::tool_name;

use crate::cli::findings::did_you_mean;

pub(super) struct KnownTools {
    names: Vec<String>,
    /// Each built-in worker's id, its tool, and whether it is set up.
    built_in_workers: Vec<(&'static str, ToolSpec, bool)>,
    /// With a NATS bus, no name counts as unknown, because a remote worker may provide any tool.
    has_bus: bool,
}

impl KnownTools {
    pub(super) fn new(settings: &Settings, plugins: &[DiscoveredPlugin]) -> Self {
        let plugin_capabilities = plugins
            .iter()
            .flat_map(|discovered| &discovered.manifest)
            .flat_map(|manifest| &manifest.capabilities);
        Self {
            names: built_in_tools()
                .map(Into::into)
                .chain(plugin_capabilities.map(|name| tool_name(name)))
                .collect(),
            built_in_workers: caesar_legion::builtins(settings),
            has_bus: settings.legion.bus.is_some(),
        }
    }

    /// If there is no such tool, a phrase that says so, to follow a verb such as "uses".
    pub(super) fn describe_unknown(&self, name: &str) -> Option<String> {
        if self.has_bus || self.names.iter().any(|known| known == name) {
            return None;
        }
        Some(format!("{name}, which is no tool here{}", did_you_mean(name, &self.names)))
    }

    pub(super) fn is_not_set_up(&self, name: &str) -> bool {
        !self.has_bus && self.built_in_workers.iter().any(|&(id, _, is_set_up)| id == name && !is_set_up)
    }

    pub(super) fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.built_in_workers.iter().map(|(_, spec, _)| spec).find(|spec| spec.name == name)
    }
}
