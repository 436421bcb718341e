//! `home`: the goal holds when the real states say so, whatever the model says.

use std::time::Duration;

use async_trait::async_trait;
use caesar_brain::Observation;
use caesar_config::goal::{Expectation, HOME};
use caesar_config::manifest::Zones;
use caesar_gate::{Failure, ToolError};
use caesar_home::Home;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Environment, Episode, Fitness, Goal, NextAction, Profile, Verdict, Verifier};

const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
/// For a device that is seen to be on its way.
const MOVING_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MOVING_STATES: [&str; 7] =
    ["opening", "closing", "locking", "unlocking", "arming", "disarming", "returning"];

pub(super) struct HomeEnvironment(pub(super) Option<Home>);

struct Unmet {
    complaint: String,
    is_moving: bool,
}

impl HomeEnvironment {
    async fn unmet(&self, expectations: &[Expectation]) -> Result<Vec<Unmet>, ToolError> {
        let (home, mut unmet) = (self.0.as_ref().ok_or_else(ToolError::no_home_assistant)?, Vec::new());
        for expectation in expectations {
            let entity = home.state(&expectation.entity_id).await?;
            // An unavailable device may still show the attributes that it last had.
            let seen = match expectation.attribute.as_ref().filter(|_| entity.is_available()) {
                Some(attribute) => entity.attributes.get(attribute).cloned().unwrap_or_default(),
                None => Value::from(entity.state.as_str()),
            };
            if !expectation.admits(&seen) {
                let complaint = format!("expected {expectation}, but it is {seen}");
                unmet.push(Unmet { complaint, is_moving: MOVING_STATES.contains(&entity.state.as_str()) });
            }
        }
        Ok(unmet)
    }
}

#[async_trait]
impl Verifier for HomeEnvironment {
    async fn verify_goal(&self, goal: &Goal, _: &Observation) -> Result<Verdict, ToolError> {
        let began = Instant::now();
        loop {
            let unmet = match self.unmet(&goal.expect).await {
                Err(error) if error.kind == Failure::Offline && self.0.is_some() => {
                    vec![Unmet { complaint: error.message, is_moving: false }]
                }
                seen => seen?,
            };
            if unmet.is_empty() {
                return Ok(Verdict::new(NextAction::Complete, "Every expectation holds."));
            }
            if began.elapsed()
                > if unmet.iter().any(|one| one.is_moving) { MOVING_TIMEOUT } else { SETTLE_TIMEOUT }
            {
                let complaints: Vec<_> = unmet.into_iter().map(|one| one.complaint).collect();
                return Ok(Verdict::new(NextAction::Retry, complaints.join("; ")));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[async_trait]
impl Environment for HomeEnvironment {
    fn profile(&self) -> Profile {
        Profile {
            name: HOME.into(),
            version: "1".into(),
            description: "Verifies a goal on Home Assistant's real states.".into(),
            // A model may reach into any room, so the house is one zone.
            zones: Zones { primary: Some("house".into()), ..Zones::default() },
            ..Profile::default()
        }
    }

    /// Also finds a misspelt entity before any token is spent.
    async fn encode_task(&self, goal: &Goal) -> Result<String, ToolError> {
        self.unmet(&goal.expect).await?;
        let listed: String = goal.expect.iter().map(|expectation| format!("\n- {expectation}")).collect();
        Ok(format!("{}\n\nIt is done when the house itself shows all of this:{listed}", goal.text))
    }

    async fn holds_already(&self, goal: &Goal) -> bool {
        self.unmet(&goal.expect).await.is_ok_and(|unmet| unmet.is_empty())
    }

    async fn fitness(&self, goal: &Goal, _: &Episode) -> Result<Fitness, ToolError> {
        let unmet = self.unmet(&goal.expect).await?.len();
        Ok([("met".into(), 1.0 - unmet as f64 / goal.expect.len().max(1) as f64)].into())
    }
}
