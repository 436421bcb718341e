//! What CAESAR tells people of its own accord: approvals, their outcomes, and failures.

mod approval_outcomes;
mod approvals;
mod call_describer;
mod database_alarm;
mod failure_reports;

pub use approval_outcomes::{OutcomeReporter, approved_call_result, describe_approved_outcome};
pub use approvals::approval_announcer;
pub use call_describer::CallDescriber;
pub use database_alarm::database_alarm;
pub use failure_reports::failure_reporter;
