//! Joins the agents to the plugins that advise on them. Neither the brain nor Legion knows the other.

use anyhow::ensure;
use async_trait::async_trait;
use caesar_brain::Advisers;
use caesar_config::Settings;
use caesar_config::agents::Agents;
use caesar_config::manifest::Provides;
use caesar_gate::ToolError;
use caesar_legion::plugin::{Roles, discover};
use serde_json::Value;

pub(crate) struct PluginAdvisers(pub(crate) Roles);

#[async_trait]
impl Advisers for PluginAdvisers {
    async fn resolve(&self, name: &str, context: &Value) -> Option<Result<Value, ToolError>> {
        self.0.resolve(name, context).await
    }

    async fn can_access(&self, agent: &str, context: &Value) -> Option<bool> {
        self.0.can_access(agent, context).await
    }
}

/// Also gives warnings. It reads the plugins' manifests, and starts nothing.
pub(crate) fn load(settings: &Settings) -> anyhow::Result<(Agents, Vec<String>)> {
    let agents = settings.agents()?;
    let plugins = settings.legion.plugins.with_roots(&agents.import_roots);
    let found = if plugins.enabled && !agents.agents.is_empty() { discover(&plugins) } else { Vec::new() };
    let provided: Vec<Provides> =
        found.into_iter().filter_map(|found| Some(found.manifest?.provides)).collect();

    let protected: Vec<_> =
        agents.agents.iter().filter(|agent| agent.protected).map(|agent| &*agent.name).collect();
    ensure!(
        protected.is_empty() || agents.has_access_by_role || provided.iter().any(|provides| provides.access),
        "nothing guards the protected agent {}; write `access: roles` in agents.yaml, or add a plugin that \
         provides access, as `caesar generate` does",
        protected.join(", ")
    );
    let unprovided = agents
        .custom_resolvers()
        .filter(|(name, _)| !provided.iter().any(|one| one.resolvers.contains(name)));
    let warnings = unprovided
        .map(|(name, _)| format!("no plugin provides the resolver {name}; `caesar generate` writes one"));
    let warnings = warnings.collect();
    Ok((agents, warnings))
}
