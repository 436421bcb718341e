//! Carries out automations and `triggers.yaml`.
//!
//! The runner feeds the engine of `caesar-automation`, stores what it says to store, and makes its calls. The
//! other drivers only put runs in the queue, so no run can hold one of them up.

mod automations;
mod flood_counter;
mod queue;
mod runner;
mod scheduler;
mod service_backend;
mod subscriptions;
mod triggers;
mod unknown_entities;
mod webhooks;

pub use automations::{AutomationError, Automations};
pub use runner::{StepHandles, read_memos};
pub use service_backend::AutomationServiceBackend;
pub use triggers::Triggers;
pub use webhooks::{FireError, MAX_WEBHOOK_BYTES, WebhookRequest};
