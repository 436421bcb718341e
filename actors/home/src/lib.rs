//! Home Assistant: the link, a mirror of its states and registries, and the tools that use them.

mod camera;
mod delegated;
mod home;
mod link;
mod mirror;
mod outline;
mod reflex;
mod service;
mod tools;
mod view;

pub use caesar_types::{ChangeContext, EntityState};
pub use delegated::SubscriptionId;
pub use home::{Home, Update};
pub use link::probe::{Inventory, inventory, probe};

pub use view::HomeView;
