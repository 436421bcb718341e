//! Understands a plain command or question with no model, or else gives nothing. It never guesses.
//!
//! A sentence must match a pattern with no word left over, and all its best readings must agree.
//! The result is a [`Plan`] of ordinary tool calls: this crate can do nothing by itself.

mod index;
mod language;
mod matcher;
mod pattern;
mod plan;
mod reply;
mod target;
mod words;

pub use index::{Entity, EntityIndex, States};
pub use language::{Language, LanguageError};
pub use plan::{Call, Plan};
pub use reply::CallResult;
