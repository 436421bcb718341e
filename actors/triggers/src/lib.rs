//! The drivers that turn times, Home Assistant's events and webhooks into queued runs.
//!
//! They only enqueue. They know nothing of models or tools, so no run can hold one of them up.

mod events;
mod floods;
mod queue;
mod scheduler;
mod triggers;
mod webhooks;

pub use triggers::Triggers;
pub use webhooks::{FireError, MAX_WEBHOOK_BYTES, WebhookRequest};
