//! Supervision trees on [ractor], for daemons that must outlive their parts.
//!
//! An [`Actor`] fails in one of three ways (see [`Fault`]), and its [`Supervisor`] answers each one
//! differently. Callers hold an [`Address`], which is bounded and stays valid across restarts.
//! Short-lived actors run in a [`Pool`].
//!
//! ```
//! use caesar_supervisors::*;
//! use std::time::Duration;
//!
//! struct Doubler;
//!
//! impl Actor for Doubler {
//!     type Args = ();
//!     type Message = (u32, Reply<u32>);
//!
//!     async fn start((): (), _: &mut Context<Self>) -> Result<Self, Fault> {
//!         Ok(Self)
//!     }
//!
//!     async fn handle(&mut self, (n, reply): Self::Message, _: &mut Context<Self>) -> Result<(), Fault> {
//!         let _ = reply.send(n * 2);
//!         Ok(())
//!     }
//! }
//!
//! # tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
//! let doubler = Address::new("doubler", 16);
//! let root = Supervisor::new("root").with(Child::actor::<Doubler>(&doubler, ()));
//! let tree = Tree::start(&root, RestartPolicy::default(), |event| println!("{event:?}")).await.unwrap();
//!
//! assert_eq!(doubler.call(|reply| (21, reply), Duration::from_secs(1)).await, Ok(42));
//! tree.shut_down(Duration::from_secs(5)).await;
//! # });
//! ```
//!
//! Not goals: strategies other than one-for-one, distribution, and rescuing an actor that blocks its
//! thread, since a deadline can only interrupt at an `.await`.

#[cfg(panic = "abort")]
compile_error!("supervision catches panics: build with `panic = \"unwind\"`");

mod actor;
mod address;
mod child;
mod fault;
mod harness;
mod mailbox;
mod node;
mod policy;
mod pool;
mod supervision;
mod supervisor;
mod tree;

pub use actor::{Actor, Context};
pub use address::{Address, CallError, Refusal, Reply};
pub use child::Child;
pub use fault::{Cause, Crash, Fault};
pub use node::{Snapshot, State};
pub use policy::{Backoff, RestartPolicy};
pub use pool::Pool;
pub use supervisor::{NoSuchActor, Supervisor};
pub use tree::{Event, EventKind, Tree};
