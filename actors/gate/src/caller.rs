//! Who is asking, and who may later recall it.

use std::collections::BTreeMap;

use caesar_config::settings::OWNER;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Whose token a request came with. By default, the owner's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub role: String,
    /// The way in, such as `chat` or `trigger`.
    pub source: String,
    /// Names in lower case, and no credentials.
    pub headers: BTreeMap<String, String>,
}

impl Default for Caller {
    fn default() -> Self {
        Self::owner("api")
    }
}

impl Caller {
    pub fn owner(source: &str) -> Self {
        Self { name: OWNER.into(), role: OWNER.into(), source: source.into(), headers: BTreeMap::new() }
    }

    pub fn is_owner(&self) -> bool {
        self.name == OWNER
    }

    /// The `ctx` that a plugin is given.
    pub fn context(&self, agent: Option<&str>) -> Value {
        json!({"headers": self.headers, "caller": self.name, "role": self.role, "agent": agent, "source": self.source})
    }
}

/// Who may recall a decision: its caller and, if its agent is protected, only through that agent.
/// It is stored as `caller/agent`, and is empty for the owner with an open agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Audience(pub String);

impl Audience {
    pub fn is_household(&self) -> bool {
        self.0.is_empty()
    }

    /// The same caller, with an open agent.
    pub fn caller(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn may_recall(&self, other: &str) -> bool {
        other == self.0 || other == self.caller()
    }
}
