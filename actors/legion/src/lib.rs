//! Legion: the workers behind every tool that is not Home Assistant. Each is a supervised actor.

mod builtin;
mod legion;
mod worker;

pub use builtin::{probe, worker_warnings};
pub use legion::Legion;
pub use worker::Worker;
