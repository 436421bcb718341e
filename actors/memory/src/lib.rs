//! Conversations, facts, episodes, recall and retention.
//!
//! Everything that is derived follows the audit log by a stored cursor, so chat never waits for it.

mod audience;
mod background_job;
mod chat_analyser;
mod conversation;
mod embed;
mod episodes;
mod extractor;
mod fact_tools;
mod facts;
mod memory;
mod recall;
pub mod retention;
#[cfg(test)]
mod tests;

pub use audience::RowFilter;
pub use conversation::{AppendAssistantMessage, Conversation, ConversationSummary, SaveTurn, history_before};
pub use embed::probe_embedder;
pub use episodes::ChatSummary;
pub use facts::{Fact, FactError};
pub use memory::Memory;
pub use recall::{RecallKind, RecallTool};
