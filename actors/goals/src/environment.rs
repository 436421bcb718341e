//! The traits that an environment implements: it describes a goal to the model, and verifies the result.

use std::collections::BTreeMap;

use async_trait::async_trait;
use caesar_brain::AttemptReport;
use caesar_config::goal::Expectation;
use caesar_config::manifest::{Blackboard, Zones};
use caesar_gate::ToolError;
use caesar_types::DecisionId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Episode;

/// What an environment is told of a running goal.
#[derive(Debug, Clone)]
pub struct Goal {
    pub id: String,
    /// Each attempt's decision id begins with this.
    pub decision_id: DecisionId,
    /// The goal, as the user worded it.
    pub text: String,
    /// The entity states that must hold for the goal to be met.
    pub expectations: Vec<Expectation>,
    /// The part of the environment that the goal locks, so that no other goal runs there at the same time.
    pub zone: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NextAction {
    Complete,
    Retry,
    /// Try again with another agent or model.
    Delegate,
    Fail,
}

// A verifier's judgement of one attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Verdict)]
pub struct Assessment {
    pub next_action: NextAction,
    /// What was seen. The next attempt is told it.
    pub feedback: Option<String>,
    /// An agent, or else a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate_to: Option<String>,
}

impl Assessment {
    pub fn new(next_action: NextAction, feedback: impl Into<String>) -> Self {
        Self { next_action, feedback: Some(feedback.into()), delegate_to: None }
    }
}

/// Named scores of how well a goal went, such as `success` or `progress`.
pub type Fitness = BTreeMap<String, f64>;

/// An environment's static description. Reading it starts no plugin.
#[derive(Debug, Clone, Default)]
pub struct EnvironmentInfo {
    pub name: String,
    /// Episodes of different versions are not compared.
    pub version: String,
    pub description: String,
    /// The environment touches nothing real. Its goals may use only `tools`.
    pub is_simulated: bool,
    /// The names of the tools that the environment provides.
    pub tools: Vec<String>,
    /// The parts of the environment. Only one goal runs in each at a time.
    pub zones: Zones,
    /// The named slots in which a goal may store values for later goals in its zone.
    pub blackboard: Blackboard,
}

impl EnvironmentInfo {
    /// `name@version`: the key by which `evolve` groups episodes.
    pub fn versioned_name(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    /// The names of its zones, with the primary zone first.
    pub fn zone_names(&self) -> Vec<String> {
        let primary = self.zones.primary.as_ref().or(self.zones.names.first()).unwrap_or(&self.name);
        [primary]
            .into_iter()
            .chain(self.zones.names.iter().filter(|zone| *zone != primary))
            .cloned()
            .collect()
    }
}

/// Judges an attempt. `caesar run --verify-only` uses only this part of an environment: it repeats attempt and
/// verify, with no `encode_task`, zone lock, delegation or `fitness`.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// An error fails the goal.
    async fn verify_goal(&self, goal: &Goal, attempt: &AttemptReport) -> Result<Assessment, ToolError>;
}

/// What a goal acts on: the house, a simulation, or something that a plugin provides.
#[async_trait]
pub trait Environment: Verifier {
    /// Its name, its tools and its zones.
    fn info(&self) -> EnvironmentInfo;

    /// The task, as the model is to be given it.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError>;

    /// Whether the goal is met before any attempt. The goal still runs, but `evolve` ignores its episode.
    async fn is_already_met(&self, _: &Goal) -> bool {
        false
    }

    /// Scores a goal that has ended.
    async fn fitness(&self, goal: &Goal, episode: &Episode) -> Result<Fitness, ToolError>;

    /// Called when the goal ends, for any reason, so that its state can be freed.
    fn end_goal(&self, _: &Goal) {}
}
