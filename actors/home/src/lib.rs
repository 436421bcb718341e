//! Home Assistant: the link, a mirror of its states and registries, and the tools that use them.

mod allowed_services;
mod camera;
mod delegated;
mod hidden;
mod history;
mod home;
mod link;
mod logbook;
mod mirror;
mod outline;
mod phone;
mod reflex;
mod service;
mod tools;
mod view;

pub use caesar_types::{ChangeContext, EntityState};
pub use delegated::SubscriptionId;
pub use history::RecordedState;
pub use home::{Home, Update};
pub use link::probe::{HomeAutomation, Inventory, automations, inventory, probe};

pub use hidden::{OFTEN_ASKED_KINDS, kind_of};
pub use logbook::LogbookLine;
pub use mirror::run_blocking;
pub use phone::{PhoneAction, PhoneActions};
pub use reflex::{Speaker, Utterance};
pub use service::{Restore, restore};
pub use view::HomeView;
