//! The gateway to language models: four wire formats behind one call, with routing, retries and fallback.
//!
//! It knows nothing of homes or policy.

mod attempt;
mod budget;
mod calls_in_text;
mod coerce_arguments;
mod error;
mod gateway;
mod model_list;
mod partial;
mod provider_client;
mod request;
mod span;
mod stream_events;
mod thinking_tags;
mod tool_schema;
#[cfg(test)]
mod vendor_tests;
mod wire_format;
mod workaround;

pub use budget::Budget;
pub use caesar_types::{Message, Role, ToolResult, ToolUse, Usage};
pub use error::LlmError;
pub use gateway::{Gateway, ProbedModel};
pub use request::{Completion, Request, StopReason, SystemPrompt, TextSink, ToolDefinition};
#[cfg(any(test, fuzzing))]
pub use stream_events::{WIRE_FORMATS, read_stream};
