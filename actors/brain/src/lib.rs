//! Sessions: the loop between a model and the gate, and the prompt that it starts from.
//!
//! It knows the house only through [`Surroundings`] and the gate.

mod agents;
mod attempt;
mod brain;
mod chat;
mod error;
mod history;
mod live;
mod progress;
mod prompt;
mod reflex;
pub mod replay;
mod run;
mod runner;
mod schedule;
mod session;
mod setup;
mod turn;

pub use agents::Advisers;
pub use attempt::{Attempt, Attempted, Observation, Pursuer};
pub use brain::Brain;
pub use chat::{Answer, Chat};
pub use error::BrainError;
pub use progress::Progress;
pub use prompt::{PROMPT_OVERRIDE, Surroundings};
pub use schedule::ONE_TIME_PREFIX;
pub use session::Step;
pub use setup::prompt_of;
