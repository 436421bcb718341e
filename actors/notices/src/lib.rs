//! What CAESAR tells people of its own accord: approvals, their outcomes, and failures.

mod approvals;
mod call_describer;
mod database;
mod failures;
mod outcomes;

pub use approvals::approval_announcer;
pub use call_describer::CallDescriber;
pub use database::database_alarm;
pub use failures::failure_reporter;
pub use outcomes::{OutcomeReporter, approved_call_result, describe_approved_outcome};
