//! An environment that a plugin provides.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::Observation;
use caesar_config::goal::Expectation;
use caesar_config::manifest::{HookName, Manifest};
use caesar_gate::{Failure, ToolError};
use caesar_legion::plugin::PluginHooks;
use caesar_types::to_json;
use serde::Serialize;
use serde_json::Value;

use crate::{Environment, Episode, Fitness, Goal, Profile, Verdict, Verifier};

/// On top of the plugin's own timeout, for its start.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// What each of the plugin's three hooks is called with.
#[derive(Serialize)]
struct Arguments<'a> {
    goal: &'a str,
    ctx: GoalContext<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    observation: Option<&'a Observation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<&'a Episode>,
}

#[derive(Serialize)]
struct GoalContext<'a> {
    goal_id: &'a str,
    zone: &'a str,
    expect: &'a [Expectation],
}

impl<'a> Arguments<'a> {
    fn new(goal: &'a Goal) -> Self {
        let ctx = GoalContext { goal_id: &goal.id, zone: &goal.zone, expect: &goal.expect };
        Self { goal: &goal.text, ctx, observation: None, report: None }
    }
}

pub(super) struct PluginEnvironment {
    pub(super) hooks: PluginHooks,
    pub(super) manifest: Arc<Manifest>,
}

impl PluginEnvironment {
    async fn call(&self, hook: HookName, arguments: Arguments<'_>) -> Result<Value, ToolError> {
        let deadline = self.manifest.call_timeout() + START_TIMEOUT;
        self.hooks.call(&self.manifest.worker_id, hook, to_json(arguments), deadline).await
    }
}

#[async_trait]
impl Verifier for PluginEnvironment {
    async fn verify_goal(&self, goal: &Goal, observation: &Observation) -> Result<Verdict, ToolError> {
        let answer = self
            .call(HookName::VerifyGoal, Arguments { observation: Some(observation), ..Arguments::new(goal) })
            .await?;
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
        let task = self.call(HookName::EncodeTask, Arguments::new(goal)).await?;
        let only =
            task.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
        Ok(only.unwrap_or(&task).as_str().map_or_else(|| task.to_string(), Into::into))
    }

    async fn fitness(&self, goal: &Goal, report: &Episode) -> Result<Fitness, ToolError> {
        let answer =
            self.call(HookName::Fitness, Arguments { report: Some(report), ..Arguments::new(goal) }).await?;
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
