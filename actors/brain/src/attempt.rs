//! One attempt at a goal: the usual loop, within a budget, with a row of its own so that it can be replayed.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::goal::GoalRequest;
use caesar_config::settings::Task;
use caesar_gate::{Done, GateError, Origin};
use caesar_llm::{Completion, LlmError, Message, Request, Role, Usage};
use caesar_store::{Entry, Store, StoreError};
use caesar_types::event::{GoalAttempted, StoredSetup};
use caesar_types::{Event, redacted};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::agents::with_agent;
use crate::live::LiveBackend;
use crate::session::{Backend, Session};
use crate::{Brain, BrainError};

/// Takes a trigger's `goal:` to its end. The brain does not know how.
#[async_trait]
pub trait GoalRunner: Send + Sync + 'static {
    /// Gives the goal's id, and why it failed if it did.
    async fn run_goal(&self, goal: GoalRequest, origin: Origin) -> Result<(String, Option<String>), String>;
}

pub struct Attempt {
    pub origin: Origin,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub task: String,
    pub deadline: Instant,
    /// No model is asked once this many have been used.
    pub tokens: u64,
}

/// What the model did. It is the model's own account, and proves nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Observation {
    pub reply: Option<String>,
    pub error: Option<String>,
    pub calls: Vec<ObservedCall>,
}

/// It has a `result` or an `error`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct ObservedCall {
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

impl Observation {
    pub fn awaited_approval(&self) -> Option<&str> {
        self.calls.iter().find_map(|call| call.approval_id.as_deref())
    }
}

#[derive(Debug, Default)]
pub struct Attempted {
    pub observation: Observation,
    pub agent: Option<String>,
    /// The one that answered last, if any did.
    pub model: String,
    /// By the attempt or by its agent, perhaps with a provider.
    pub asked_for: Option<String>,
    pub had_fallback: bool,
    pub usage: Usage,
}

impl Brain {
    /// For the rows that are written about a decision before any session has begun.
    pub async fn confine(&self, origin: &Origin, agent: Option<&str>) -> Result<(), StoreError> {
        let agents = self.agents();
        self.memory
            .confine(&with_agent(origin.clone(), agent.and_then(|name| agents.get(name)).map(AsRef::as_ref)))
            .await
    }

    /// With no agent named, the first open one takes it: a strategy must mean the same each time.
    pub async fn attempt(&self, attempt: Attempt) -> Result<Attempted, BrainError> {
        let agent = self.candidates_for_run(attempt.agent.as_deref())?.into_iter().next();
        let live =
            LiveBackend { brain: self, origin: Arc::new(with_agent(attempt.origin, agent.as_deref())) };
        let given = [Message::new(Role::User, attempt.task)];
        let mut setup = live.setup(Task::Proactive, agent.as_deref(), None, &given).await?;
        setup.model = attempt.model.or(setup.model);
        let (origin, agent) = (live.origin.clone(), live.origin.agent.clone());
        let mut record = Record {
            store: &self.store,
            session: Session::new(Vec::new(), &given, None),
            setup: setup.store(&self.store, &origin),
            origin,
            messages: given.into(),
            reply: None,
            error: Some("it was cut short".into()),
        };

        let backend = Metered {
            live,
            tokens: attempt.tokens.into(),
            calls: Mutex::default(),
            had_fallback: false.into(),
        };
        let (reply, error) = match timeout_at(attempt.deadline, record.session.run(&backend, &setup)).await {
            Ok(Ok(reply)) if reply.gave_up => (Some(reply.text.clone()), Some(reply.text)),
            Ok(Ok(reply)) => (Some(reply.text), None),
            Ok(Err(_)) if *backend.tokens.lock() == 0 => (None, Some("its tokens ran out".to_owned())),
            Ok(Err(error)) => (None, Some(error.to_string())),
            Err(_) => (None, Some("its time ran out".to_owned())),
        };
        (record.reply, record.error) = (reply.clone(), error.clone());
        Ok(Attempted {
            observation: Observation { reply, error, calls: backend.calls.into_inner() },
            agent,
            model: record.session.model().to_owned(),
            asked_for: setup.model,
            had_fallback: backend.had_fallback.into_inner(),
            usage: record.session.usage(),
        })
    }
}

/// Writes the attempt's row, even if it is killed.
struct Record<'a> {
    store: &'a Store,
    session: Session,
    origin: Arc<Origin>,
    messages: Vec<Message>,
    setup: StoredSetup,
    reply: Option<String>,
    error: Option<String>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let row = GoalAttempted {
            by: self.origin.attribution(),
            transcript: self.session.transcript(
                &self.origin,
                std::mem::take(&mut self.messages),
                Some(self.setup.clone()),
            ),
            reply: self.reply.take(),
            error: self.error.take(),
        };
        self.store.record_later((Entry::new(Event::GoalAttempted(row)), self.session.token_use()));
    }
}

struct Metered<'a> {
    live: LiveBackend<'a>,
    tokens: Mutex<u64>,
    calls: Mutex<Vec<ObservedCall>>,
    had_fallback: Mutex<bool>,
}

impl Backend for Metered<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        if *self.tokens.lock() == 0 {
            return Err(LlmError::OverBudget(0));
        }
        let completion = self.live.complete(request).await?;
        *self.had_fallback.lock() |= completion.is_fallback;
        let mut left = self.tokens.lock();
        *left = left.saturating_sub(completion.usage.total());
        Ok(completion)
    }

    async fn call(&self, tool: &str, input: Value) -> Result<Done, GateError> {
        let mut call =
            ObservedCall { tool: tool.to_owned(), input: redacted(input.clone()), ..ObservedCall::default() };
        let outcome = self.live.call(tool, input).await;
        match &outcome {
            Ok(done) => call.result = Some(redacted(done.result.to_json())),
            Err(error) => call.error = Some(error.to_string()),
        }
        if let Err(GateError::AwaitsApproval { approval_id, .. }) = &outcome {
            call.approval_id = Some(approval_id.clone());
        }
        self.calls.lock().push(call);
        outcome
    }
}
