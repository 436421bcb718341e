//! Goals: a run is done only when an [`Environment`] has seen it so.
//!
//! The loop in `run` knows the traits and no particular environment. Each goal leaves an [`Episode`],
//! and [`evolve`] learns from those which strategy to begin with.

mod environment;
mod environments;
mod episode;
pub mod evolve;
mod files;
mod goals;
mod run;
mod zones;

pub use environment::{Environment, Fitness, Goal, NextAction, Profile, Verdict, Verifier};
pub use environments::built_in;
pub use episode::{About, AttemptRecord, Cost, Episode, Episodes, Strategy};
pub use goals::{GoalError, Goals};
pub use zones::{Deposit, GoalSnapshot, RunningGoal};
