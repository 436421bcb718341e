//! Gives each chat a session actor.

use std::sync::LazyLock;

use caesar_gate::{Caller, Origin};
use caesar_llm::{Message, Usage};
use caesar_types::{AuditId, DecisionId, Source};
use futures_util::{FutureExt, Stream, stream};
use prometheus::{Histogram, register_histogram};
use serde::{Deserialize, Serialize};
use tracing::Instrument;
use utoipa::ToSchema;

use crate::progress::Feed;
use crate::turn::Turn;
use crate::{Brain, BrainError, ChatTicket, Progress, history};

const MAX_SESSION_ID_BYTES: usize = 256;

pub(crate) static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.01, 0.05, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0];
    register_histogram!("caesar_chat_duration_seconds", "Time from a chat's request to its reply.", buckets)
        .expect("a unique name")
});

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Chat {
    pub messages: Vec<Message>,
    pub model: Option<String>,
    /// With it, `messages` are only the new ones, and the earlier turns come from the store.
    pub session_id: Option<String>,
    /// With none, the router chooses.
    pub agent: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub message: Message,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub decision_id: DecisionId,
    /// `None` if the database could not take the row.
    pub audit_log_id: Option<AuditId>,
    /// Summed over the turn.
    pub usage: Usage,
}

impl Brain {
    /// Takes a place for one chat. It comes before the request is read, so that a refusal costs no memory.
    pub fn admit(&self, caller: Caller, source: Source) -> Result<ChatTicket, BrainError> {
        self.admission.admit(caller, source)
    }

    /// Dropping the future ends the session, but not an action that it has begun.
    pub async fn chat(&self, ticket: ChatTicket, chat: Chat) -> Result<Answer, BrainError> {
        self.start_session(ticket, chat, None).await
    }

    /// The same turn, piece by piece. Dropping the stream ends the session in the same way.
    pub fn stream(&self, ticket: ChatTicket, chat: Chat) -> impl Stream<Item = Progress> + Send + use<> {
        let (brain, feed) = (self.clone(), Feed::default());
        let turn = {
            let feed = feed.clone();
            async move { feed.push(Progress::Ended(brain.start_session(ticket, chat, Some(feed.clone())).await)) }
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

    async fn start_session(
        &self,
        ticket: ChatTicket,
        chat: Chat,
        feed: Option<Feed>,
    ) -> Result<Answer, BrainError> {
        history::check(&chat.messages).map_err(BrainError::Invalid)?;
        if chat.session_id.as_ref().is_some_and(|id| id.len() > MAX_SESSION_ID_BYTES) {
            return Err(BrainError::Invalid("session_id is longer than 256 bytes"));
        }
        let origin = Origin::attended(ticket.caller.clone(), ticket.source);
        let span = tracing::info_span!("chat", decision_id = %origin.decision_id);
        self.sessions.run(self.clone().take_turn(origin, ticket, chat, feed).instrument(span)).await?
    }

    async fn take_turn(
        self,
        origin: Origin,
        ticket: ChatTicket,
        chat: Chat,
        feed: Option<Feed>,
    ) -> Result<Answer, BrainError> {
        let _timer = DURATION.start_timer();
        let candidates = self
            .candidates(&origin.caller, origin.source, chat.agent.as_deref().filter(|name| !name.is_empty()))
            .await?;
        let answer = Turn::new(&self, origin, ticket, chat, feed).take(&candidates).await;
        answer
            .inspect(|answer| tracing::info!(model = answer.model, "answered"))
            .inspect_err(|error| tracing::warn!(%error, "could not answer"))
    }
}
