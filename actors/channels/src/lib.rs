//! Messages between CAESAR and the household's phones.
//!
//! An outgoing message is a row in the outbox until a channel has taken it. An incoming one is a row in the
//! inbox before its channel is told that it has arrived. This crate knows nothing of models.

mod buttons;
mod channel;
mod channels;
mod inbox;
mod message;
mod notify;
mod outbox;
mod status;

pub use buttons::{ButtonAnswer, PressError};
pub use caesar_config::settings::ChannelKind;
pub use channel::probe;
pub use channels::Channels;
pub use inbox::{InboxItem, Incoming, UserMessage};
pub use message::{AnswerTarget, MessageContent, MessageId, NewMessage, Question};
pub use notify::{NotifyInput, question_dedup_key};
pub use outbox::{OutboxError, Receipt};
pub use status::{ChannelStatus, WaitingMessage};
