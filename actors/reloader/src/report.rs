//! What a reload says of each file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const NO_POLICY: &str = "there is no policy, so nothing is allowed; `caesar init` writes one, \
                             and CAESAR_POLICY__RULES_PATH names it";
pub(crate) const STALE_SETTINGS: &str =
    ".env has changed since the start; any setting but a plugin's needs a restart";

/// What is wrong with each file. An empty list means that all of it is in force.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Report)]
pub struct ReloadReport {
    pub policy: Vec<String>,
    pub agents: Vec<String>,
    pub triggers: Vec<String>,
    #[serde(default)]
    pub automations: Vec<String>,
    pub plugins: Vec<String>,
    /// Not faults, but what the owner might wrongly take to have been reloaded.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl ReloadReport {
    pub fn problems(&self) -> impl Iterator<Item = &str> {
        [&self.policy, &self.agents, &self.triggers, &self.automations, &self.plugins]
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    pub fn has_problems(&self) -> bool {
        self.problems().next().is_some()
    }
}
