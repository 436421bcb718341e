//! Sessions: the loop between a model and the gate, and the prompt that it starts from.
//!
//! It knows the house only through [`Surroundings`] and the gate.

mod brain;
mod error;
mod history;
mod prompt;
mod run;
mod runner;
mod schedule;
mod session;

pub use brain::{Answer, Brain, Chat};
pub use error::BrainError;
pub use prompt::Surroundings;
pub use schedule::ONE_TIME_PREFIX;
