//! The gateway to language models: three wire formats behind one call, with routing, retries and fallback.
//!
//! It knows nothing of homes, policy or storage.

mod budget;
mod dialect;
mod draft;
mod error;
mod events;
mod exchange;
mod gateway;
mod message;
mod prose;
mod repair;
mod span;

pub use budget::{Budget, Spending};
pub use error::LlmError;
#[cfg(any(test, fuzzing))]
pub use events::read_stream;
pub use gateway::Gateway;
pub use message::{
    Completion, Message, Request, Role, SystemPrompt, TextSink, ToolDefinition, ToolResult, ToolUse, Usage,
};
