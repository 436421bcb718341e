//! Gives each chat a session actor, and records how it ended.

use std::sync::{Arc, LazyLock};

use caesar_config::settings::Task;
use caesar_gate::{Gate, Origin};
use caesar_llm::{Gateway, Message, Role, Usage};
use caesar_memory::{Conversation, Memory, SaveTurn};
use caesar_store::{AuditId, Entry, Store, timestamp};
use caesar_supervisors::{Address, Child, Pool, Supervisor};
use chrono::Utc;
use prometheus::{Histogram, register_histogram};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::runner::{MAX_RUNS, Runner};
use crate::session::Session;
use crate::{BrainError, Surroundings, history};

/// "Remember that" is about the message before.
const RECENT_WORDS: usize = 2;
const MAX_SESSION_ID_BYTES: usize = 256;

static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.01, 0.05, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0];
    register_histogram!("caesar_chat_duration_seconds", "Time from a chat's request to its reply.", buckets)
        .expect("a unique name")
});

#[derive(Debug, Deserialize)]
pub struct Chat {
    pub messages: Vec<Message>,
    pub model: Option<String>,
    /// With it, `messages` are only the new ones, and the earlier turns come from the store.
    pub session_id: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub message: Message,
    pub model: String,
    pub decision_id: String,
    /// `None` if the database could not take the row.
    pub audit_log_id: Option<AuditId>,
    /// Summed over the turn.
    pub usage: Usage,
}

#[derive(Clone)]
pub struct Brain {
    pub(crate) llm: Gateway,
    pub(crate) gate: Gate,
    pub(crate) store: Store,
    pub(crate) memory: Memory,
    pub(crate) surroundings: Arc<dyn Surroundings>,
    pub(crate) sessions: Pool,
    /// Chats and runs are capped apart, so that neither can crowd out the other.
    chat_seats: Arc<Semaphore>,
}

impl Brain {
    pub fn new(
        llm: Gateway,
        gate: Gate,
        store: Store,
        memory: Memory,
        surroundings: impl Surroundings,
        max_chats: u32,
    ) -> Self {
        LazyLock::force(&DURATION);
        // A session that was killed keeps its place for a moment, hence the slack.
        let sessions = Pool::new("brain.session", 2 * (max_chats + MAX_RUNS));
        let chat_seats = Arc::new(Semaphore::new(max_chats as usize));
        Self { llm, gate, store, memory, surroundings: Arc::new(surroundings), sessions, chat_seats }
    }

    pub fn supervisor(&self) -> Supervisor {
        let runner = Child::actor::<Runner>(&Address::new("brain.runner", 1), self.clone());
        Supervisor::new("brain").with(self.sessions.clone()).with(runner)
    }

    /// Dropping the future ends the session, but not an action that it has begun.
    pub async fn chat(&self, chat: Chat) -> Result<Answer, BrainError> {
        history::check(&chat.messages).map_err(BrainError::Invalid)?;
        if chat.session_id.as_ref().is_some_and(|id| id.len() > MAX_SESSION_ID_BYTES) {
            return Err(BrainError::Invalid("session_id is longer than 256 bytes"));
        }
        let _seat = self.chat_seats.try_acquire().map_err(|_| BrainError::Busy)?;
        let origin = Origin::person();
        let span = tracing::info_span!("chat", decision_id = origin.decision_id);
        self.sessions.run(self.clone().converse(origin, chat).instrument(span)).await?
    }

    async fn converse(self, mut origin: Origin, chat: Chat) -> Result<Answer, BrainError> {
        let (_timer, started_at) = (DURATION.start_timer(), timestamp(Utc::now()));
        let mut conversation = match chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            Some(id) => Some(self.memory.conversation(id).await?),
            None => None,
        };
        let history =
            conversation.as_mut().map(|so_far| std::mem::take(&mut so_far.history)).unwrap_or_default();
        let spoken = history.iter().chain(&chat.messages).filter(|message| message.role == Role::User);
        let spoken = spoken.filter(|message| !message.content.is_empty()).rev().take(RECENT_WORDS);
        origin.said = spoken.map(|message| message.content.clone()).collect();

        let (decision_id, origin) = (origin.decision_id.clone(), Arc::new(origin));
        let payload = json!({
            "decision_id": decision_id,
            "session_id": chat.session_id,
            "started_at": started_at,
            "messages": chat.messages,
        });
        let session = Session::new(&self, &origin, history);
        let mut turn = Turn { store: &self.store, session, conversation, payload };
        let model = chat.model.as_deref().filter(|model| !model.is_empty());
        let reply = turn.session.run(Task::Chat, model, &chat.messages).await;

        let record = turn.close(reply.as_deref().map_err(ToString::to_string));
        let audit_log_id = self.store.record(record).await.ok();
        let reply = reply.inspect_err(|error| tracing::warn!(%error, "could not answer"))?;
        let (model, usage) = (turn.session.model.clone(), turn.session.usage);
        tracing::info!(model, iterations = turn.session.iterations, "answered");
        Ok(Answer { message: Message::new(Role::Assistant, reply), model, decision_id, audit_log_id, usage })
    }
}

/// A chat in progress. It leaves one final row, even if it is killed or panics.
struct Turn<'a> {
    store: &'a Store,
    session: Session<'a>,
    conversation: Option<Conversation>,
    /// Taken when it is closed.
    payload: Value,
}

impl Turn<'_> {
    fn close(&mut self, reply: Result<&str, String>) -> SaveTurn {
        let mut payload = self.payload.take();
        self.session.account(&mut payload);
        // The next turn must know of an action, even one from a turn that then failed.
        let kept_in = self.conversation.as_ref().filter(|_| reply.is_ok() || self.session.has_acted);
        let messages = self.session.turn(reply.as_deref().unwrap_or("[This turn was cut short here.]"));
        let (event_type, field, text) = match reply {
            Ok(reply) => ("chat.completed", "reply", reply.to_owned()),
            Err(error) => ("chat.failed", "error", error),
        };
        payload[field] = text.into();
        SaveTurn::new(Entry::new(event_type, payload), kept_in, &messages)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.payload.is_object() {
            let why = "the session was cut short: its client left, it crashed, or CAESAR stopped";
            self.store.note(self.close(Err(why.to_owned())));
        }
    }
}
