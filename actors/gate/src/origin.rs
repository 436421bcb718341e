//! On whose behalf a call is made.

use caesar_config::policy::Pattern;
use serde::{Deserialize, Serialize};

use crate::CALL_SERVICE;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Ties together the audit rows of one turn or run.
    pub decision_id: String,
    /// The trigger or plugin that started it, when no person did.
    pub trigger: Option<String>,
    pub limits: Limits,
    /// In a chat, the person's last messages, the latest first.
    pub said: Vec<String>,
}

impl Origin {
    /// A new decision that a person asked for.
    pub fn person() -> Self {
        Self {
            decision_id: uuid::Uuid::new_v4().simple().to_string(),
            trigger: None,
            limits: Limits::default(),
            said: Vec::new(),
        }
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
}

impl Limits {
    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    pub fn admit_tool(&self, name: &str) -> bool {
        let implied = name == CALL_SERVICE && self.services.is_some();
        implied || self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }

    pub fn admit_service(&self, name: &str) -> bool {
        let is_listed = self
            .services
            .as_ref()
            .is_none_or(|services| services.iter().any(|service| service.matches(name)));
        is_listed && self.admit_tool(CALL_SERVICE)
    }
}
