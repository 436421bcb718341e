//! A message from CAESAR, in no channel's format. Its JSON is in the `messages` table.

use caesar_types::EntityId;
use caesar_types::event::Attribution;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::{ChannelKind, UserMessage};

/// How long a message is tried before it is given up.
const DELIVERY_TTL: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageId(pub(crate) i64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MessageContent {
    /// The decision that wrote it.
    #[serde(rename = "by")]
    pub attribution: Attribution,
    pub written_at: DateTime<Utc>,
    /// Empty for none.
    pub title: String,
    pub text: String,
    /// From 1 to 5, as in ntfy.
    pub priority: Option<u8>,
    /// ntfy's tags. The other channels ignore them.
    pub tags: Vec<String>,
    /// Where its picture came from.
    pub camera: Option<EntityId>,
    pub question: Option<Question>,
    /// It answers something that its recipient wrote.
    pub is_chat_reply: bool,
}

impl MessageContent {
    pub fn new(attribution: Attribution, text: impl Into<String>) -> Self {
        Self {
            attribution,
            written_at: Utc::now(),
            title: String::new(),
            text: text.into(),
            priority: None,
            tags: Vec::new(),
            camera: None,
            question: None,
            is_chat_reply: false,
        }
    }

    /// The title and the text, for a channel or a model that has no titles.
    pub fn full_text(&self) -> String {
        format!("{}\n{}", self.title, self.text).trim().to_owned()
    }

    pub(crate) fn buttons(&self) -> &[String] {
        self.question.as_ref().map_or(&[], |question| &question.buttons)
    }

    pub(crate) fn approval_id(&self) -> Option<&str> {
        match &self.question.as_ref()?.answer_target {
            AnswerTarget::Approval(id) => Some(id),
            _ => None,
        }
    }

    /// When it is too late to send. A question is of no use once it cannot be answered.
    pub(crate) fn expires_at(&self) -> DateTime<Utc> {
        let ttl_ends_at = self.written_at + DELIVERY_TTL;
        self.question.as_ref().map_or(ttl_ends_at, |question| question.answer_deadline.min(ttl_ends_at))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    /// The labels.
    pub buttons: Vec<String>,
    #[serde(rename = "answer_by")]
    pub answer_deadline: DateTime<Utc>,
    #[serde(rename = "waiter")]
    pub answer_target: AnswerTarget,
}

/// What waits for a question's answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerTarget {
    /// The automation's run that asked.
    Run,
    /// The approval with this id. The first button approves it.
    Approval(String),
    /// Nothing does, so the label becomes the person's next message in their chat.
    Chat,
    /// Words that came too late to be acted on unasked. The first button has them carried out.
    #[serde(rename = "stale_words")]
    StaleMessage(UserMessage),
}

pub struct NewMessage {
    pub content: MessageContent,
    /// `owner`, or named callers.
    pub to: Vec<String>,
    /// The channel to try before the others.
    pub preferred_channel: Option<ChannelKind>,
    /// Of messages with the same key, only the first is sent.
    pub dedup_key: Option<String>,
    /// A JPEG or PNG file.
    pub picture: Option<Vec<u8>>,
}

impl NewMessage {
    pub fn new(content: MessageContent, to: Vec<String>) -> Self {
        Self { content, to, preferred_channel: None, dedup_key: None, picture: None }
    }
}
