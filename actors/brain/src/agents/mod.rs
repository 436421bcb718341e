//! Which agent answers: who may reach which, the choice among them, and the chosen one's prompt.

mod load;
mod resolvers;
mod router;

use std::sync::Arc;

use caesar_config::agents::{Agent, Agents};
use caesar_gate::{Caller, Origin, PluginContext};
use caesar_types::{CallLimits, OWNER, Source};
use futures_util::future::join_all;

pub use self::load::{AgentsError, load_agents};
use crate::{Brain, BrainError};

impl Brain {
    pub fn agents(&self) -> Arc<Agents> {
        self.agents.read().clone()
    }

    pub fn replace_agents(&self, agents: Agents) {
        *self.agents.write() = Arc::new(agents);
    }

    /// The agents that this caller may use, the default first.
    pub async fn accessible_agents(&self, caller: &Caller, source: Source) -> Vec<Arc<Agent>> {
        let all_agents = self.agents();
        let answers = join_all(
            all_agents.agents.iter().map(|agent| self.may_use_agent(&all_agents, agent, caller, source)),
        )
        .await;
        all_agents
            .agents
            .iter()
            .zip(answers)
            .filter(|(_, is_accessible)| *is_accessible)
            .map(|(agent, _)| agent.clone())
            .collect()
    }

    /// The agents that may answer a chat. Empty if no agents are configured.
    pub(crate) async fn candidates_for_chat(
        &self,
        caller: &Caller,
        source: Source,
        agent_name: Option<&str>,
    ) -> Result<Vec<Arc<Agent>>, BrainError> {
        let all_agents = self.agents();
        let found = match agent_name.map(|name| all_agents.get(name)) {
            Some(Some(agent)) if self.may_use_agent(&all_agents, agent, caller, source).await => {
                vec![agent.clone()]
            }
            Some(_) => Vec::new(),
            None if all_agents.agents.is_empty() => return Ok(Vec::new()),
            None => self.accessible_agents(caller, source).await,
        };
        if found.is_empty() { Err(BrainError::NoSuchAgent) } else { Ok(found) }
    }

    /// The agents that may handle a run. Access to a named agent is not checked here: the owner named it, or
    /// a caller who had access.
    pub(crate) fn candidates_for_run(&self, agent_name: Option<&str>) -> Result<Vec<Arc<Agent>>, BrainError> {
        let all_agents = self.agents();
        let is_candidate =
            |agent: &&Arc<Agent>| agent_name.map_or(!agent.protected, |name| agent.name == name);
        let found: Vec<_> = all_agents.agents.iter().filter(is_candidate).cloned().collect();
        match (found.is_empty(), agent_name) {
            (true, Some(_)) => Err(BrainError::NoSuchAgent),
            (true, None) if !all_agents.agents.is_empty() => {
                Err(BrainError::Invalid("every agent is protected, so name the one to use"))
            }
            _ => Ok(found),
        }
    }

    /// Checks that the caller who scheduled a run still exists and still has access to its agent.
    pub(crate) async fn authorize_run_caller(
        &self,
        caller_name: Option<&str>,
        agent: Option<&str>,
    ) -> Result<Caller, BrainError> {
        let caller = Caller::from_stored_name(&self.settings.server, caller_name)
            .ok_or(BrainError::Invalid("the caller who asked for it is gone"))?;
        if caller.name_unless_owner().is_some() {
            self.candidates_for_chat(&caller, Source::Trigger, agent).await?;
        }
        Ok(caller)
    }

    /// A protected agent needs at least one access check, by role or by plugin, and all of them must pass.
    async fn may_use_agent(
        &self,
        all_agents: &Agents,
        agent: &Agent,
        caller: &Caller,
        source: Source,
    ) -> bool {
        if !agent.protected {
            return true;
        }
        let has_role =
            caller.role() == OWNER || agent.roles.iter().any(|role| role.eq_ignore_ascii_case(caller.role()));
        if all_agents.has_access_by_role && !has_role {
            return false;
        }
        self.hooks
            .can_access(&agent.name, &PluginContext::new(caller, source, Some(&agent.name)))
            .await
            .unwrap_or(all_agents.has_access_by_role)
    }
}

/// Assigns `origin` to an agent, and adds the agent's limits to its own.
pub(crate) fn with_agent(mut origin: Origin, agent: Option<&Agent>) -> Origin {
    if let Some(agent) = agent {
        let limits =
            CallLimits { tools: agent.tools.clone(), services: agent.services.clone(), further_limits: None };
        if !limits.is_unlimited() {
            origin.policy_context.limits.narrow_by(limits);
        }
        (origin.agent, origin.is_agent_protected) = (Some(agent.name.clone()), agent.protected);
    }
    origin
}
