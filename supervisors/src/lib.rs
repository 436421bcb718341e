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
mod pool;
mod restart_policy;
mod runner;
mod supervisor;
mod supervisor_actor;
mod task;
mod tree;

pub use actor::{Actor, Context};
pub use address::{Address, CallError, NotSentReason, Reply};
pub use child::Child;
pub use fault::{Crash, CrashCause, Fault};
pub use heartbeat::Heartbeat;
pub use node::{ActorSnapshot, State};
pub use pool::Pool;
pub use restart_policy::{Backoff, RestartPolicy};
pub use supervisor::{NoSuchActor, Supervisor};
pub use tree::{Event, EventKind, Tree};
