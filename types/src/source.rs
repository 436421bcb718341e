//! Where a request came from, and who may later recall it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::TriggerId;

/// The name and the role that go with `CAESAR_SERVER__TOKEN`.
pub const OWNER: &str = "owner";

/// The way by which a request reached CAESAR.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// `POST /v1/chat`.
    Chat,
    OpenAi,
    Ollama,
    Dashboard,
    /// A message that the demo sends itself, to fill the dashboard.
    Demo,
    Telegram,
    /// A reply or a button in Home Assistant's companion app.
    App,
    /// A button in an ntfy notification.
    Ntfy,
    /// `POST /v1/devices/services`.
    Api,
    Goal,
    Mcp,
    Plugin,
    Trigger,
    /// One of CAESAR's own notices to the owner.
    Notice,
    /// The owner adopts or releases an automation, which switches its original in Home Assistant.
    Adoption,
    /// CAESAR is listing a plugin's tools.
    #[serde(rename = "startup")]
    PluginToolListing,
    /// On a worker machine: a task that Praetor sent over NATS.
    Remote,
}

/// What started a decision that no person is attending. It is stored as text, in fields named `trigger`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Initiator {
    Trigger(TriggerId),
    /// Made by the `schedule` tool.
    OneTimeRun(TriggerId),
    /// An MCP client is a program, and nothing shows that a person is behind any one call.
    McpClient,
    /// By worker id.
    Plugin(String),
}

impl Initiator {
    const MCP_CLIENT: &str = "mcp:client";
    const PLUGIN_PREFIX: &str = "plugin:";

    pub fn source(&self) -> Source {
        match self {
            Self::Trigger(_) | Self::OneTimeRun(_) => Source::Trigger,
            Self::McpClient => Source::Mcp,
            Self::Plugin(_) => Source::Plugin,
        }
    }
}

impl From<TriggerId> for Initiator {
    fn from(id: TriggerId) -> Self {
        if id.is_one_time() { Self::OneTimeRun(id) } else { Self::Trigger(id) }
    }
}

impl From<String> for Initiator {
    fn from(text: String) -> Self {
        if text == Self::MCP_CLIENT {
            Self::McpClient
        } else if let Some(worker_id) = text.strip_prefix(Self::PLUGIN_PREFIX) {
            Self::Plugin(worker_id.to_owned())
        } else {
            TriggerId::from(text).into()
        }
    }
}

impl From<Initiator> for String {
    fn from(initiator: Initiator) -> Self {
        initiator.to_string()
    }
}

impl Display for Initiator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Trigger(id) | Self::OneTimeRun(id) => f.write_str(id),
            Self::McpClient => f.write_str(Self::MCP_CLIENT),
            Self::Plugin(worker_id) => write!(f, "{}{worker_id}", Self::PLUGIN_PREFIX),
        }
    }
}

/// Who may recall a decision: its caller and, if its agent is protected, only through that agent.
/// It is stored as `caller/agent`, without the parts that are `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Audience {
    /// `None` for the owner, and for what runs on the owner's behalf.
    pub named_caller: Option<String>,
    pub protected_agent: Option<String>,
}

impl Audience {
    /// The owner, through any agent that is not protected.
    pub const OWNER_VIA_UNPROTECTED_AGENT: Self = Self { named_caller: None, protected_agent: None };

    pub fn is_owner_unprotected(&self) -> bool {
        *self == Self::OWNER_VIA_UNPROTECTED_AGENT
    }

    /// The same caller, through an agent that is not protected.
    pub fn without_agent(&self) -> Self {
        Self { named_caller: self.named_caller.clone(), protected_agent: None }
    }

    pub fn may_recall(&self, other: &Self) -> bool {
        other == self || *other == self.without_agent()
    }
}

impl From<String> for Audience {
    fn from(text: String) -> Self {
        let (caller, agent) = match text.split_once('/') {
            Some((caller, agent)) => (caller, Some(agent.to_owned())),
            None => (text.as_str(), None),
        };
        let named_caller = if caller.is_empty() { None } else { Some(caller.to_owned()) };
        Self { named_caller, protected_agent: agent }
    }
}

impl From<Audience> for String {
    fn from(audience: Audience) -> Self {
        audience.to_string()
    }
}

impl Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.named_caller.as_deref().unwrap_or_default())?;
        match &self.protected_agent {
            Some(agent) => write!(f, "/{agent}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod released_names {
    use super::*;

    #[test]
    fn a_source_keeps_the_name_that_it_is_stored_under() {
        let names = "chat openai ollama dashboard demo telegram app ntfy api goal mcp plugin trigger notice \
                     adoption startup remote";
        for name in names.split(' ') {
            assert_eq!(crate::to_json(Source::deserialize(crate::to_json(name)).unwrap()), name);
        }
    }
}
