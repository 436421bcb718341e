//! What the reflex knows besides the sentence.

use caesar_types::{Message, Role};
use chrono::{DateTime, FixedOffset};
use serde_json::{Map, Value};

pub const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];

/// Enough for the longest dialogue: a command, a choice among names, a confirmation, and a later "it".
const MAX_EXCHANGES: usize = 4;

/// An entity's state and attributes, as they are now.
pub type StateLookup<'a> = &'a dyn Fn(&str) -> Option<(&'a str, &'a Map<String, Value>)>;

#[derive(Clone, Copy)]
pub struct UtteranceContext<'a> {
    pub states: StateLookup<'a>,
    /// The area that the speaker is in.
    pub area_id: Option<&'a str>,
    /// In the house's zone.
    pub now: DateTime<FixedOffset>,
    /// The conversation so far, the latest first.
    pub earlier_exchanges: &'a [Exchange],
}

impl Default for UtteranceContext<'_> {
    fn default() -> Self {
        Self { states: &|_| None, area_id: None, now: DateTime::default(), earlier_exchanges: &[] }
    }
}

impl<'a> UtteranceContext<'a> {
    /// The latest exchange, and the context in which it was said.
    pub(crate) fn previous(&self) -> Option<(&'a Exchange, Self)> {
        let (latest, earlier) = self.earlier_exchanges.split_first()?;
        Some((latest, Self { earlier_exchanges: earlier, ..*self }))
    }
}

/// What a person said, and the reply.
pub struct Exchange {
    /// Empty if the reply came unasked.
    pub user_text: String,
    pub reply: String,
}

impl Exchange {
    /// The last few exchanges before the person's latest message, the latest first.
    pub fn from_messages<'a>(messages: impl DoubleEndedIterator<Item = &'a Message>) -> Vec<Self> {
        let mut texts = messages
            .rev()
            .filter(|message| message.role != Role::System && !message.content.is_empty())
            .filter(|message| message.tool_uses.is_empty())
            .peekable();
        texts.next_if(|message| message.role == Role::User);
        let exchanges = std::iter::from_fn(|| {
            let reply = texts.next_if(|message| message.role == Role::Assistant)?.content.clone();
            let user_text = texts.next_if(|message| message.role == Role::User);
            Some(Self {
                user_text: user_text.map(|message| message.content.clone()).unwrap_or_default(),
                reply,
            })
        });
        exchanges.take(MAX_EXCHANGES).collect()
    }

    pub fn ends_in_a_question(&self) -> bool {
        self.reply.trim_end().ends_with(QUESTION_MARKS)
    }
}
