//! The workers that ship with CAESAR. A new one is a file here and a line in [`ALL`].

pub(crate) mod actor;
mod calculator;
mod calendar;
pub(crate) mod http_service;
pub(crate) mod notify;
mod searxng;
pub(crate) mod web_search;

use std::sync::Arc;

use caesar_config::Settings;
use caesar_gate::{Tool, ToolSpec};
use futures_util::future::join_all;

use crate::local_workers::OfferedTool;

pub(crate) const ALL: &[Builtin] =
    &[calculator::BUILTIN, calendar::BUILTIN, notify::BUILTIN, web_search::BUILTIN];

pub(crate) struct Builtin {
    pub(crate) id: &'static str,
    pub(crate) spec: fn() -> ToolSpec,
    /// The error names the setting that is missing.
    pub(crate) build: fn(&Settings) -> Result<Arc<dyn Tool>, String>,
}

impl Builtin {
    pub(crate) fn offered_tool(&self) -> OfferedTool {
        self.offered_tool_with_spec((self.spec)())
    }

    pub(crate) fn offered_tool_with_spec(&self, spec: ToolSpec) -> OfferedTool {
        OfferedTool { capability: format!("tool.{}", self.id), spec: Arc::new(spec) }
    }

    /// Whether it is `notify`, and Praetor's channels provide that.
    pub(crate) fn is_provided_by_channels(&self, settings: &Settings) -> bool {
        self.id == notify::BUILTIN.id && !settings.channels.is_empty()
    }
}

/// Each built-in's id and tool, and whether it is enabled.
pub fn builtins(settings: &Settings) -> Vec<(&'static str, ToolSpec, bool)> {
    let describe = |builtin: &Builtin| {
        let spec = if builtin.is_provided_by_channels(settings) {
            notify::spec_with_channels(&settings.channels.people())
        } else {
            (builtin.spec)()
        };
        (builtin.id, spec, enabled(settings).any(|enabled_builtin| enabled_builtin.id == builtin.id))
    };
    ALL.iter().map(describe).collect()
}

/// The built-ins that the operator lists or, without a list, all that are configured.
pub(crate) fn enabled(settings: &Settings) -> impl Iterator<Item = &'static Builtin> {
    ALL.iter().filter(|builtin| match &settings.legion.inprocess_workers {
        Some(listed) => listed.iter().any(|id| id == builtin.id),
        None => builtin.is_provided_by_channels(settings) || (builtin.build)(settings).is_ok(),
    })
}

/// Checks the service behind each enabled built-in.
pub async fn probe(settings: &Settings) -> Vec<(&'static str, Result<String, String>)> {
    let self_contained_builtins =
        enabled(settings).filter(|builtin| !builtin.is_provided_by_channels(settings));
    let probes = self_contained_builtins.map(async |builtin| match (builtin.build)(settings) {
        Ok(tool) => Some((builtin.id, tool.probe().await?.map_err(|error| error.message))),
        Err(missing) => Some((builtin.id, Err(missing))),
    });
    join_all(probes).await.into_iter().flatten().collect()
}

/// A warning for each listed worker that does not exist.
/// `other_builtin_ids` is the ids of other subsystems' built-ins, which are run through `Legion::add_in_process_worker`.
pub fn unknown_worker_warnings(settings: &Settings, other_builtin_ids: &[&'static str]) -> Vec<String> {
    let known: Vec<_> =
        ALL.iter().map(|builtin| builtin.id).chain(other_builtin_ids.iter().copied()).collect();
    let unknown =
        settings.legion.inprocess_workers.iter().flatten().filter(|id| !known.contains(&id.as_str()));
    unknown
        .map(|id| {
            format!(
                "CAESAR_LEGION__INPROCESS_WORKERS names {id}, but the built-in workers are {}",
                known.join(", ")
            )
        })
        .collect()
}
