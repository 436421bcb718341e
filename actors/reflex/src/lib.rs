//! Understands a plain command or question with no model, or else gives nothing. It never guesses.
//!
//! A sentence must match a pattern with no word left over, and all its best readings must agree.
//! The result is a [`Plan`] of ordinary tool calls: this crate can do nothing by itself.

mod entity_index;
mod follow_up_questions;
mod intent;
mod interpret_sentence;
mod language;
mod matcher;
mod names;
mod pattern;
mod plan;
mod quantity;
mod recognised_intent;
mod reply;
mod reply_templates;
mod resolved_intent;
mod target;
mod utterance_context;
mod words;

pub use entity_index::{Entity, EntityIndex};
pub use language::{Language, LanguageError};
pub use plan::{Plan, PlannedCallResult};
pub use recognised_intent::{RecognisedIntent, StateTranslations};
pub use resolved_intent::PlannedCall;
pub use utterance_context::{Exchange, QUESTION_MARKS, StateLookup, UtteranceContext};
