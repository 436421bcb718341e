//! The automations: the list, one in detail, trying one, and what can be done to one.

pub(in crate::http::dashboard) mod actions;
pub(in crate::http::dashboard) mod detail;
pub(in crate::http::dashboard) mod list;
mod parts;
mod trace;
pub(in crate::http::dashboard) mod trials;
