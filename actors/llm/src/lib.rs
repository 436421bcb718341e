//! The gateway to language models: four wire formats behind one call, with routing, retries and fallback.
//!
//! It knows nothing of homes or policy.

mod budget;
mod calls_in_text;
mod coerce_arguments;
mod completion_builder;
mod error;
mod gateway;
mod model_list;
mod provider_attempt;
mod provider_client;
mod request;
mod request_workaround;
mod stream_events;
mod thinking_tags;
mod tool_schema;
mod tracing_span;
#[cfg(test)]
mod vendor_tests;
mod wire_format;

pub use budget::Budget;
pub use caesar_types::{Message, Role, ToolResult, ToolUse, Usage};
pub use error::LlmError;
pub use gateway::{Gateway, ProbedModel};
pub use request::{Completion, Request, StopReason, SystemPrompt, TextSink, ToolDefinition};
#[cfg(any(test, fuzzing))]
pub use stream_events::{WIRE_FORMATS, read_stream};
