//! The whole daemon, with stand-ins for its model and its faults. It needs nothing but Rust.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod advice;
mod agents;
mod api;
mod approvals;
mod authoring;
mod automations;
mod backup;
mod buttons;
mod calendar;
mod chat;
mod clients;
mod commands;
mod dashboard;
mod database;
mod demo;
mod docs;
mod doctor;
mod events;
mod goals;
mod heartbeats;
mod lifecycle;
mod limits;
mod mcp_servers;
mod memory;
mod outbox;
mod outcomes;
mod plugins;
mod refusals;
mod released;
mod replay;
mod sandbox;
mod search;
mod shares;
mod streaming;
mod systemd;
mod telegram;
mod timers;
mod triggers;
