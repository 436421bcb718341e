//! Home Assistant: the link, a mirror of its states and registries, and the tools that use them.

mod causes;
mod home;
mod link;
mod mirror;
mod outline;
mod service;
mod spoken;
mod tools;

pub use home::{Event, Home, Update};
pub use link::probe::{Inventory, inventory, probe};
pub use mirror::{Cause, EntityState};
