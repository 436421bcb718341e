//! `plugin list` and `plugin info`. Neither starts anything.

use anyhow::Context;
use caesar_config::Settings;
use caesar_config::settings::Plugins;
use caesar_goals::Profile;
use caesar_legion::plugin::{Found, discover};
use caesar_memory::Recall;
use serde::Serialize;
use serde_json::Value;

use super::folder::ORIGIN;
use crate::cli::client::Client;
use crate::cli::{Format, output};

#[derive(Default, Serialize)]
struct Listed {
    name: String,
    source: &'static str,
    version: String,
    status: String,
    capabilities: Vec<String>,
    description: Option<String>,
    path: Option<String>,
    origin: Option<Value>,
    /// The variables that it reads.
    settings: Vec<String>,
    /// The reserved tools that it serves.
    provides: Vec<&'static str>,
    /// Of an environment, with the primary one first.
    zones: Vec<String>,
    blackboard: Vec<String>,
}

pub(super) async fn list(settings: &Settings, format: Format) {
    let listed = everything(settings).await;
    if format.json {
        return output::json(&listed);
    }
    let row =
        |one: Listed| [one.name, one.source.into(), one.version, one.capabilities.join(", "), one.status];
    output::table(["NAME", "SOURCE", "VERSION", "TOOLS", "STATUS"], listed.into_iter().map(row));
}

pub(super) async fn info(settings: &Settings, name: &str, format: Format) -> anyhow::Result<()> {
    let found = everything(settings).await.into_iter().rfind(|one| one.name == name);
    let found = serde_json::json!(
        found.with_context(|| format!("there is no plugin {name}; see `caesar plugin list`"))?
    );
    if format.json {
        output::json(&found);
        return Ok(());
    }
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    for (key, value) in found
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && **value != serde_json::json!([]))
    {
        let text = value
            .as_array()
            .map_or_else(|| plain(value), |items| items.iter().map(plain).collect::<Vec<_>>().join(", "));
        say!("{key:<13} {text}");
    }
    Ok(())
}

async fn everything(settings: &Settings) -> Vec<Listed> {
    let status = |is_enabled| if is_enabled { "enabled" } else { "off" }.to_owned();
    let recalls = Recall::ALL
        .map(|recall| (recall.worker_id(), recall.spec(), settings.legion.runs(recall.worker_id())));
    let builtins =
        caesar_legion::builtins(settings).into_iter().chain(recalls).map(|(id, tool, is_enabled)| Listed {
            name: id.into(),
            source: "builtin",
            version: crate::VERSION.into(),
            status: status(is_enabled),
            capabilities: vec![tool.name],
            description: Some(tool.description),
            ..Listed::default()
        });
    let plugins = discover(&settings.legion.plugins).into_iter().map(
        |Found { entry_point, path, manifest, verdict }| {
            let manifest = manifest.unwrap_or_default();
            let fields = manifest
                .settings
                .iter()
                .filter_map(|schema| schema["properties"].as_object())
                .flat_map(|fields| fields.keys());
            Listed {
                source: if path.is_symlink() { "link" } else { "install" },
                status: verdict.map_or_else(
                    |rejection| rejection.to_string(),
                    |_| status(settings.legion.plugins.enabled),
                ),
                settings: fields.map(|field| Plugins::variable(&entry_point, field)).collect(),
                origin: std::fs::read(path.join(ORIGIN))
                    .ok()
                    .and_then(|json| serde_json::from_slice(&json).ok()),
                path: Some(path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()),
                provides: manifest.provides.tools().collect(),
                zones: if manifest.provides.environment {
                    Profile::from(&manifest).zones()
                } else {
                    Vec::new()
                },
                blackboard: manifest.blackboard.slots.clone(),
                name: entry_point,
                version: manifest.version,
                capabilities: manifest.capabilities,
                description: manifest.description,
            }
        },
    );
    let environments = caesar_goals::built_in().map(|profile| Listed {
        source: "builtin",
        version: crate::VERSION.into(),
        status: "environment".into(),
        zones: profile.zones(),
        name: profile.name,
        capabilities: profile.tools,
        description: Some(profile.description),
        ..Listed::default()
    });
    let mut listed: Vec<_> = builtins.chain(environments).chain(plugins).collect();
    for worker in Client::new(settings).remote_workers(settings).await {
        listed.push(Listed {
            name: worker.worker_id,
            source: "remote",
            version: worker.version,
            status: "connected".into(),
            capabilities: worker.tools,
            ..Listed::default()
        });
    }
    listed
}
