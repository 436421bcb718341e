//! Every call that reads or changes the world passes through here.
//!
//! `validate input → resolve targets → policy → [approval] → intent row → dispatch → result row`
//!
//! `request.rs` takes a call through those steps, and [`judge`] is the policy. A [`Tool`] cannot be
//! called without a [`Permit`], and only this crate can make one.

mod approval;
mod caller;
mod catalogue;
mod dispatch;
mod gate;
mod house_time;
pub mod judge;
mod origin;
mod permit;
mod recorded_call;
mod request;
mod result;
mod schema;
mod service;
mod tool;

pub use approval::{Approval, ApprovalAnswers, ApprovalError, PendingApproval, Preview};
pub use caller::{Caller, Unauthorized};
pub use catalogue::{Catalogue, NameTaken, Provider, RegisteredTool};
pub use gate::Gate;
pub use house_time::HouseTimeZone;
pub use origin::{Origin, PluginContext};
pub use permit::{HookCall, HookGate, Permit, WorkerGate};
pub use recorded_call::{OfflineVerdict, RecordedCall, one_line_summary};
pub use result::{CallResult, GateError, Output, outcome_of};
pub use schema::Schema;
pub use service::{CallAcceptedSender, Resolution, ResolvedCall, ServiceBackend, ServiceCall, TargetIds};
pub use tool::{Effect, Tool, ToolError, ToolErrorKind, ToolSpec};
