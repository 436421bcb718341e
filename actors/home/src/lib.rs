//! Home Assistant: the link, a mirror of its states and registries, and the tools that use them.

mod allowed_services;
mod camera;
mod delegated;
mod hidden_entities;
mod history;
mod home;
mod home_for_session;
mod link;
mod logbook;
mod mirror;
mod phone;
mod prompt_outline;
mod reflex;
mod service;
mod tools;

pub use caesar_types::{ChangeContext, EntityState};
pub use delegated::SubscriptionId;
pub use history::RecordedState;
pub use home::{Home, Update};
pub use link::probe::{HomeAssistantAutomation, Inventory, fetch_automations, fetch_inventory, probe};

pub use hidden_entities::{OFTEN_ASKED_KINDS, domain_or_sensor_class};
pub use home_for_session::SessionHome;
pub use logbook::LogbookLine;
pub use mirror::run_blocking;
pub use phone::{PhoneAction, PhoneActions};
pub use reflex::{SpeakerLocation, Utterance};
pub use service::{RestorePlan, restore};
