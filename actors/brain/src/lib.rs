//! Sessions: the loop between a model and the gate, and the prompt that it starts from.
//!
//! It reads the house through [`SessionHome`](caesar_home::SessionHome), and acts only through the gate.

mod agents;
mod answer_inbox;
mod brain;
mod chat;
mod chat_limits;
mod error;
mod goal_attempt;
mod history;
mod live_model_and_gate;
mod progress;
mod prompt;
mod prompt_step;
mod reflex;
pub mod replay;

mod session;
mod setup;
mod shorten_result;
mod tools;
mod turn;

pub use agents::{AgentsError, load_agents};
pub use brain::Brain;
pub use chat::{Answer, Chat};
pub use chat_limits::ChatSlot;
pub use error::BrainError;
pub use goal_attempt::{Attempt, AttemptReport, AttemptResult, ReportedCall};
pub use history::MAX_IMAGES;
pub use progress::Progress;
pub use prompt::SYSTEM_PROMPT_SETTING_KEY;
pub use prompt_step::{PromptResult, PromptStep};
pub use setup::stored_system_prompt;
pub use tools::is_paused_timer;
