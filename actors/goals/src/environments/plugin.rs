//! An environment that a plugin provides.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::Observation;
use caesar_config::manifest::Manifest;
use caesar_gate::{Failure, ToolError};
use caesar_legion::plugin::Roles;
use serde_json::{Value, json};

use crate::{Environment, Episode, Fitness, Goal, Profile, Verdict, Verifier};

/// On top of the plugin's own timeout, for its start.
const START_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct PluginEnvironment {
    pub(super) roles: Roles,
    pub(super) manifest: Arc<Manifest>,
}

impl PluginEnvironment {
    async fn ask(&self, tool: &str, goal: &Goal, mut arguments: Value) -> Result<Value, ToolError> {
        arguments["goal"] = goal.text.as_str().into();
        arguments["ctx"] = json!({"goal_id": goal.id, "zone": goal.zone, "expect": goal.expect});
        self.roles
            .ask(&self.manifest.worker_id, tool, arguments, self.manifest.call_timeout() + START_PATIENCE)
            .await
    }
}

#[async_trait]
impl Verifier for PluginEnvironment {
    async fn verify_goal(&self, goal: &Goal, observation: &Observation) -> Result<Verdict, ToolError> {
        let answer = self.ask("verify_goal", goal, json!({"observation": observation})).await?;
        let unclear =
            "its answer must have a next_action of complete, retry, delegate or fail, and text as feedback";
        serde_json::from_value(answer).map_err(|_| Failure::Failed.because(unclear))
    }
}

#[async_trait]
impl Environment for PluginEnvironment {
    fn profile(&self) -> Profile {
        Profile::from(&*self.manifest)
    }

    /// Plain text, an object that holds only text, or any other object as JSON.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError> {
        let task = self.ask("encode_task", goal, json!({})).await?;
        let only =
            task.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
        Ok(only.unwrap_or(&task).as_str().map_or_else(|| task.to_string(), Into::into))
    }

    async fn fitness(&self, goal: &Goal, report: &Episode) -> Result<Fitness, ToolError> {
        let answer = self.ask("fitness", goal, json!({"report": report})).await?;
        let fields = answer.as_object().into_iter().flatten();
        Ok(fields.filter_map(|(name, number)| Some((name.clone(), number.as_f64()?))).collect())
    }
}

impl From<&Manifest> for Profile {
    fn from(manifest: &Manifest) -> Self {
        let manifest = manifest.clone();
        Self {
            name: manifest.worker_id,
            version: manifest.version,
            description: manifest.description.unwrap_or_default(),
            is_simulated: manifest.provides.simulated,
            tools: manifest
                .capabilities
                .iter()
                .map(|capability| caesar_legion::tool_name(capability))
                .collect(),
            zones: manifest.zones,
            blackboard: manifest.blackboard,
        }
    }
}
