//! On whose behalf a call is made.

use caesar_config::policy::Pattern;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Audience, CALL_SERVICE, Caller};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Ties together the audit rows of one turn or run.
    pub decision_id: String,
    /// The trigger or plugin that started it, when no person did.
    pub trigger: Option<String>,
    pub limits: Limits,
    /// In a chat, the person's last messages, the latest first.
    pub said: Vec<String>,
    #[serde(default)]
    pub caller: Caller,
    #[serde(default)]
    pub agent: Option<String>,
    /// Its agent is protected, so what is said and done stays with that agent.
    #[serde(default)]
    pub is_protected: bool,
}

impl Origin {
    /// A new decision that a person asked for.
    pub fn person() -> Self {
        Self {
            decision_id: uuid::Uuid::new_v4().simple().to_string(),
            trigger: None,
            limits: Limits::default(),
            said: Vec::new(),
            caller: Caller::default(),
            agent: None,
            is_protected: false,
        }
    }

    pub fn audience(&self) -> Audience {
        let caller = if self.caller.is_owner() { "" } else { &self.caller.name };
        Audience(
            self.agent
                .as_ref()
                .filter(|_| self.is_protected)
                .map_or(caller.into(), |agent| format!("{caller}/{agent}")),
        )
    }

    pub fn context(&self) -> Value {
        self.caller.context(self.agent.as_deref())
    }

    pub fn is_unattended(&self) -> bool {
        self.trigger.is_some()
    }
}

/// Narrows the policy, and can never widen it. `None` narrows nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub tools: Option<Vec<String>>,
    pub services: Option<Vec<Pattern>>,
    /// Further limits, such as an agent's, that hold as well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Box<Limits>>,
}

impl Limits {
    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    pub fn admit_tool(&self, name: &str) -> bool {
        let implied = name == CALL_SERVICE && self.services.is_some();
        (implied || self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name)))
            && self.within.as_ref().is_none_or(|more| more.admit_tool(name))
    }

    pub fn admit_service(&self, name: &str) -> bool {
        let is_listed = self
            .services
            .as_ref()
            .is_none_or(|services| services.iter().any(|service| service.matches(name)));
        is_listed
            && self.admit_tool(CALL_SERVICE)
            && self.within.as_ref().is_none_or(|more| more.admit_service(name))
    }
}
