//! A goal as it is asked for: by `caesar run`, by `POST /v1/goals`, or under a trigger's `goal:`.

mod expectation;

use serde::{Deserialize, Serialize};

pub use self::expectation::Expectation;

/// The name of the built-in environment, which is the real house.
pub const HOME_ENVIRONMENT: &str = "home";

/// It is stored with a queued run, so its JSON is part of the database's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GoalRequest {
    #[serde(alias = "text")]
    pub goal: String,
    /// The environment that verifies the goal: a plugin's worker id, or [`HOME_ENVIRONMENT`].
    #[serde(rename = "plugin")]
    pub environment_id: String,
    #[serde(deserialize_with = "crate::yaml::list")]
    #[schema(value_type = Vec<String>)]
    pub expect: Vec<Expectation>,
    /// The zone of the environment in which the goal queues. It is not a Home Assistant zone.
    pub zone: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    /// Advice that is added to the task.
    pub guidance: Option<String>,
    /// The agent, or else the model, that takes over when the verifier asks to delegate.
    pub delegate_to: Option<String>,
    pub max_attempts: Option<u32>,
    pub max_seconds: f64,
    pub max_tokens: u64,
    /// Whether the parts of the strategy that are not given here come from the best one in `evolve`'s
    /// archive.
    #[serde(rename = "seed_archive", deserialize_with = "crate::yaml::lenient_bool")]
    pub seed_from_archive: bool,
    /// `--verify-only`: only attempt and verify in a loop, with no task encoding, zone, delegation or fitness.
    #[serde(rename = "rlm", deserialize_with = "crate::yaml::lenient_bool")]
    pub is_verify_only: bool,
    /// It is one of `evolve`'s experiments, so only a simulated environment may take it.
    #[serde(rename = "trial")]
    pub is_evolve_trial: bool,
}

impl Default for GoalRequest {
    fn default() -> Self {
        Self {
            goal: String::new(),
            environment_id: HOME_ENVIRONMENT.to_owned(),
            expect: Vec::new(),
            zone: None,
            agent: None,
            model: None,
            guidance: None,
            delegate_to: None,
            max_attempts: None,
            max_seconds: 600.0,
            max_tokens: 100_000,
            seed_from_archive: false,
            is_verify_only: false,
            is_evolve_trial: false,
        }
    }
}

impl GoalRequest {
    pub const MAX_ATTEMPTS: u32 = 20;

    pub fn check(&self) -> Result<(), &'static str> {
        let problems = [
            (self.goal.trim().is_empty(), "say what the goal is"),
            (
                self.goal.len() + self.guidance.as_ref().map_or(0, String::len) > 16_000,
                "a goal and its guidance may be 16,000 bytes",
            ),
            (
                self.environment_id == HOME_ENVIRONMENT && self.expect.is_empty(),
                "a goal in the house needs something to expect, such as light.hall=on",
            ),
            (self.expect.len() > 200, "a goal may have 200 expectations"),
            (
                self.max_attempts.is_some_and(|attempts| !(1..=Self::MAX_ATTEMPTS).contains(&attempts)),
                "max_attempts must be from 1 to 20",
            ),
            (!(0.001..=3600.0).contains(&self.max_seconds), "max_seconds must be above 0 and at most 3600"),
        ];
        match problems.into_iter().find(|(applies, _)| *applies) {
            Some((_, problem)) => Err(problem),
            None => Ok(()),
        }
    }
}
