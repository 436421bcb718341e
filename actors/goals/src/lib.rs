//! Goals: a goal is done only when an [`Environment`] has verified the result.
//!
//! The loop in `run` uses only the traits, not any one environment. Each goal leaves an [`Episode`],
//! and [`evolve`] learns from those which strategy to begin with.

mod environment;
mod environments;
mod episode;
pub mod evolve;
mod files;
mod goals;
mod run;
mod zones;

pub use environment::{Assessment, Environment, EnvironmentInfo, Fitness, Goal, NextAction, Verifier};
pub use environments::built_in_environments;
pub use episode::{AttemptRecord, Cost, Episode, EpisodeDetails, EpisodeStore, Strategy};
pub use goals::{GoalError, Goals};
pub use zones::{GoalSnapshot, NewSignal, RunningGoal};
