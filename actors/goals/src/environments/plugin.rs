//! An environment that a plugin provides.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::AttemptReport;
use caesar_config::goal::Expectation;
use caesar_config::manifest::{HookName, Manifest};
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_legion::plugin::PluginHooks;
use caesar_types::to_json;
use serde::Serialize;
use serde_json::Value;

use crate::{Assessment, Environment, EnvironmentInfo, Episode, Fitness, Goal, Verifier};

/// Added to the plugin's call timeout, in case its process has to start first.
const STARTUP_ALLOWANCE: Duration = Duration::from_secs(30);

/// What each of the plugin's three hooks is called with.
#[derive(Serialize)]
struct HookArguments<'a> {
    goal: &'a str,
    ctx: GoalContext<'a>,
    /// What the attempt did, for the `verify_goal` hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    observation: Option<&'a AttemptReport>,
    /// The finished episode, for the `fitness` hook.
    #[serde(rename = "report", skip_serializing_if = "Option::is_none")]
    episode: Option<&'a Episode>,
}

#[derive(Serialize)]
struct GoalContext<'a> {
    goal_id: &'a str,
    zone: &'a str,
    expect: &'a [Expectation],
}

impl<'a> HookArguments<'a> {
    fn new(goal: &'a Goal) -> Self {
        let ctx = GoalContext { goal_id: &goal.id, zone: &goal.zone, expect: &goal.expectations };
        Self { goal: &goal.text, ctx, observation: None, episode: None }
    }
}

pub(super) struct PluginEnvironment {
    pub(super) hooks: PluginHooks,
    pub(super) manifest: Arc<Manifest>,
}

impl PluginEnvironment {
    async fn call_hook(&self, hook: HookName, arguments: HookArguments<'_>) -> Result<Value, ToolError> {
        let timeout = self.manifest.call_timeout() + STARTUP_ALLOWANCE;
        self.hooks.call(&self.manifest.worker_id, hook, to_json(arguments), timeout).await
    }
}

#[async_trait]
impl Verifier for PluginEnvironment {
    async fn verify_goal(&self, goal: &Goal, attempt: &AttemptReport) -> Result<Assessment, ToolError> {
        let answer = self
            .call_hook(
                HookName::VerifyGoal,
                HookArguments { observation: Some(attempt), ..HookArguments::new(goal) },
            )
            .await?;
        let message =
            "its answer must have a next_action of complete, retry, delegate or fail, and text as feedback";
        serde_json::from_value(answer).map_err(|_| ToolErrorKind::Failed.because(message))
    }
}

#[async_trait]
impl Environment for PluginEnvironment {
    fn info(&self) -> EnvironmentInfo {
        EnvironmentInfo::from(&*self.manifest)
    }

    /// The hook may answer with text, or an object whose one field is text. Anything else is used as JSON.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError> {
        let task = self.call_hook(HookName::EncodeTask, HookArguments::new(goal)).await?;
        let text = match task.as_object() {
            Some(fields) if fields.len() == 1 => fields.values().next().and_then(Value::as_str),
            _ => task.as_str(),
        };
        match text {
            Some(text) => Ok(text.to_owned()),
            None => Ok(task.to_string()),
        }
    }

    async fn fitness(&self, goal: &Goal, episode: &Episode) -> Result<Fitness, ToolError> {
        let answer = self
            .call_hook(
                HookName::Fitness,
                HookArguments { episode: Some(episode), ..HookArguments::new(goal) },
            )
            .await?;
        let fields = answer.as_object().into_iter().flatten();
        Ok(fields.filter_map(|(name, number)| Some((name.clone(), number.as_f64()?))).collect())
    }
}

impl From<&Manifest> for EnvironmentInfo {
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
