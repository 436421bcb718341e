//! What the loop needs of the place where a goal is verified.

use std::collections::BTreeMap;

use async_trait::async_trait;
use caesar_brain::Observation;
use caesar_config::goal::Expectation;
use caesar_config::manifest::{Blackboard, Zones};
use caesar_gate::ToolError;
use caesar_types::DecisionId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Episode;

/// One goal that is being pursued.
#[derive(Debug, Clone)]
pub struct Goal {
    pub id: String,
    /// Each attempt's decision id begins with this.
    pub decision_id: DecisionId,
    pub text: String,
    pub expect: Vec<Expectation>,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub next_action: NextAction,
    /// What was seen. The next attempt is told it.
    pub feedback: Option<String>,
    /// An agent, or else a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delegate_to: Option<String>,
}

impl Verdict {
    pub fn new(next_action: NextAction, feedback: impl Into<String>) -> Self {
        Self { next_action, feedback: Some(feedback.into()), delegate_to: None }
    }
}

pub type Fitness = BTreeMap<String, f64>;

/// What is known of an environment without asking it.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub name: String,
    /// Episodes of different versions are not compared.
    pub version: String,
    pub description: String,
    /// It touches nothing real. Its goals get its own tools, and no others.
    pub is_simulated: bool,
    pub tools: Vec<String>,
    pub zones: Zones,
    pub blackboard: Blackboard,
}

impl Profile {
    pub fn fingerprint(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    /// The primary one first.
    pub fn zones(&self) -> Vec<String> {
        let primary = self.zones.primary.as_ref().or(self.zones.default.first()).unwrap_or(&self.name);
        [primary]
            .into_iter()
            .chain(self.zones.default.iter().filter(|zone| *zone != primary))
            .cloned()
            .collect()
    }
}

/// All that `run --rlm` needs.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// An error fails the goal.
    async fn verify_goal(&self, goal: &Goal, observation: &Observation) -> Result<Verdict, ToolError>;
}

#[async_trait]
pub trait Environment: Verifier {
    /// Its name, its tools and its zones.
    fn profile(&self) -> Profile;

    /// The task, as the model is to be given it.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError>;

    /// Before any attempt. Such a goal is pursued all the same, but says nothing of a strategy.
    async fn holds_already(&self, _: &Goal) -> bool {
        false
    }

    async fn fitness(&self, goal: &Goal, report: &Episode) -> Result<Fitness, ToolError>;

    /// The goal is over, however it ended.
    fn end_goal(&self, _: &Goal) {}
}
