//! One attempt at a goal: the usual loop, within a budget, with a row of its own so that it can be replayed.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::goal::GoalRequest;
use caesar_config::settings::Task;
use caesar_gate::{Done, GateError, Origin, without_codes};
use caesar_llm::{Completion, LlmError, Message, Request, Role, Usage};
use caesar_store::{Entry, Store, StoreError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::agents::assigned;
use crate::live::Live;
use crate::session::{Session, World};
use crate::{Brain, BrainError};

/// Takes a trigger's `goal:` to its end. The brain does not know how.
#[async_trait]
pub trait Pursuer: Send + Sync + 'static {
    /// Gives the goal's id, and why it failed if it did.
    async fn pursue(&self, goal: GoalRequest, origin: Origin) -> Result<(String, Option<String>), String>;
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
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    pub reply: Option<String>,
    pub error: Option<String>,
    /// Each is `{tool, input}`, and `result` or `error`. One that waits for a person also has `approval_id`.
    pub calls: Vec<Value>,
}

impl Observation {
    pub fn awaited_approval(&self) -> Option<&str> {
        self.calls.iter().find_map(|call| call["approval_id"].as_str())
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
            .confine(&assigned(origin.clone(), agent.and_then(|name| agents.get(name)).map(AsRef::as_ref)))
            .await
    }

    /// With no agent named, the first open one takes it: a strategy must mean the same each time.
    pub async fn attempt(&self, attempt: Attempt) -> Result<Attempted, BrainError> {
        let agent = self.candidates_for_run(attempt.agent.as_deref())?.into_iter().next();
        let live = Live { brain: self, origin: Arc::new(assigned(attempt.origin, agent.as_deref())) };
        let given = [Message::new(Role::User, attempt.task)];
        let mut setup = live.setup(Task::Proactive, agent.as_deref(), None, &given).await?;
        setup.model = attempt.model.or(setup.model);
        let (origin, agent) = (live.origin.clone(), live.origin.agent.clone());
        let kept = setup.keep(&self.store, &origin);
        let row = json!({
            "decision_id": origin.decision_id,
            "agent": agent,
            "messages": given,
            "setup": kept,
            "error": "it was cut short",
        });
        let mut record = Record { store: &self.store, session: Session::new(Vec::new(), &given, None), row };

        let world = Metered {
            live,
            tokens: attempt.tokens.into(),
            calls: Mutex::default(),
            had_fallback: false.into(),
        };
        let (reply, error) = match timeout_at(attempt.deadline, record.session.run(&world, &setup)).await {
            Ok(Ok(reply)) => (Some(reply), None),
            Ok(Err(_)) if *world.tokens.lock() == 0 => (None, Some("its tokens ran out".to_owned())),
            Ok(Err(error)) => (None, Some(error.to_string())),
            Err(_) => (None, Some("its time ran out".to_owned())),
        };
        (record.row["reply"], record.row["error"]) = (json!(reply), json!(error));
        Ok(Attempted {
            observation: Observation { reply, error, calls: world.calls.into_inner() },
            agent,
            model: record.session.model().to_owned(),
            asked_for: setup.model,
            had_fallback: world.had_fallback.into_inner(),
            usage: record.session.usage(),
        })
    }
}

/// Writes the attempt's row, even if it is killed.
struct Record<'a> {
    store: &'a Store,
    session: Session,
    row: Value,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let spent = self.session.account(&mut self.row);
        self.store.note((Entry::new("goal.attempted", self.row.take()), spent));
    }
}

struct Metered<'a> {
    live: Live<'a>,
    tokens: Mutex<u64>,
    calls: Mutex<Vec<Value>>,
    had_fallback: Mutex<bool>,
}

impl World for Metered<'_> {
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
        let mut call = json!({"tool": tool, "input": without_codes(input.clone())});
        let outcome = self.live.call(tool, input).await;
        match &outcome {
            Ok(done) => call["result"] = done.result.clone(),
            Err(error) => call["error"] = error.to_string().into(),
        }
        if let Err(GateError::Held { approval_id, .. }) = &outcome {
            call["approval_id"] = approval_id.as_str().into();
        }
        self.calls.lock().push(call);
        outcome
    }
}
