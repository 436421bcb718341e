//! Conversations that outlive a restart. A turn is stored whole, so a call is never parted from its result.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use caesar_gate::{Caller, Origin};
use caesar_store::{Change, NewAuditRow, Reader, StoreError, Tx};
use caesar_types::{Audience, AuditId, Message, Role, to_json};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::Memory;
use crate::audience::SetAudience;

const MAX_WAITING_TURNS: usize = 64;
const MAX_LOADED_TURNS: u32 = 50;
/// Older turns are not loaded. It is more than any model's window.
const MAX_HISTORY_BYTES: u32 = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct ConversationLocks(Arc<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>>);

/// A conversation's loaded history. It holds the conversation's lock, so turns run one at a time.
pub struct Conversation {
    id: String,
    turns: Vec<Turn>,
    _guard: OwnedMutexGuard<()>,
}

struct Turn {
    /// Its row in the audit log.
    audit_log_id: AuditId,
    messages: Vec<Message>,
    audience: Audience,
    bytes: usize,
    agent: Option<String>,
}

impl Conversation {
    pub fn history(&self, audience: &Audience) -> Vec<Message> {
        visible_messages(&self.turns, audience)
    }

    /// The size of its loaded turns.
    pub fn bytes(&self) -> usize {
        self.turns.iter().map(|turn| turn.bytes).sum()
    }

    pub fn last_agent(&self) -> Option<&str> {
        self.turns.last()?.agent.as_deref()
    }

    /// Those of every audience, so they are not to be shown to a model.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.turns.iter().flat_map(|turn| &turn.messages)
    }
}

impl Memory {
    /// Locks and loads a conversation. Turns get the lock in order of arrival, and each has a timeout, so the
    /// wait is bounded. `None` if too many are waiting.
    pub async fn lock_conversation(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<Option<Conversation>, StoreError> {
        let id = &stored_conversation_id(caller.name_unless_owner(), id);
        let lock = {
            let mut conversation_locks = self.conversation_locks.0.lock();
            conversation_locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = conversation_locks.get(id).and_then(Weak::upgrade).unwrap_or_default();
            conversation_locks.insert(id.to_owned(), Arc::downgrade(&lock));
            lock
        };
        if Arc::strong_count(&lock) > MAX_WAITING_TURNS {
            return Ok(None);
        }
        let guard = lock.lock_owned().await;
        let turns = load_turns(self.store.reader(), id, AuditId(i64::MAX)).await?;
        Ok(Some(Conversation { id: id.to_owned(), turns, _guard: guard }))
    }

    /// A conversation's latest turns, of every audience. Show it only to the owner, never to a model.
    pub async fn conversation_turns(&self, id: &str) -> Result<Vec<(AuditId, Vec<Message>)>, StoreError> {
        let turns = load_turns(self.store.reader(), id, AuditId(i64::MAX)).await?;
        Ok(turns.into_iter().map(|turn| (turn.audit_log_id, turn.messages)).collect())
    }

    /// The id of the conversation that had the latest turn, among those whose id has this prefix.
    pub async fn latest_conversation_id(&self, prefix: &str) -> Result<Option<String>, StoreError> {
        let latest = sqlx::query_scalar(
            "SELECT session_id FROM conversation_turns WHERE audit_log_id =
                 (SELECT max(+audit_log_id) FROM conversation_turns WHERE session_id BETWEEN ?1 AND ?1 || '~')",
        );
        Ok(latest.bind(prefix).fetch_optional(self.store.reader().pool()).await?)
    }

    /// Lists conversations, the most recently active first.
    pub async fn conversations(
        &self,
        offset: u32,
        limit: u32,
    ) -> Result<Vec<ConversationSummary>, StoreError> {
        let rows = sqlx::query_as(
            "SELECT session_id, (SELECT count(*) FROM conversation_turns WHERE session_id = last.session_id), ts,
                    coalesce((SELECT messages ->> '$[0].content' FROM conversation_turns
                              WHERE session_id = last.session_id AND messages ->> '$[0].role' = 'user'
                              ORDER BY audit_log_id DESC LIMIT 1), '')
             FROM conversation_turns AS last CROSS JOIN audit_log ON id = audit_log_id
             WHERE audit_log_id IN (
                 SELECT audit_log_id FROM conversation_turns AS turn
                 WHERE audit_log_id = (SELECT max(audit_log_id) FROM conversation_turns WHERE session_id = turn.session_id)
                 ORDER BY 1 DESC LIMIT ? OFFSET ?
             ) ORDER BY audit_log_id DESC",
        );
        let rows = rows.bind(limit).bind(offset).fetch_all(self.store.reader().pool()).await?.into_iter();
        Ok(rows
            .map(|(id, turns, last_at, last_user_text)| ConversationSummary {
                id,
                turn_count: turns,
                last_turn_at: last_at,
                last_user_text,
            })
            .collect())
    }
}

/// One entry in the list of conversations.
pub struct ConversationSummary {
    pub id: String,
    pub turn_count: u32,
    /// The timestamp of its latest turn.
    pub last_turn_at: String,
    pub last_user_text: String,
}

/// The history that was given to the turn which ended in `audit_log_id`.
pub async fn history_before(
    reader: &Reader,
    audit_log_id: AuditId,
    id: &str,
    audience: &Audience,
) -> Result<Vec<Message>, StoreError> {
    Ok(visible_messages(
        &load_turns(reader, &stored_conversation_id(audience.named_caller.as_deref(), id), audit_log_id)
            .await?,
        audience,
    ))
}

/// The stored id of a conversation. A named caller's is prefixed with its name, and the owner's is not.
fn stored_conversation_id(named_caller: Option<&str>, id: &str) -> String {
    match named_caller {
        Some(caller) => format!("{caller}/{id}"),
        None => id.to_owned(),
    }
}

fn visible_messages(turns: &[Turn], audience: &Audience) -> Vec<Message> {
    turns
        .iter()
        .filter(|turn| audience.may_recall(&turn.audience))
        .flat_map(|turn| turn.messages.clone())
        .collect()
}

async fn load_turns(reader: &Reader, id: &str, before: AuditId) -> Result<Vec<Turn>, StoreError> {
    let rows = sqlx::query_as::<_, (_, String, _, _)>(
        "SELECT id, messages, audience, agent FROM (
             SELECT audit_log_id AS id, sum(octet_length(messages)) OVER (ORDER BY audit_log_id DESC) AS total
             FROM conversation_turns WHERE session_id = ? AND audit_log_id < ? ORDER BY 1 DESC LIMIT ?
         ) CROSS JOIN conversation_turns ON audit_log_id = id WHERE total <= ? ORDER BY id DESC",
    );
    let rows = rows
        .bind(id)
        .bind(before.0)
        .bind(MAX_LOADED_TURNS)
        .bind(MAX_HISTORY_BYTES)
        .fetch_all(reader.pool())
        .await?;
    let read = |(audit_log_id, json, audience, agent): (_, String, String, _)| {
        Some(Turn {
            audit_log_id: AuditId(audit_log_id),
            messages: serde_json::from_str(&json).ok()?,
            audience: audience.into(),
            bytes: json.len(),
            agent,
        })
    };
    Ok(rows.into_iter().rev().filter_map(read).collect())
}

