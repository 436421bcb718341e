//! One attempt at a goal: a session with a time and token budget, and its own audit row for replay.

use std::sync::Arc;

use caesar_config::settings::ModelTask;
use caesar_gate::{CallResult, GateError, Origin};
use caesar_llm::{Completion, LlmError, Message, Request, Role, Usage};
use caesar_store::{NewAuditRow, Store, StoreError};
use caesar_types::event::{GoalAttempted, StoredSetup};
use caesar_types::{Event, redacted};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::agents::with_agent;
use crate::live_model_and_gate::LiveBackend;
use crate::session::{Backend, Session};
use crate::{Brain, BrainError};

/// What one attempt at a goal is to do, and within what budget.
pub struct Attempt {
    pub origin: Origin,
    pub agent: Option<String>,
    pub model: Option<String>,
    /// The instruction that the model is given as the user message.
    pub instruction: String,
    pub deadline: Instant,
    /// The token budget. No model request is made once it is used up.
    pub token_budget: u64,
}

/// What the model did. It is the model's own account, and proves nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
#[schema(as = Observation)]
pub struct AttemptReport {
    pub reply: Option<String>,
    pub error: Option<String>,
    pub calls: Vec<ReportedCall>,
}

/// It has a `result` or an `error`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
#[schema(as = ObservedCall)]
pub struct ReportedCall {
    pub tool: String,
    pub input: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// `Some` if it waits for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

impl AttemptReport {
    /// The id of the first approval that a call is waiting for.
    pub fn awaited_approval(&self) -> Option<&str> {
        self.calls.iter().find_map(|call| call.approval_id.as_deref())
    }
}

#[derive(Debug, Default)]
pub struct AttemptResult {
    /// The model's reply and calls. It is not an observation of the world.
    pub observation: AttemptReport,
    pub agent: Option<String>,
    /// The model that answered last. Empty if none did.
    pub model: String,
    /// The model that the attempt or its agent requested, perhaps with a provider.
    pub requested_model: Option<String>,
    /// Whether a fallback model answered any request.
    pub had_fallback: bool,
    pub usage: Usage,
}

impl Brain {
    /// Records a decision's audience, for audit rows that are written before its session starts.
    pub async fn record_audience(&self, origin: &Origin, agent: Option<&str>) -> Result<(), StoreError> {
        let agents = self.agents();
        self.memory
            .record_audience(&with_agent(
                origin.clone(),
                agent.and_then(|name| agents.get(name)).map(AsRef::as_ref),
            ))
            .await
    }

    /// With no agent named, the first unprotected one is used and not the router, so that a strategy always
    /// gets the same agent.
    pub async fn attempt_goal(&self, attempt: Attempt) -> Result<AttemptResult, BrainError> {
        let agent = self.candidates_for_run(attempt.agent.as_deref())?.into_iter().next();
        let live_backend =
            LiveBackend { brain: self, origin: Arc::new(with_agent(attempt.origin, agent.as_deref())) };
        let new_messages = [Message::new(Role::User, attempt.instruction)];
        let mut setup =
            live_backend.setup(ModelTask::Unattended, agent.as_deref(), None, &new_messages).await?;
        setup.model = attempt.model.or(setup.model);
        let (origin, agent) = (live_backend.origin.clone(), live_backend.origin.agent.clone());
        let mut recorder = AttemptRecorder {
            store: &self.store,
            session: Session::new(Vec::new(), &new_messages, None),
            setup: setup.store(&self.store, &origin),
            origin,
            messages: new_messages.into(),
            reply: None,
            error: Some("it was cut short".into()),
        };

        let backend = MeteredBackend {
            live_backend,
            tokens_left: attempt.token_budget.into(),
            calls: Mutex::default(),
            had_fallback: false.into(),
        };
        let (reply, error) = match timeout_at(attempt.deadline, recorder.session.run(&backend, &setup)).await
        {
            Ok(Ok(reply)) if reply.gave_up => (Some(reply.text.clone()), Some(reply.text)),
            Ok(Ok(reply)) => (Some(reply.text), None),
            Ok(Err(_)) if *backend.tokens_left.lock() == 0 => (None, Some("its tokens ran out".to_owned())),
            Ok(Err(error)) => (None, Some(error.to_string())),
            Err(_) => (None, Some("its time ran out".to_owned())),
        };
        (recorder.reply, recorder.error) = (reply.clone(), error.clone());
        Ok(AttemptResult {
            observation: AttemptReport { reply, error, calls: backend.calls.into_inner() },
            agent,
            model: recorder.session.model().to_owned(),
            requested_model: setup.model,
            had_fallback: backend.had_fallback.into_inner(),
            usage: recorder.session.usage(),
        })
    }
}

/// Writes the attempt's audit row when dropped, so also if the attempt is cancelled.
struct AttemptRecorder<'a> {
    store: &'a Store,
    session: Session,
    origin: Arc<Origin>,
    messages: Vec<Message>,
    setup: StoredSetup,
    reply: Option<String>,
    error: Option<String>,
}

impl Drop for AttemptRecorder<'_> {
    fn drop(&mut self) {
        let row = GoalAttempted {
            attribution: self.origin.attribution(),
            transcript: self.session.transcript(
                &self.origin,
                std::mem::take(&mut self.messages),
                Some(self.setup.clone()),
            ),
            reply: self.reply.take(),
            error: self.error.take(),
        };
        self.store.record_later((NewAuditRow::new(Event::GoalAttempted(row)), self.session.token_use()));
    }
}

/// Wraps the live backend to enforce the token budget and collect the tool calls.
struct MeteredBackend<'a> {
    live_backend: LiveBackend<'a>,
    tokens_left: Mutex<u64>,
    calls: Mutex<Vec<ReportedCall>>,
    had_fallback: Mutex<bool>,
}

impl Backend for MeteredBackend<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        if *self.tokens_left.lock() == 0 {
            return Err(LlmError::OverBudget(0));
        }
        let completion = self.live_backend.complete(request).await?;
        *self.had_fallback.lock() |= completion.is_fallback;
        let mut left = self.tokens_left.lock();
        *left = left.saturating_sub(completion.usage.total());
        Ok(completion)
    }

    async fn call(&self, tool: &str, input: Value) -> Result<CallResult, GateError> {
        let mut call =
            ReportedCall { tool: tool.to_owned(), input: redacted(input.clone()), ..ReportedCall::default() };
        let call_result = self.live_backend.call(tool, input).await;
        match &call_result {
            Ok(done) => call.result = Some(redacted(done.output.to_json())),
            Err(error) => call.error = Some(error.to_string()),
        }
        if let Err(GateError::AwaitsApproval { approval_id, .. }) = &call_result {
            call.approval_id = Some(approval_id.clone());
        }
        self.calls.lock().push(call);
        call_result
    }
}
