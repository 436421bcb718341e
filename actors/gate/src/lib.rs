//! The one way out.
//!
//! `validate input → resolve targets → policy → [approval] → intent row → dispatch → result row`
//!
//! A [`Tool`] cannot be called without a [`Permit`], and only the [`Gate`] can make one.

mod approval;
mod caller;
mod catalogue;
mod dispatch;
mod gate;
pub mod judge;
mod origin;
mod recorded;
mod request;
mod schema;
mod service;
mod time;
mod tool;

pub use approval::{Approval, ApprovalError};
pub use caller::{Audience, Caller};
pub use catalogue::{Catalogue, NameTaken, Owner, Registered};
pub use dispatch::without_codes;
pub use gate::{Done, Gate, GateError, NOTICE_PREFIX};
pub use origin::{Limits, Origin};
pub use recorded::{Recorded, Retrial, summary};
pub use schema::Schema;
pub use service::{CALL_SERVICE, House, Place, Reached, Resolution, ResolvedCall, Selector, ServiceCall};
pub use time::parse_time;
pub use tool::{Effect, Failure, Permit, Tool, ToolError, ToolSpec};