/// Adds news of an earlier turn to that turn's conversation, as something that the assistant said. It does
/// nothing if the turn was in no conversation.
pub struct AppendAssistantMessage {
    /// The earlier turn's final row.
    pub earlier_turn_audit_id: AuditId,
    /// The row that the news is from. It gives the note its place in the conversation.
    pub source_audit_id: AuditId,
    pub text: String,
}

impl Change for AppendAssistantMessage {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let insert = sqlx::query(
            "INSERT OR IGNORE INTO conversation_turns
             SELECT ?, session_id, ?, audience, agent FROM conversation_turns WHERE audit_log_id = ?",
        );
        let messages = to_json([Message::new(Role::Assistant, &self.text)]).to_string();
        insert
            .bind(self.source_audit_id.0)
            .bind(messages)
            .bind(self.earlier_turn_audit_id.0)
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

/// A chat's final row, its audience and, if it is part of a conversation, its messages.
pub struct SaveTurn {
    row: NewAuditRow,
    set_audience: Option<SetAudience>,
    agent: Option<String>,
    /// The conversation's stored id, and the turn's messages as JSON.
    conversation_id_and_messages: Option<(String, String)>,
}

impl SaveTurn {
    pub fn new(
        row: NewAuditRow,
        origin: &Origin,
        conversation: Option<&Conversation>,
        messages: &[Message],
    ) -> Self {
        let conversation_id_and_messages =
            conversation.map(|conversation| (conversation.id.clone(), to_json(messages).to_string()));
        Self {
            row,
            set_audience: SetAudience::unless_household(origin),
            agent: origin.agent.clone(),
            conversation_id_and_messages,
        }
    }
}

impl Change for SaveTurn {
    type Output = AuditId;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<AuditId> {
        self.set_audience.apply(tx).await?;
        let id = self.row.apply(tx).await?;
        if let Some((session_id, messages)) = &self.conversation_id_and_messages {
            let audience = self
                .set_audience
                .as_ref()
                .map_or(&Audience::OWNER_VIA_UNPROTECTED_AGENT, |set_audience| &set_audience.audience)
                .to_string();
            let insert = sqlx::query("INSERT INTO conversation_turns VALUES (?, ?, ?, ?, ?)");
            insert
                .bind(id.0)
                .bind(session_id)
                .bind(messages)
                .bind(audience)
                .bind(&self.agent)
                .execute(&mut *tx.db)
                .await?;
        }
        Ok(id)
    }
}
