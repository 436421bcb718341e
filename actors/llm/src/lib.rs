//! The gateway to language models: four wire formats behind one call, with routing, retries and fallback.
//!
//! It knows nothing of homes or policy.

mod attempt;
mod budget;
mod dialect;
mod error;
mod events;
mod exchange;
mod gateway;
mod model_list;
mod model_text;
mod partial;
mod printed_calls;
mod repair;
mod request;
mod span;
mod tool_schema;
#[cfg(test)]
mod vendor_tests;
mod workaround;

pub use budget::Budget;
pub use caesar_types::{Message, Role, ToolResult, ToolUse, Usage};
pub use error::LlmError;
#[cfg(any(test, fuzzing))]
pub use events::{WIRE_FORMATS, read_stream};
pub use gateway::{Gateway, ProbedModel};
pub use request::{Completion, Request, StopReason, SystemPrompt, TextSink, ToolDefinition};
