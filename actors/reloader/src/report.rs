//! What a reload says of each file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const NO_POLICY_NOTE: &str = "there is no policy, so nothing is allowed; `caesar init` writes one, \
                             and CAESAR_POLICY__RULES_PATH names it";
pub(crate) const DOTENV_CHANGED_NOTE: &str =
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

/// The files that are read again when they change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FileKind {
    Policy,
    Agents,
    Triggers,
    Automations,
}

impl FileKind {
    pub const ALL: [Self; 4] = [Self::Policy, Self::Agents, Self::Triggers, Self::Automations];
}

/// A file that was not wholly accepted when it was last read.
pub struct RejectedFile {
    pub kind: FileKind,
    pub problems: Vec<String>,
    /// When it was last read with no problem. `None` if it has had one since the start.
    pub accepted_at: Option<std::time::SystemTime>,
}

impl ReloadReport {
    pub(crate) fn problems_mut(&mut self, kind: FileKind) -> &mut Vec<String> {
        match kind {
            FileKind::Policy => &mut self.policy,
            FileKind::Agents => &mut self.agents,
            FileKind::Triggers => &mut self.triggers,
            FileKind::Automations => &mut self.automations,
        }
    }
}
