//! Conversations that outlive a restart. A turn is stored whole, so a call is never parted from its result.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use caesar_llm::Message;
use caesar_store::{AuditId, Change, Entry, StoreError, Tx};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OwnedMutexGuard;

use crate::Memory;

const MAX_TURNS: u32 = 50;

#[derive(Clone, Default)]
pub(crate) struct Locks(Arc<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>>);

/// The right to take a conversation's next turn.
pub struct Conversation {
    id: String,
    pub history: Vec<Message>,
    _turn: OwnedMutexGuard<()>,
}

impl Memory {
    /// Waits for the turns that came before, in the order in which they came. Each of them has deadlines.
    pub async fn conversation(&self, id: &str) -> Result<Conversation, StoreError> {
        let lock = {
            let mut locks = self.locks.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(id).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(id.to_owned(), Arc::downgrade(&lock));
            lock
        };
        let turn = lock.lock_owned().await;
        let turns = sqlx::query_scalar(
            "SELECT messages FROM conversation_turns WHERE session_id = ? ORDER BY audit_log_id DESC LIMIT ?",
        );
        let turns: Vec<String> = turns.bind(id).bind(MAX_TURNS).fetch_all(self.store.reader().pool()).await?;
        let history = turns
            .iter()
            .rev()
            .filter_map(|turn| serde_json::from_str::<Vec<Message>>(turn).ok())
            .flatten()
            .collect();
        Ok(Conversation { id: id.to_owned(), history, _turn: turn })
    }
}

/// A chat's final row and, if it is part of a conversation, its messages.
pub struct SaveTurn {
    row: Entry,
    turn: Option<(String, String)>,
}

impl SaveTurn {
    pub fn new(row: Entry, conversation: Option<&Conversation>, messages: &[Message]) -> Self {
        Self {
            row,
            turn: conversation.map(|conversation| (conversation.id.clone(), json!(messages).to_string())),
        }
    }
}

impl Change for SaveTurn {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        let id = tx.audit(&self.row).await?;
        if let Some((session_id, messages)) = &self.turn {
            let insert = sqlx::query("INSERT INTO conversation_turns VALUES (?, ?, ?)");
            insert.bind(id.0).bind(session_id).bind(messages).execute(&mut *tx.db).await?;
        }
        Ok(id)
    }
}
