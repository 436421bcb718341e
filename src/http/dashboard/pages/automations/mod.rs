//! The automations: the list, one in detail, trying one, and what can be done to one.

pub(in crate::http::dashboard) mod actions;
mod components;
pub(in crate::http::dashboard) mod detail;
pub(in crate::http::dashboard) mod dry_run_and_backtest;
pub(in crate::http::dashboard) mod list;
mod trace;
