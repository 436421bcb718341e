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

use crate::progress::ProgressQueue;
use crate::turn::Turn;
use crate::{Brain, BrainError, ChatSlot, Progress, history};

const MAX_SESSION_ID_BYTES: usize = 256;
const MAX_LANGUAGE_BYTES: usize = 35;

pub(crate) static CHAT_DURATION: LazyLock<Histogram> = LazyLock::new(|| {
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
    /// The name or id of the speaker's area. It, `device_id` and `language` do not affect permissions.
    pub area: Option<String>,
    /// The Home Assistant device that is spoken to. Its area stands in for `area`.
    pub device_id: Option<String>,
    /// Such as `de` or `en-GB`.
    pub language: Option<String>,
    /// A JSON Schema that the reply must fit.
    #[serde(skip)]
    pub answer_schema: Option<serde_json::Value>,
    /// The client wants a title or tags for a chat that it quotes. Its orders must not run again.
    #[serde(skip)]
    pub is_chat_client_title_request: bool,
}

impl Chat {
    pub(crate) fn language(&self) -> Option<&str> {
        self.language.as_deref().filter(|code| !code.is_empty())
    }
    /// Whether the reflex may answer it, if its words are a plain command.
    pub(crate) fn is_reflex_eligible(&self) -> bool {
        let has_images = self.messages.last().is_some_and(|last| !last.images.is_empty());
        !has_images && !self.is_chat_client_title_request && self.answer_schema.is_none()
    }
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
    /// Reserves a slot for one chat. Call it before reading the request, so that a refusal costs no memory.
    pub fn admit(&self, caller: Caller, source: Source) -> Result<ChatSlot, BrainError> {
        self.admission.admit(caller, source)
    }

    /// Dropping the future ends the session, but not an action that it has begun.
    pub async fn chat(&self, chat_slot: ChatSlot, chat: Chat) -> Result<Answer, BrainError> {
        self.start_session(chat_slot, chat, None).await
    }

    /// Like [`chat`](Self::chat), but streams its progress. Dropping the stream ends the session.
    pub fn stream(&self, chat_slot: ChatSlot, chat: Chat) -> impl Stream<Item = Progress> + Send + use<> {
        let (brain, progress_queue) = (self.clone(), ProgressQueue::default());
        let turn = {
            let progress_queue = progress_queue.clone();
            async move {
                let answer = brain.start_session(chat_slot, chat, Some(progress_queue.clone())).await;
                progress_queue.push(Progress::Ended(answer));
            }
        };
        stream::unfold(Some((turn.in_current_span().boxed().fuse(), progress_queue)), async |state| {
            let (mut turn, progress_queue) = state?;
            let next = loop {
                tokio::select! {
                    next = progress_queue.next() => break next,
                    () = &mut turn => {}
                }
            };
            let state = if matches!(next, Progress::Ended(_)) { None } else { Some((turn, progress_queue)) };
            Some((next, state))
        })
    }

    async fn start_session(
        &self,
        chat_slot: ChatSlot,
        chat: Chat,
        progress_queue: Option<ProgressQueue>,
    ) -> Result<Answer, BrainError> {
        history::validate(&chat.messages).map_err(BrainError::Invalid)?;
        if chat.session_id.as_ref().is_some_and(|id| id.len() > MAX_SESSION_ID_BYTES) {
            return Err(BrainError::Invalid("session_id is longer than 256 bytes"));
        }
        if chat.language().is_some_and(|code| !is_language_code(code)) {
            return Err(BrainError::Invalid("language must be a code, such as de or en-GB"));
        }
        let mut origin = Origin::attended(chat_slot.caller.clone(), chat_slot.source);
        origin.decision_id = chat_slot.decision_id.clone();
        if chat.is_chat_client_title_request {
            origin.policy_context.limits.tools = Some(Vec::new());
        }
        let span = tracing::info_span!("chat", decision_id = %origin.decision_id);
        self.sessions
            .run(self.clone().take_turn(origin, chat_slot, chat, progress_queue).instrument(span))
            .await?
    }

    async fn take_turn(
        self,
        origin: Origin,
        chat_slot: ChatSlot,
        chat: Chat,
        progress_queue: Option<ProgressQueue>,
    ) -> Result<Answer, BrainError> {
        let _timer = CHAT_DURATION.start_timer();
        let candidates = self
            .candidates_for_chat(
                &origin.caller,
                origin.source,
                chat.agent.as_deref().filter(|name| !name.is_empty()),
            )
            .await?;
        let answer = Turn::new(&self, origin, chat_slot, chat, progress_queue).run(&candidates).await;
        answer
            .inspect(|answer| tracing::info!(model = answer.model, "answered"))
            .inspect_err(|error| tracing::warn!(%error, "could not answer"))
    }
}

fn is_language_code(text: &str) -> bool {
    text.len() <= MAX_LANGUAGE_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
