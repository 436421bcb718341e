//! Gives each chat a session actor, and records how it ended.

use std::sync::{Arc, LazyLock};

use caesar_config::settings::Task;
use caesar_gate::Origin;
use caesar_llm::{Message, Role, Usage};
use caesar_memory::{Conversation, SaveTurn};
use caesar_store::{AuditId, Entry, TokenUse, timestamp};
use chrono::Utc;
use futures_util::{FutureExt, Stream, stream};
use prometheus::{Histogram, register_histogram};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::Instrument;

use crate::live::Live;
use crate::progress::Feed;
use crate::session::Session;
use crate::{Brain, BrainError, Progress, history};

/// "Remember that" is about the message before.
const RECENT_WORDS: usize = 2;
const MAX_SESSION_ID_BYTES: usize = 256;

pub(crate) static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.01, 0.05, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0];
    register_histogram!("caesar_chat_duration_seconds", "Time from a chat's request to its reply.", buckets)
        .expect("a unique name")
});

#[derive(Debug, Default, Deserialize)]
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

impl Brain {
    /// Dropping the future ends the session, but not an action that it has begun.
    pub async fn chat(&self, chat: Chat) -> Result<Answer, BrainError> {
        self.seat(chat, None).await
    }

    /// The same turn, piece by piece. Dropping the stream ends the session in the same way.
    pub fn stream(&self, chat: Chat) -> impl Stream<Item = Progress> + Send + use<> {
        let (brain, feed) = (self.clone(), Feed::default());
        let turn = {
            let feed = feed.clone();
            async move { feed.push(Progress::Ended(brain.seat(chat, Some(feed.clone())).await)) }
        };
        stream::unfold(Some((turn.in_current_span().boxed().fuse(), feed)), async |state| {
            let (mut turn, feed) = state?;
            let next = loop {
                tokio::select! {
                    next = feed.next() => break next,
                    () = &mut turn => {}
                }
            };
            let state = (!matches!(next, Progress::Ended(_))).then_some((turn, feed));
            Some((next, state))
        })
    }

    async fn seat(&self, chat: Chat, feed: Option<Feed>) -> Result<Answer, BrainError> {
        history::check(&chat.messages).map_err(BrainError::Invalid)?;
        if chat.session_id.as_ref().is_some_and(|id| id.len() > MAX_SESSION_ID_BYTES) {
            return Err(BrainError::Invalid("session_id is longer than 256 bytes"));
        }
        let _seat = self.chat_seats.try_acquire().map_err(|_| BrainError::Busy)?;
        let origin = Origin::person();
        let span = tracing::info_span!("chat", decision_id = origin.decision_id);
        self.sessions.run(self.clone().converse(origin, chat, feed).instrument(span)).await?
    }

    async fn converse(self, origin: Origin, chat: Chat, feed: Option<Feed>) -> Result<Answer, BrainError> {
        let (_timer, decision_id) = (DURATION.start_timer(), origin.decision_id.clone());
        let payload = json!({
            "decision_id": decision_id,
            "session_id": chat.session_id,
            "started_at": timestamp(Utc::now()),
            "messages": chat.messages,
        });
        let mut turn = Turn { brain: &self, session: Session::default(), conversation: None, payload };
        let reply = turn.take(origin, chat, feed.clone()).await;
        feed.iter().zip(&reply).for_each(|(feed, reply)| feed.complete(reply));
        let record = turn.close(reply.as_deref().map_err(ToString::to_string));
        let audit_log_id = self.store.record(record).await.ok().map(|(id, ())| id);
        let reply = reply.inspect_err(|error| tracing::warn!(%error, "could not answer"))?;
        let (model, usage) = (turn.session.model().to_owned(), turn.session.usage());
        tracing::info!(model, iterations = turn.session.steps.len(), "answered");
        Ok(Answer { message: Message::new(Role::Assistant, reply), model, decision_id, audit_log_id, usage })
    }
}

/// A chat in progress. It leaves one final row, even if it is killed or panics.
struct Turn<'a> {
    brain: &'a Brain,
    session: Session,
    conversation: Option<Conversation>,
    /// Taken when it is closed.
    payload: Value,
}

impl Turn<'_> {
    /// Gives the reply.
    async fn take(
        &mut self,
        mut origin: Origin,
        chat: Chat,
        feed: Option<Feed>,
    ) -> Result<String, BrainError> {
        let brain = self.brain;
        if let Some(id) = chat.session_id.as_deref().filter(|id| !id.is_empty()) {
            self.conversation = Some(brain.memory.conversation(id).await?);
        }
        let history = self.conversation.as_mut().map(|so_far| std::mem::take(&mut so_far.history));
        let history = history.unwrap_or_default();
        let spoken = history.iter().chain(&chat.messages).filter(|message| message.role == Role::User);
        let spoken = spoken.filter(|message| !message.content.is_empty()).rev().take(RECENT_WORDS);
        origin.said = spoken.map(|message| message.content.clone()).collect();
        self.session = Session::new(history, &chat.messages, feed);
        let live = Live { brain, origin: Arc::new(origin) };
        let setup =
            live.setup(Task::Chat, chat.model.filter(|model| !model.is_empty()), &chat.messages).await;
        self.payload["setup"] = setup.keep(&brain.store);
        self.session.run(&live, &setup).await
    }

    fn close(&mut self, reply: Result<&str, String>) -> (SaveTurn, Vec<TokenUse>) {
        let mut payload = self.payload.take();
        let spent = self.session.account(&mut payload);
        // The next turn must know of an action, even one from a turn that then failed.
        let kept_in = self.conversation.as_ref().filter(|_| reply.is_ok() || self.session.has_acted);
        let messages = self.session.turn(reply.as_deref().unwrap_or("[This turn was cut short here.]"));
        let (event_type, field, text) = match reply {
            Ok(reply) => ("chat.completed", "reply", reply.to_owned()),
            Err(error) => ("chat.failed", "error", error),
        };
        payload[field] = text.into();
        (SaveTurn::new(Entry::new(event_type, payload), kept_in, &messages), spent)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.payload.is_object() {
            let why = "the session was cut short: its client left, it crashed, or CAESAR stopped";
            self.brain.store.note(self.close(Err(why.to_owned())));
        }
    }
}
