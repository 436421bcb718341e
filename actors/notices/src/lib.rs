//! Notices that CAESAR sends to its owner. Each goes through the gate to the `notify` tool.

mod approvals;
mod database;
mod failures;

pub use approvals::approval_announcer;
pub use database::database_alarm;
pub use failures::failure_reporter;
