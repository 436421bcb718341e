//! The tools that these settings would bring, to hold the files' names against.

use caesar_config::Settings;
use caesar_gate::ToolSpec;
use caesar_legion::plugin::{Found, built_in_tools};
use caesar_legion::tool_name;

use crate::cli::findings::suggestion;

pub(super) struct Tools {
    names: Vec<String>,
    /// Each with whether it is set up.
    workers: Vec<(&'static str, ToolSpec, bool)>,
    /// A remote worker may bring any tool.
    has_bus: bool,
}

impl Tools {
    pub(super) fn new(settings: &Settings, plugins: &[Found]) -> Self {
        let provided =
            plugins.iter().flat_map(|found| &found.manifest).flat_map(|manifest| &manifest.capabilities);
        Self {
            names: built_in_tools().map(Into::into).chain(provided.map(|name| tool_name(name))).collect(),
            workers: caesar_legion::builtins(settings),
            has_bus: settings.legion.bus.is_some(),
        }
    }

    /// It completes "… names …".
    pub(super) fn unknown(&self, name: &str) -> Option<String> {
        if self.has_bus || self.names.iter().any(|known| known == name) {
            return None;
        }
        Some(format!("{name}, which is no tool here{}", suggestion(name, &self.names)))
    }

    pub(super) fn is_not_set_up(&self, name: &str) -> bool {
        !self.has_bus && self.workers.iter().any(|&(id, _, is_set_up)| id == name && !is_set_up)
    }

    pub(super) fn spec(&self, name: &str) -> Option<&ToolSpec> {
        self.workers.iter().map(|(_, spec, _)| spec).find(|spec| spec.name == name)
    }
}
