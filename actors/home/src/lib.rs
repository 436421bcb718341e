//! Home Assistant: the link, a mirror of its states and registries, and the tools that use them.

mod call_contexts;
mod home;
mod link;
mod mirror;
mod outline;
mod reflex;
mod service;
mod tools;
mod view;

pub use home::{Event, Home, Update};
pub use link::probe::{Inventory, inventory, probe};
pub use mirror::{ChangeContext, EntityState};
pub use view::HomeView;
