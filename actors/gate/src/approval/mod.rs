//! Calls that wait for a person. Each is stored, judged again when it is approved, and run at most once.

mod clerk;
mod table;

use std::sync::Arc;

use caesar_config::Secret;
use caesar_store::StoreError;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;

pub(crate) use self::table::Ask;
use self::table::{Settle, State};
use crate::dispatch::without_codes;
use crate::request::Request;
use crate::{Done, Gate, GateError, Origin};

/// A call as it was asked for and as it would be sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) origin: Origin,
    pub(crate) tool: String,
    pub(crate) asked: Value,
    pub(crate) resolved: Value,
    pub(crate) reason: String,
}

/// A pending call, as a person is shown it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub decision_id: String,
    /// What started it, when no person did.
    pub trigger: Option<String>,
    /// Whose token it came with.
    pub caller: String,
    pub tool: String,
    /// Exactly what would be sent, but for the code of a lock.
    pub input: Value,
    pub reason: String,
    pub expires_at: DateTime<Utc>,
}

impl Approval {
    fn new(id: String, expires_at: DateTime<Utc>, held: Held) -> Self {
        let Held { origin: Origin { decision_id, trigger, caller, .. }, tool, resolved, reason, .. } = held;
        Self {
            id,
            decision_id,
            trigger,
            caller: caller.name,
            tool,
            input: without_codes(resolved),
            reason,
            expires_at,
        }
    }

    pub fn asker(&self) -> String {
        match (&self.trigger, self.caller.as_str()) {
            (Some(trigger), _) => trigger.clone(),
            (None, caesar_config::settings::OWNER) => "a person".into(),
            (None, caller) => caller.into(),
        }
    }

    /// The call on one line. It is made of the call itself, and of nothing that a model says about it.
    pub fn summary(&self) -> String {
        crate::summary(&self.tool, &self.input)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("there is no such approval")]
    Unknown,
    #[error("it is too late: that request is {0}")]
    Settled(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It was approved, and then refused or failed.
    #[error(transparent)]
    Call(#[from] GateError),
}

impl Gate {
    /// Oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let pending = table::pending(self.store.reader()).await?.into_iter().map(|row| row.approval);
        Ok(pending.filter(|approval| approval.expires_at > Utc::now()).collect())
    }

    /// Whether `offered` is the secret of this one approval.
    pub async fn is_secret_of(&self, id: &str, offered: &[u8]) -> Result<bool, StoreError> {
        let secret = table::secret(self.store.reader(), id).await?;
        Ok(secret.is_some_and(|secret| Secret::from(secret.as_str()).matches(offered)))
    }

    /// Runs the call, unless the policy or the house has changed against it. `by` says where the answer came from.
    pub async fn approve(&self, id: &str, by: &'static str) -> Result<Done, ApprovalError> {
        let (gate, id) = (self.clone(), id.to_owned());
        // A phone that loses its signal must not leave a call approved and never made.
        let work = async move {
            let held = gate.store.write(Settle { id, state: State::Approved, by }).await??;
            let span = tracing::info_span!("approved", decision_id = held.origin.decision_id);
            let origin = Arc::new(held.origin);
            let request = Request::new(&gate, &origin, &held.tool, held.asked);
            Ok(request.approved_as(held.resolved).run().instrument(span).await?)
        };
        self.calls.run_to_end(work).await.map_err(|error| GateError::Tool(error.into()))?
    }

    pub async fn deny(&self, id: &str, by: &'static str) -> Result<(), ApprovalError> {
        self.store.write(Settle { id: id.to_owned(), state: State::Denied, by }).await?.map(drop)
    }
}
