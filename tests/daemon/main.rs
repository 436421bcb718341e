//! The whole daemon, with stand-ins for its model and its faults. It needs nothing but Rust.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod agents;
mod api;
mod approvals;
mod chat;
mod clients;
mod commands;
mod dashboard;
mod demo;
mod docs;
mod goals;
mod lifecycle;
mod limits;
mod memory;
mod plugins;
mod replay;
mod search;
mod streaming;
mod systemd;
mod triggers;
