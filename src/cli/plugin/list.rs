//! `plugin list` and `plugin info`. Neither starts anything.

use anyhow::Context;
use caesar_config::Settings;
use caesar_config::settings::Plugins;
use caesar_goals::EnvironmentInfo;
use caesar_legion::plugin::{DiscoveredPlugin, discover};
use caesar_memory::RecallKind;
use serde::Serialize;
use serde_json::Value;

use super::folder::INSTALL_SOURCE_FILE;
use crate::cli::client::Client;
use crate::cli::{OutputFormat, output};

#[derive(Default, Serialize)]
struct PluginSummary {
    name: String,
    /// `builtin`, `link`, `install` or `remote`.
    source: &'static str,
    version: String,
    status: String,
    /// The names of its tools.
    capabilities: Vec<String>,
    description: Option<String>,
    path: Option<String>,
    /// Where it was installed from: the content of `INSTALL_SOURCE_FILE`.
    #[serde(rename = "origin")]
    install_source: Option<Value>,
    /// The environment variables that hold its settings.
    #[serde(rename = "settings")]
    setting_variables: Vec<String>,
    /// The reserved tools that it serves.
    #[serde(rename = "provides")]
    reserved_tools: Vec<&'static str>,
    /// An environment's zones, with the primary one first.
    zones: Vec<String>,
    /// The slots in which an environment's goals may store values.
    #[serde(rename = "blackboard")]
    blackboard_slots: Vec<String>,
}

pub(super) async fn list(settings: &Settings, format: OutputFormat) {
    let listed = summaries(settings).await;
    if format.json {
        return output::json(&listed);
    }
    let row = |summary: PluginSummary| {
        [
            summary.name,
            summary.source.into(),
            summary.version,
            summary.capabilities.join(", "),
            summary.status,
        ]
    };
    output::table(["NAME", "SOURCE", "VERSION", "TOOLS", "STATUS"], listed.into_iter().map(row));
}

pub(super) async fn info(settings: &Settings, name: &str, format: OutputFormat) -> anyhow::Result<()> {
    let found = summaries(settings).await.into_iter().rfind(|summary| summary.name == name);
    let found = serde_json::json!(
        found.with_context(|| format!("there is no plugin {name}; see `caesar plugin list`"))?
    );
    if format.json {
        output::json(&found);
        return Ok(());
    }
    let unquoted = |value: &Value| match value.as_str() {
        Some(text) => text.to_owned(),
        None => value.to_string(),
    };
    for (key, value) in found
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && **value != serde_json::json!([]))
    {
        let text = match value.as_array() {
            Some(items) => items.iter().map(unquoted).collect::<Vec<_>>().join(", "),
            None => unquoted(value),
        };
        print_line!("{key:<13} {text}");
    }
    Ok(())
}

async fn summaries(settings: &Settings) -> Vec<PluginSummary> {
    let status = |is_enabled| if is_enabled { "enabled" } else { "off" }.to_owned();
    let recall_workers = RecallKind::ALL.map(|recall| {
        (recall.worker_id(), recall.spec(), settings.legion.is_worker_enabled(recall.worker_id()))
    });
    let builtins =
        caesar_legion::builtins(settings).into_iter().chain(recall_workers).map(|(id, tool, is_enabled)| {
            PluginSummary {
                name: id.into(),
                source: "builtin",
                version: crate::VERSION.into(),
                status: status(is_enabled),
                capabilities: vec![tool.name],
                description: Some(tool.description),
                ..PluginSummary::default()
            }
        });
    let plugins = discover(&settings.legion.plugins).into_iter().map(
        |DiscoveredPlugin { folder_name, path, manifest, plugin_or_rejection }| {
            let manifest = manifest.unwrap_or_default();
            let fields = manifest
                .settings
                .iter()
                .filter_map(|schema| schema["properties"].as_object())
                .flat_map(|fields| fields.keys());
            PluginSummary {
                source: if path.is_symlink() { "link" } else { "install" },
                status: match plugin_or_rejection {
                    Ok(_) => status(settings.legion.plugins.enabled),
                    Err(rejection) => rejection.to_string(),
                },
                setting_variables: fields
                    .map(|field| Plugins::env_variable_name(&folder_name, field))
                    .collect(),
                install_source: std::fs::read(path.join(INSTALL_SOURCE_FILE))
                    .ok()
                    .and_then(|json| serde_json::from_slice(&json).ok()),
                path: Some(path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()),
                reserved_tools: manifest.provides.hook_tool_names().collect(),
                zones: if manifest.provides.environment {
                    EnvironmentInfo::from(&manifest).zone_names()
                } else {
                    Vec::new()
                },
                blackboard_slots: manifest.blackboard.slots.clone(),
                name: folder_name,
                version: manifest.version,
                capabilities: manifest.capabilities,
                description: manifest.description,
            }
        },
    );
    let environments = caesar_goals::built_in_environments().map(|environment| PluginSummary {
        source: "builtin",
        version: crate::VERSION.into(),
        status: "environment".into(),
        zones: environment.zone_names(),
        name: environment.name,
        capabilities: environment.tools,
        description: Some(environment.description),
        ..PluginSummary::default()
    });
    let mut listed: Vec<_> = builtins.chain(environments).chain(plugins).collect();
    for worker in Client::new(settings).remote_workers(settings).await {
        listed.push(PluginSummary {
            name: worker.worker_id,
            source: "remote",
            version: worker.version,
            status: "connected".into(),
            capabilities: worker.tools,
            ..PluginSummary::default()
        });
    }
    listed
}
