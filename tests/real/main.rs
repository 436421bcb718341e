//! The daemon against real servers. `tests/run` installs and starts them, and runs this one test at a time.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod automations;
mod browser;
mod bus;
mod calendar;
mod campaign;
mod channels;
mod clients;
mod dashboard;
mod goals;
mod home;
mod house;
mod household;
mod memory;
mod models;
mod monitoring;
mod packages;
mod plugins;
mod properties;
mod questions;
mod recipes;
mod reflex;
mod server;
mod triggers;
mod undo;
mod voice;

/// A new one each time: each test has a runtime of its own, so connections cannot be shared.
fn client() -> reqwest::Client {
    caesar_net::build(caesar_net::builder(caesar_net::CertificateCheck::Verify).no_proxy())
}

/// Something that `tests/run` has set up.
fn provided(name: &str) -> String {
    std::env::var(format!("RIG_{name}"))
        .unwrap_or_else(|_| panic!("RIG_{name} is not set: run these tests through tests/run"))
}
