//! Joins the agents to the plugins that advise on them. Neither the brain nor Legion knows the other.

use anyhow::ensure;
use async_trait::async_trait;
use caesar_brain::Advisers;
use caesar_config::agents::{Agent, Agents};
use caesar_config::manifest::Provides;
use caesar_config::settings::{NamedCaller, OWNER};
use caesar_config::{Policy, Settings};
use caesar_gate::{CALL_SERVICE, ToolError};
use caesar_legion::plugin::{Roles, discover};
use serde_json::Value;

pub(crate) struct PluginAdvisers(pub(crate) Roles, pub(crate) Vec<NamedCaller>);

#[async_trait]
impl Advisers for PluginAdvisers {
    async fn resolve(&self, name: &str, context: &Value) -> Option<Result<Value, ToolError>> {
        self.0.resolve(name, context).await
    }

    fn role_of(&self, caller: &str) -> Option<String> {
        self.1.iter().find(|known| known.name == caller).map(|known| known.role.clone())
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
    let provided: Vec<Provides> = found.iter().map(|found| found.declared().provides).collect();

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
    let policy = settings.policy().unwrap_or_default();
    let warnings = warnings
        .chain(agents.agents.iter().flat_map(|agent| likely_typos(agent, settings, &policy)))
        .collect();
    Ok((agents, warnings))
}

fn likely_typos(agent: &Agent, settings: &Settings, policy: &Policy) -> Vec<String> {
    let is_held = |role: &str| {
        role == OWNER || settings.server.callers.iter().any(|caller| caller.role.eq_ignore_ascii_case(role))
    };
    let is_allowed = |tool: &str| tool == CALL_SERVICE || policy.tools.iter().any(|rule| rule.tool == tool);
    let is_ruled = |service: &str| {
        service.split('.').next().is_some_and(|domain| domain.contains('*') || policy.has_rule_in(domain))
    };
    let roles =
        agent.roles.iter().filter(|role| !is_held(role)).map(|role| format!("no caller has its role {role}"));
    let tools = agent.tools.iter().flatten().map(String::as_str).filter(|tool| !is_allowed(tool));
    let services =
        agent.services.iter().flatten().map(|service| service.as_str()).filter(|service| !is_ruled(service));
    let unruled = tools.chain(services).map(|name| format!("the policy has no rule for its {name}"));
    roles.chain(unruled).map(|problem| format!("{}: {problem}", agent.name)).collect()
}
