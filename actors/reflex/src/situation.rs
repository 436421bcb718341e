//! What the reflex knows besides the sentence.

use caesar_types::{Message, Role};
use chrono::{DateTime, FixedOffset};
use serde_json::{Map, Value};

/// A name, "which one?", "both", "are you sure?" and "yes" take this many.
const MAX_EXCHANGES: usize = 4;

/// An entity's state and attributes, as they are now.
pub type States<'a> = &'a dyn Fn(&str) -> Option<(&'a str, &'a Map<String, Value>)>;

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub states: States<'a>,
    /// The area that the speaker is in.
    pub area_id: Option<&'a str>,
    /// In the house's zone.
    pub now: DateTime<FixedOffset>,
    /// The conversation so far, the latest first.
    pub earlier: &'a [Exchange],
}

impl Default for Situation<'_> {
    fn default() -> Self {
        Self { states: &|_| None, area_id: None, now: DateTime::default(), earlier: &[] }
    }
}

impl<'a> Situation<'a> {
    /// The latest exchange, and the situation in which it was said.
    pub(crate) fn previous(&self) -> Option<(&'a Exchange, Self)> {
        let (latest, earlier) = self.earlier.split_first()?;
        Some((latest, Self { earlier, ..*self }))
    }
}

/// What a person said, and the reply.
pub struct Exchange {
    /// Empty if the reply came unasked.
    pub said: String,
    pub reply: String,
}

impl Exchange {
    /// The last few exchanges before the person's latest message, the latest first.
    pub fn latest<'a>(messages: impl DoubleEndedIterator<Item = &'a Message>) -> Vec<Self> {
        let mut texts = messages
            .rev()
            .filter(|message| message.role != Role::System && !message.content.is_empty())
            .peekable();
        texts.next_if(|message| message.role == Role::User);
        let exchanges = std::iter::from_fn(|| {
            let reply = texts.next_if(|message| message.role == Role::Assistant)?.content.clone();
            let said = texts.next_if(|message| message.role == Role::User);
            Some(Self { said: said.map(|message| message.content.clone()).unwrap_or_default(), reply })
        });
        exchanges.take(MAX_EXCHANGES).collect()
    }

    pub fn ends_in_a_question(&self) -> bool {
        self.reply.trim_end().ends_with('?')
    }
}
