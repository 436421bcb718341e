//! `home`: verifies a goal against Home Assistant's states, and ignores the model's reply.

use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::AttemptReport;
use caesar_config::goal::{Expectation, HOME_ENVIRONMENT};
use caesar_config::manifest::Zones;
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_home::Home;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Assessment, Environment, EnvironmentInfo, Episode, Fitness, Goal, NextAction, Verifier};

/// How long verification waits for the expected states after an attempt.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Replaces `SETTLE_TIMEOUT` while a device is in one of the `MOVING_STATES`.
const MOVING_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MOVING_STATES: [&str; 7] =
    ["opening", "closing", "locking", "unlocking", "arming", "disarming", "returning"];

/// Holds `None` if Home Assistant is not set up.
pub(super) struct HomeEnvironment(pub(super) Option<Home>);

struct UnmetExpectation {
    message: String,
    is_moving: bool,
}

impl HomeEnvironment {
    async fn unmet_expectations(
        &self,
        expectations: &[Expectation],
    ) -> Result<Vec<UnmetExpectation>, ToolError> {
        let (home, mut unmet) = (self.0.as_ref().ok_or_else(ToolError::no_home_assistant)?, Vec::new());
        for expectation in expectations {
            let entity = home.state(&expectation.entity_id).await?;
            // An unavailable device may still show the attributes that it last had.
            let actual = match &expectation.attribute {
                Some(attribute) if entity.is_available() => {
                    entity.attributes.get(attribute).cloned().unwrap_or_default()
                }
                _ => Value::from(entity.state.as_str()),
            };
            if !expectation.matches(&actual) {
                let message = format!("expected {expectation}, but it is {actual}");
                unmet.push(UnmetExpectation {
                    message,
                    is_moving: MOVING_STATES.contains(&entity.state.as_str()),
                });
            }
        }
        Ok(unmet)
    }
}

#[async_trait]
impl Verifier for HomeEnvironment {
    async fn verify_goal(&self, goal: &Goal, _: &AttemptReport) -> Result<Assessment, ToolError> {
        let started_at = Instant::now();
        loop {
            let unmet = match self.unmet_expectations(&goal.expectations).await {
                Err(error) if error.kind == ToolErrorKind::Offline && self.0.is_some() => {
                    vec![UnmetExpectation { message: error.message, is_moving: false }]
                }
                result => result?,
            };
            if unmet.is_empty() {
                return Ok(Assessment::new(NextAction::Complete, "Every expectation holds."));
            }
            let is_moving = unmet.iter().any(|expectation| expectation.is_moving);
            let timeout = if is_moving { MOVING_TIMEOUT } else { SETTLE_TIMEOUT };
            if started_at.elapsed() > timeout {
                let messages: Vec<_> = unmet.into_iter().map(|expectation| expectation.message).collect();
                return Ok(Assessment::new(NextAction::Retry, messages.join("; ")));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[async_trait]
impl Environment for HomeEnvironment {
    fn info(&self) -> EnvironmentInfo {
        EnvironmentInfo {
            name: HOME_ENVIRONMENT.into(),
            version: "1".into(),
            description: "Verifies a goal on Home Assistant's real states.".into(),
            // A model may act on any room, so the house is one zone.
            zones: Zones { primary: Some("house".into()), ..Zones::default() },
            ..EnvironmentInfo::default()
        }
    }

    /// Also finds a misspelt entity before any token is spent.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError> {
        self.unmet_expectations(&goal.expectations).await?;
        let listed: String =
            goal.expectations.iter().map(|expectation| format!("\n- {expectation}")).collect();
        Ok(format!("{}\n\nIt is done when the house itself shows all of this:{listed}", goal.text))
    }

    async fn is_already_met(&self, goal: &Goal) -> bool {
        self.unmet_expectations(&goal.expectations).await.is_ok_and(|unmet| unmet.is_empty())
    }

    async fn fitness(&self, goal: &Goal, _: &Episode) -> Result<Fitness, ToolError> {
        let unmet = self.unmet_expectations(&goal.expectations).await?.len();
        Ok([("met".into(), 1.0 - unmet as f64 / goal.expectations.len().max(1) as f64)].into())
    }
}
