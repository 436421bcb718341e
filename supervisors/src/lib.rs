#![doc = include_str!("../README.md")]

#[cfg(panic = "abort")]
compile_error!("supervision catches panics: build with `panic = \"unwind\"`");

mod actor;
mod address;
mod child;
mod fault;
mod heartbeat;
mod mailbox;
mod node;
mod policy;
mod pool;
mod runner;
mod supervision;
mod supervisor;
mod task;
mod tree;

pub use actor::{Actor, Context};
pub use address::{Address, CallError, Refusal, Reply};
pub use child::Child;
pub use fault::{Cause, Crash, Fault};
pub use heartbeat::Heartbeat;
pub use node::{Snapshot, State};
pub use policy::{Backoff, RestartPolicy};
pub use pool::Pool;
pub use supervisor::{NoSuchActor, Supervisor};
pub use tree::{Event, EventKind, Tree};
