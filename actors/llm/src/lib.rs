//! The gateway to language models: three wire formats behind one call, with routing, retries and fallback.
//!
//! It knows nothing of homes or policy.

mod budget;
mod dialect;
mod error;
mod events;
mod exchange;
mod gateway;
mod model_text;
mod partial;
mod repair;
mod request;
mod span;

pub use budget::Budget;
pub use caesar_types::{Message, Role, ToolResult, ToolUse, Usage};
pub use error::LlmError;
#[cfg(any(test, fuzzing))]
pub use events::read_stream;
pub use gateway::{Gateway, ProbedModel};
pub use request::{Completion, Request, SystemPrompt, TextSink, ToolDefinition};
