//! Who is asking. There is no default, and nothing outside this file can make the owner.

use std::collections::BTreeMap;

use caesar_config::settings::Server;
use caesar_types::OWNER;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    identity: Identity,
    /// The HTTP request's headers, with names in lower case and without credentials.
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Identity {
    Owner,
    Named { name: String, role: String },
    System,
}

/// The token is not the owner's, nor a named caller's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("send CAESAR_SERVER__TOKEN as `Authorization: Bearer <token>`")]
pub struct Unauthorized;

impl Caller {
    /// The caller of requests that carry no token: triggers, plugins and CAESAR's own notices.
    /// It shares the household's memory.
    pub const SYSTEM: Self = Self::new(Identity::System);

    const fn new(identity: Identity) -> Self {
        Self { identity, headers: BTreeMap::new() }
    }

    /// Checks a bearer token. If no token is set, CAESAR listens only on loopback, and anyone is the owner.
    pub fn authenticate(server: &Server, token: Option<&[u8]>) -> Result<Self, Unauthorized> {
        let matches_presented_token =
            |secret: &caesar_config::Secret| token.is_some_and(|token| secret.matches(token));
        if let Some(named_caller) =
            server.callers.iter().find(|named_caller| matches_presented_token(&named_caller.token))
        {
            Ok(Self::new(Identity::Named {
                name: named_caller.name.clone(),
                role: named_caller.role.clone(),
            }))
        } else if server.token.as_ref().is_none_or(matches_presented_token) {
            Ok(Self::new(Identity::Owner))
        } else {
            Err(Unauthorized)
        }
    }

    /// Authenticates with the owner's token from the settings, as a local CLI command does over HTTP.
    pub fn authenticate_locally(server: &Server) -> Result<Self, Unauthorized> {
        Self::authenticate(server, server.token.as_ref().map(|token| token.expose().as_bytes()))
    }

    /// The caller of a stored run, with the role that it has now. `None` if it no longer has a token.
    pub fn from_stored_name(server: &Server, name: Option<&str>) -> Option<Self> {
        match name {
            None => Some(Self::SYSTEM),
            Some(name) => {
                let named_caller = server.callers.iter().find(|named_caller| named_caller.name == name);
                let role = if name == OWNER { OWNER } else { &named_caller?.role };
                Some(Self::from_stored(name, role))
            }
        }
    }

    /// For a request whose token was checked before it was stored.
    pub(crate) fn from_stored(name: &str, role: &str) -> Self {
        if name == OWNER {
            Self::new(Identity::Owner)
        } else {
            Self::new(Identity::Named { name: name.to_owned(), role: role.to_owned() })
        }
    }

    pub fn is_owner(&self) -> bool {
        self.identity == Identity::Owner
    }

    /// `owner` or a named caller's name, as the audit log has it. `None` for [`SYSTEM`](Self::SYSTEM).
    pub fn name(&self) -> Option<&str> {
        match &self.identity {
            Identity::Owner => Some(OWNER),
            Identity::Named { name, .. } => Some(name),
            Identity::System => None,
        }
    }

    /// Like [`name`](Self::name), but `None` for the owner.
    pub fn name_unless_owner(&self) -> Option<&str> {
        match &self.identity {
            Identity::Named { name, .. } => Some(name),
            Identity::Owner | Identity::System => None,
        }
    }

    /// The name that prompts, plugins and approvals show. What the owner set up acts in the owner's name.
    pub fn effective_name(&self) -> &str {
        self.name_unless_owner().unwrap_or(OWNER)
    }

    /// The label that agents and plugins grant access by: a named caller's from the settings, or else `owner`.
    pub fn role(&self) -> &str {
        match &self.identity {
            Identity::Named { role, .. } => role,
            Identity::Owner | Identity::System => OWNER,
        }
    }
}
