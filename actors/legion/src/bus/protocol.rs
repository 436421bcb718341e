//! Subjects and messages. Programs in other languages depend on these.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const HELLO: &str = "caesar.registry.hello";
pub(super) const HEARTBEAT: &str = "caesar.registry.heartbeat";
pub(super) const GOODBYE: &str = "caesar.registry.goodbye";
/// Where Praetor asks every worker to announce itself at once.
pub(super) const ANNOUNCE_REQUEST: &str = "caesar.registry.rollcall";
pub(super) const REPLY_PREFIX: &str = "caesar.reply";
/// Where a worker of CAESAR 0.4 announces itself, once.
pub(super) const LEGACY_HELLO: &str = "legion.registry.register";

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn dispatch_subject(worker_id: &str) -> String {
    format!("caesar.dispatch.{worker_id}")
}

/// Where a worker of CAESAR 0.4 takes its tasks.
pub(super) fn legacy_dispatch_subject(worker_id: &str) -> String {
    format!("legion.{worker_id}.dispatch")
}

/// The body of a hello, a heartbeat or a goodbye.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Announcement {
    pub(super) worker_id: String,
    /// The worker's own names for its tools, such as `tool.calculator`.
    pub(super) capabilities: Vec<String>,
    pub(super) version: String,
    pub(super) tools: Option<Vec<ToolDefinition>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ToolDefinition {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) read_only: bool,
}

/// One tool call, sent to a worker.
#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) task_id: String,
    pub(super) capability: String,
    pub(super) payload: Value,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TaskResult {
    pub(super) task_id: String,
    #[serde(default)]
    pub(super) worker_id: String,
    pub(super) success: bool,
    #[serde(default)]
    pub(super) result: Value,
    pub(super) error: Option<String>,
    /// It failed in a way that leaves open whether it took effect.
    #[serde(rename = "unknown", default)]
    pub(super) is_outcome_unknown: bool,
}
