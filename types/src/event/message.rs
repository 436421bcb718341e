//! The rows about messages to and from the household's phones.

use serde::{Deserialize, Serialize};

use super::Attribution;

/// One person's copy of a message was sent, or was given up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeliveryEnded {
    /// The decision that wrote it.
    #[serde(flatten)]
    pub attribution: Attribution,
    pub message_id: i64,
    pub to: String,
    /// The last channel that was tried, if any was.
    pub channel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Someone chose one of a message's buttons.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageAnswered {
    /// The decision that wrote the message.
    #[serde(flatten)]
    pub attribution: Attribution,
    pub message_id: i64,
    /// The button's label.
    pub answer: String,
    pub answered_by: String,
    pub channel: String,
}

/// A stranger or a group wrote to the bot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MessageIgnored {
    pub channel: String,
    /// The user's or the group's id.
    pub sender: String,
    pub reason: String,
}
