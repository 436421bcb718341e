//! The rows about the daemon itself: its files, actors, workers and links.

use serde::{Deserialize, Serialize};

use super::Attribution;
use crate::Usage;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginLoaded {
    /// The plugin's folder.
    #[serde(rename = "entry_point")]
    pub folder_name: String,
    pub version: String,
    pub capabilities: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginRejected {
    /// The name of the plugin's folder.
    #[serde(rename = "entry_point")]
    pub folder_name: String,
    /// A fixed code, such as `missing_manifest`. `detail` explains it in words.
    pub reason: String,
    pub detail: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PluginAskedModel {
    pub plugin: String,
    pub prompt: String,
    pub answer: ModelAnswer,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ModelAnswer {
    pub text: String,
    pub model: String,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerJoined {
    pub worker_id: String,
    pub version: String,
    pub capabilities: Vec<String>,
    /// The tools that it offered and was not allowed to register.
    #[serde(rename = "refused")]
    pub refused_tools: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerLeft {
    pub worker_id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerRefused {
    pub reason: String,
}

/// A task was sent to a remote worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RemoteTaskDispatched {
    #[serde(flatten)]
    pub attribution: Attribution,
    pub task_id: String,
    pub capability: String,
    pub worker_id: String,
    pub success: bool,
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SettingUpdated {
    pub key: String,
    /// `None` if it was cleared.
    pub value: Option<String>,
}

/// The daily token budget ran out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BudgetSpent {
    pub limit: u64,
    /// How many tokens had been used that day.
    #[serde(rename = "tokens")]
    pub tokens_used: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PolicyReloaded {
    #[serde(rename = "service_rules")]
    pub service_rule_count: usize,
    #[serde(rename = "tool_rules")]
    pub tool_rule_count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentsReloaded {
    #[serde(rename = "agents")]
    pub agent_count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileRejected {
    pub error: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActorCrashed {
    pub actor: String,
    /// The same word as in the `cause` label on `/metrics`.
    pub cause: String,
    pub error: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActorStopUnconfirmed {
    pub actor: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HomeConnected {
    #[serde(default)]
    pub ha_version: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HomeDisconnected {}
