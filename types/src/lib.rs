//! The types that CAESAR's crates share. Most are stored as JSON, so their serde form is a released format.

mod entity;
pub mod event;
mod id;
mod message;
mod outcome;
mod pattern;
mod quoted_text;
mod redact;
mod scope;
mod source;
mod timer;
mod verdict;

pub use entity::{ChangeContext, EntityState, HomeEvent};
pub use event::{Event, EventType};
pub use id::{AuditId, DecisionId, EntityId, RunId, TriggerId};
pub use message::{Image, Message, Reasoning, Role, ToolResult, ToolUse, Usage};
pub use outcome::{EntityOutcome, EntityReport, Outcome, ServiceReport};
pub use pattern::{DomainPattern, glob_matches};
pub use quoted_text::{is_chat_client_title_request, is_forwarded, mark_as_forwarded};
pub use redact::redacted;
pub use scope::{CALL_SERVICE, CallLimits, FIRE_EVENT, PolicyContext};
pub use source::{Audience, Initiator, OWNER, Source};
pub use timer::{TimerAction, TimerReport, TimerRequest, TimerSummary};
pub use verdict::{EntityLocation, ReachedEntity, Ruling, SceneEffect};

/// A value as JSON.
///
/// # Panics
///
/// If it holds a map whose keys are not strings. None of CAESAR's types does.
pub fn to_json(value: impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("every map's keys are strings")
}
