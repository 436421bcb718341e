//! Gives each chat a session actor, and records how it ended.

use std::sync::{Arc, LazyLock};

use caesar_config::settings::Task;
use caesar_gate::{Gate, Origin};
use caesar_llm::{Gateway, Message, Role, Usage};
use caesar_memory::{Memory, SaveTurn};
use caesar_store::{AuditId, Entry, Store};
use caesar_supervisors::{Address, Child, Pool, Supervisor};
use prometheus::{Histogram, register_histogram};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::Instrument;

use crate::runner::{MAX_RUNS, Runner};
use crate::session::Session;
use crate::{BrainError, Surroundings, history};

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
        let _timer = DURATION.start_timer();
        let decision_id = origin.decision_id.clone();
        let mut record = Unfinished {
            store: &self.store,
            payload: json!({"decision_id": decision_id, "session_id": chat.session_id, "messages": chat.messages}),
        };
        let mut conversation = match chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            Some(id) => Some(self.memory.conversation(id).await?),
            None => None,
        };
        let history = conversation
            .as_mut()
            .map(|conversation| std::mem::take(&mut conversation.history))
            .unwrap_or_default();
        let spoken = history.iter().chain(&chat.messages).filter(|message| message.role == Role::User);
        origin.said = Some(spoken.map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n"));
        let origin = Arc::new(origin);
        let mut session = Session::new(&self, &origin, history);
        let reply = session
            .run(Task::Chat, chat.model.as_deref().filter(|model| !model.is_empty()), &chat.messages)
            .await;

        let mut payload = record.payload.take();
        session.account(&mut payload);
        match reply {
            Ok(reply) => {
                payload["reply"] = reply.as_str().into();
                let turn = SaveTurn::new(
                    Entry::new("chat.completed", payload),
                    conversation.as_ref(),
                    &session.turn(&reply),
                );
                let audit_log_id = self.store.record(turn).await.ok();
                tracing::info!(model = session.model, iterations = session.iterations, "answered");
                let message = Message::new(Role::Assistant, reply);
                Ok(Answer { message, model: session.model, decision_id, audit_log_id, usage: session.usage })
            }
            Err(error) => {
                payload["error"] = error.to_string().into();
                tracing::warn!(%error, "could not answer");
                // The next turn must know of an action, even one from a turn that then failed.
                let kept_in = conversation.as_ref().filter(|_| session.has_acted);
                let turn = SaveTurn::new(
                    Entry::new("chat.failed", payload),
                    kept_in,
                    &session.turn("[This turn failed here.]"),
                );
                let _ = self.store.record(turn).await;
                Err(error)
            }
        }
    }
}

/// Records a session that is killed or panics. One that ends by itself takes the payload.
struct Unfinished<'a> {
    store: &'a Store,
    payload: Value,
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if self.payload.is_object() {
            self.payload["error"] =
                "the session was cut short: its client left, it crashed, or CAESAR stopped".into();
            self.store.note(Entry::new("chat.failed", self.payload.take()));
        }
    }
}
