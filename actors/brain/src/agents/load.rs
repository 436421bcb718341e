//! Loads `agents.yaml`, and checks it against the plugins, the policy and the callers.

use caesar_config::agents::{Agent, Agents};
use caesar_config::manifest::Provides;
use caesar_config::{FileError, Policy, Settings};
use caesar_legion::plugin::discover;
use caesar_types::{CALL_SERVICE, OWNER};

#[derive(Debug, thiserror::Error)]
pub enum AgentsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "nothing guards the protected agent {0}; write `access: roles` in agents.yaml, or add a plugin that \
         provides access, as `caesar generate` does"
    )]
    NoAccessCheck(String),
}

/// Returns the agents and any warnings. It reads the plugins' manifests, but starts no plugin.
pub fn load_agents(settings: &Settings) -> Result<(Agents, Vec<String>), AgentsError> {
    let agents = settings.agents()?;
    let plugins = settings.legion.plugins.with_extra_plugin_folders(&agents.extra_plugin_folders);
    let discovered =
        if plugins.enabled && !agents.agents.is_empty() { discover(&plugins) } else { Vec::new() };
    let provided: Vec<Provides> =
        discovered.iter().map(|discovered| discovered.manifest_or_fallback().provides).collect();

    let protected: Vec<_> =
        agents.agents.iter().filter(|agent| agent.protected).map(|agent| &*agent.name).collect();
    let is_guarded = agents.has_access_by_role || provided.iter().any(|provides| provides.access);
    if !protected.is_empty() && !is_guarded {
        return Err(AgentsError::NoAccessCheck(protected.join(", ")));
    }
    let unprovided = agents
        .plugin_resolvers()
        .filter(|(name, _)| !provided.iter().any(|one| one.resolvers.contains(name)));
    let warnings = unprovided
        .map(|(name, _)| format!("no plugin provides the resolver {name}; `caesar generate` writes one"));
    let policy = settings.policy().unwrap_or_default();
    let warnings = warnings
        .chain(agents.agents.iter().flat_map(|agent| config_warnings(agent, settings, &policy)))
        .collect();
    Ok((agents, warnings))
}

fn config_warnings(agent: &Agent, settings: &Settings, policy: &Policy) -> Vec<String> {
    let has_caller = |role: &str| {
        role == OWNER || settings.server.callers.iter().any(|caller| caller.role.eq_ignore_ascii_case(role))
    };
    let is_allowed = |tool: &str| tool == CALL_SERVICE || policy.tools.iter().any(|rule| rule.tool == tool);
    let has_rule = |service: &str| {
        service
            .split('.')
            .next()
            .is_some_and(|domain| domain.contains('*') || policy.has_rule_for_domain(domain))
    };
    let roles = agent
        .roles
        .iter()
        .filter(|role| !has_caller(role))
        .map(|role| format!("no caller has its role {role}"));
    let tools = agent.tools.iter().flatten().map(String::as_str).filter(|tool| !is_allowed(tool));
    let services =
        agent.services.iter().flatten().map(|service| service.as_str()).filter(|service| !has_rule(service));
    let without_rule = tools.chain(services).map(|name| format!("the policy has no rule for its {name}"));
    roles.chain(without_rule).map(|problem| format!("{}: {problem}", agent.name)).collect()
}
