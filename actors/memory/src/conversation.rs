//! Conversations that outlive a restart. A turn is stored whole, so a call is never parted from its result.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use caesar_llm::Message;
use caesar_store::{AuditId, Change, Entry, Reader, StoreError, Tx};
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
        let history = history(self.store.reader(), id, AuditId(i64::MAX)).await?;
        Ok(Conversation { id: id.to_owned(), history, _turn: turn })
    }

    /// Those with the latest turns first.
    pub async fn conversations(&self, limit: u32) -> Result<Vec<Thread>, StoreError> {
        let threads = sqlx::query_as(
            "SELECT session_id, turns, ts, coalesce(messages ->> '$[0].content', '') FROM (
                 SELECT max(audit_log_id) AS last, count(*) AS turns
                 FROM (SELECT audit_log_id, session_id FROM conversation_turns ORDER BY 1 DESC LIMIT 2000)
                 GROUP BY session_id ORDER BY last DESC LIMIT ?
             ) CROSS JOIN conversation_turns ON audit_log_id = last CROSS JOIN audit_log ON id = last",
        );
        let threads = threads.bind(limit).fetch_all(self.store.reader().pool()).await?.into_iter();
        Ok(threads.map(|(id, turns, last_at, last_said)| Thread { id, turns, last_at, last_said }).collect())
    }
}

/// A conversation at a glance.
pub struct Thread {
    pub id: String,
    /// Counted among the latest 2,000 of all.
    pub turns: u32,
    pub last_at: String,
    pub last_said: String,
}

/// What the turn that ended in this row had to go on.
pub async fn history_before(reader: &Reader, row: AuditId) -> Result<Vec<Message>, StoreError> {
    let id =
        sqlx::query_scalar::<_, String>("SELECT session_id FROM conversation_turns WHERE audit_log_id = ?");
    match id.bind(row.0).fetch_optional(reader.pool()).await? {
        Some(id) => history(reader, &id, row).await,
        None => Ok(Vec::new()),
    }
}

pub async fn history(reader: &Reader, id: &str, before: AuditId) -> Result<Vec<Message>, StoreError> {
    let turns = sqlx::query_scalar(
        "SELECT messages FROM conversation_turns WHERE session_id = ? AND audit_log_id < ?
         ORDER BY audit_log_id DESC LIMIT ?",
    );
    let turns: Vec<String> = turns.bind(id).bind(before.0).bind(MAX_TURNS).fetch_all(reader.pool()).await?;
    Ok(turns
        .iter()
        .rev()
        .filter_map(|turn| serde_json::from_str::<Vec<Message>>(turn).ok())
        .flatten()
        .collect())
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
