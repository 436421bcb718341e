//! On whose behalf a call is made.

use std::collections::BTreeMap;

use caesar_types::event::Attribution;
use caesar_types::{Audience, CallLimits, DecisionId, EntityId, Initiator, PolicyContext, Source};
use serde::{Deserialize, Serialize};

use crate::Caller;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredOrigin", into = "StoredOrigin")]
#[non_exhaustive]
pub struct Origin {
    pub decision_id: DecisionId,
    pub caller: Caller,
    pub source: Source,
    /// What started the decision if no person did, and which tools and services it may use.
    #[serde(rename = "scope")]
    pub policy_context: PolicyContext,
    /// In a chat, the person's last messages, the latest first.
    pub recent_user_messages: Vec<String>,
    /// In a chat, the Assist satellite that the person speaks to. It is not stored with an approval.
    pub satellite: Option<EntityId>,
    pub agent: Option<String>,
    /// Its agent is protected, so only that agent may recall what is said and done.
    #[serde(rename = "is_protected")]
    pub is_agent_protected: bool,
    /// For a run: the number under which its saved state knows this call, or the step that makes it.
    pub call_number: Option<u32>,
    /// The call is an automation's own step. Its targets are treated as Home Assistant treats them, and an
    /// approval is for its run alone.
    pub is_automation_step: bool,
}

impl Origin {
    /// A new decision that a person asked for.
    pub fn attended(caller: Caller, source: Source) -> Self {
        Self::new(DecisionId::random(), caller, source, PolicyContext::UNLIMITED)
    }

    /// A decision with no person present.
    pub fn unattended(
        decision_id: DecisionId,
        caller: Caller,
        initiator: Initiator,
        limits: CallLimits,
    ) -> Self {
        let source = initiator.source();
        Self::new(decision_id, caller, source, PolicyContext { initiator: Some(initiator), limits })
    }

    /// Something that CAESAR does for itself, which the policy does not judge.
    pub(crate) fn internal(decision_id: DecisionId, source: Source) -> Self {
        Self::new(decision_id, Caller::SYSTEM, source, PolicyContext::UNLIMITED)
    }

    fn new(decision_id: DecisionId, caller: Caller, source: Source, policy_context: PolicyContext) -> Self {
        Self {
            decision_id,
            caller,
            source,
            policy_context,
            recent_user_messages: Vec::new(),
            satellite: None,
            agent: None,
            is_agent_protected: false,
            call_number: None,
            is_automation_step: false,
        }
    }

    /// What its audit rows say of who asked.
    pub fn attribution(&self) -> Attribution {
        Attribution {
            decision_id: self.decision_id.clone(),
            caller: self.caller.name().map(Into::into),
            source: Some(self.source),
        }
    }

    /// Who may later recall this decision.
    pub fn audience(&self) -> Audience {
        Audience {
            named_caller: self.caller.name_unless_owner().map(Into::into),
            protected_agent: if self.is_agent_protected { self.agent.clone() } else { None },
        }
    }

    pub fn plugin_context(&self) -> PluginContext {
        PluginContext::new(&self.caller, self.source, self.agent.as_deref())
    }
}

/// The `ctx` that a plugin's hook is given.
#[derive(Debug, Clone, Serialize)]
pub struct PluginContext {
    headers: BTreeMap<String, String>,
    caller: String,
    role: String,
    agent: Option<String>,
    source: Source,
}

impl PluginContext {
    pub fn new(caller: &Caller, source: Source, agent: Option<&str>) -> Self {
        Self {
            headers: caller.headers.clone(),
            caller: caller.effective_name().to_owned(),
            role: caller.role().to_owned(),
            agent: agent.map(Into::into),
            source,
        }
    }
}

/// An origin as the `approvals` table holds it. This is a released format.
#[derive(Serialize, Deserialize)]
struct StoredOrigin {
    decision_id: DecisionId,
    #[serde(rename = "trigger")]
    initiator: Option<Initiator>,
    limits: CallLimits,
    #[serde(rename = "said")]
    recent_user_messages: Vec<String>,
    caller: StoredCaller,
    agent: Option<String>,
    #[serde(rename = "is_protected")]
    is_agent_protected: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_automation_step: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call_number: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredCaller {
    name: String,
    role: String,
    source: Source,
    headers: BTreeMap<String, String>,
    /// The caller is [`Caller::SYSTEM`], although `name` is the owner's.
    #[serde(rename = "is_nobody", default)]
    is_system: bool,
}

impl From<Origin> for StoredOrigin {
    fn from(
        Origin {
            decision_id,
            caller,
            source,
            policy_context,
            recent_user_messages,
            agent,
            is_agent_protected: is_protected,
            is_automation_step,
            call_number,
            satellite: _,
        }: Origin,
    ) -> Self {
        let caller = StoredCaller {
            name: caller.effective_name().to_owned(),
            role: caller.role().to_owned(),
            source,
            is_system: caller.name().is_none(),
            headers: caller.headers,
        };
        Self {
            decision_id,
            initiator: policy_context.initiator,
            limits: policy_context.limits,
            recent_user_messages,
            caller,
            agent,
            is_agent_protected: is_protected,
            is_automation_step,
            call_number,
        }
    }
}

impl From<StoredOrigin> for Origin {
    fn from(stored: StoredOrigin) -> Self {
        let StoredCaller { name, role, source, headers, is_system } = stored.caller;
        let mut caller = if is_system { Caller::SYSTEM } else { Caller::from_stored(&name, &role) };
        caller.headers = headers;
        Self {
            decision_id: stored.decision_id,
            caller,
            source: stored.initiator.as_ref().map_or(source, Initiator::source),
            policy_context: PolicyContext { initiator: stored.initiator, limits: stored.limits },
            recent_user_messages: stored.recent_user_messages,
            satellite: None,
            agent: stored.agent,
            is_agent_protected: stored.is_agent_protected,
            call_number: stored.call_number,
            is_automation_step: stored.is_automation_step,
        }
    }
}
