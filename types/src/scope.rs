//! What narrows the policy for one decision.

use serde::{Deserialize, Serialize};

use crate::{DomainPattern, Initiator};

/// The tool that calls a Home Assistant service.
pub const CALL_SERVICE: &str = "call_service";
/// The tool that fires an event in Home Assistant. No plugin's tool can have a dot in its name.
pub const FIRE_EVENT: &str = "event.fire";

/// All that the policy needs to know about whoever makes a call.
#[derive(Debug, Clone, PartialEq)]
pub struct PolicyContext {
    /// `None` when a person asked.
    pub initiator: Option<Initiator>,
    pub limits: CallLimits,
}

impl PolicyContext {
    /// A person asked, and only the policy limits them.
    pub const UNLIMITED: Self =
        Self { initiator: None, limits: CallLimits { tools: None, services: None, further_limits: None } };

    pub fn is_unattended(&self) -> bool {
        self.initiator.is_some()
    }
}

/// The `tools` and `services` of a trigger or an agent. They narrow the policy and never widen it.
/// `None` narrows nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallLimits {
    pub tools: Option<Vec<String>>,
    pub services: Option<Vec<DomainPattern>>,
    /// Further limits, such as an agent's, that hold as well.
    #[serde(rename = "within", default, skip_serializing_if = "Option::is_none")]
    pub further_limits: Option<Box<CallLimits>>,
}

impl CallLimits {
    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// Makes further limits hold as well.
    pub fn narrow_by(&mut self, more: Self) {
        match &mut self.further_limits {
            Some(further) if **further == more => {}
            Some(further) => further.narrow_by(more),
            None => self.further_limits = Some(more.into()),
        }
    }

    pub fn allows_tool(&self, name: &str) -> bool {
        let is_implied_by_services = name == CALL_SERVICE && self.services.is_some();
        let is_listed = self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name));
        (is_implied_by_services || is_listed)
            && self.further_limits.as_ref().is_none_or(|more| more.allows_tool(name))
    }

    pub fn allows_service(&self, name: &str) -> bool {
        let is_listed = self
            .services
            .as_ref()
            .is_none_or(|services| services.iter().any(|service| service.matches(name)));
        is_listed
            && self.allows_tool(CALL_SERVICE)
            && self.further_limits.as_ref().is_none_or(|more| more.allows_service(name))
    }
}
