//! Understands a plain command or question with no model, or else gives nothing. It never guesses.
//!
//! A sentence must match a pattern with no word left over, and all its best readings must agree.
//! The result is a [`Plan`] of ordinary tool calls: this crate can do nothing by itself.

mod dialogue;
mod index;
mod intent;
mod language;
mod matcher;
mod meaning;
mod names;
mod pattern;
mod plan;
mod quantity;
mod recognised;
mod reply;
mod request;
mod situation;
mod target;
mod wording;
mod words;

pub use index::{Entity, EntityIndex};
pub use language::{Language, LanguageError};
pub use plan::{CallResult, Plan};
pub use recognised::{Recognised, StateNames};
pub use request::Call;
pub use situation::{Exchange, Situation, States};
