//! Calls that wait for a person. Each is stored, judged again when it is approved, and run at most once.

mod table;

use std::sync::Arc;

use caesar_config::Secret;
use caesar_store::StoreError;
use caesar_types::event::AnsweredVia;
use caesar_types::{DecisionId, Initiator, OWNER, redacted};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;
use utoipa::ToSchema;

use self::table::{MarkAnnounced, Settlement};
pub(crate) use self::table::{RequestApproval, SettleApproval};
use crate::request::Request;
use crate::{CallResult, Gate, GateError, Origin};

/// A call as it was asked for and as it would be sent. Its JSON is in the `approvals` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredCall {
    pub(crate) origin: Origin,
    pub(crate) tool: String,
    /// The input as the caller wrote it.
    pub(crate) asked: Value,
    /// The input as it would be sent: validated, and with any target resolved to entity ids.
    pub(crate) resolved: Value,
    pub(crate) reason: String,
}

/// A pending call, as a person is shown it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: String,
    pub decision_id: DecisionId,
    /// What started it, when no person did.
    #[schema(value_type = Option<String>)]
    pub trigger: Option<Initiator>,
    /// In whose name it would be made.
    pub caller: String,
    pub tool: String,
    /// Exactly what would be sent, with any secret blanked.
    pub input: Value,
    pub reason: String,
    pub expires_at: DateTime<Utc>,
}

impl Approval {
    fn new(
        id: String,
        expires_at: DateTime<Utc>,
        StoredCall { origin, tool, resolved, reason, .. }: StoredCall,
    ) -> Self {
        Self {
            id,
            caller: origin.caller.acts_as().to_owned(),
            decision_id: origin.decision_id,
            trigger: origin.scope.initiator,
            tool,
            input: redacted(resolved),
            reason,
            expires_at,
        }
    }

    /// Who asked for the call, in words for a notification.
    pub fn requester(&self) -> String {
        match (&self.trigger, self.caller.as_str()) {
            (Some(trigger), _) => trigger.to_string(),
            (None, OWNER) => "a person".into(),
            (None, caller) => caller.into(),
        }
    }

    /// The call on one line. It is made of the call itself, and of nothing that a model says about it.
    pub fn summary(&self) -> String {
        crate::summary(&self.tool, &self.input)
    }
}

/// An approval, with what is needed to announce it.
pub struct PendingApproval {
    pub approval: Approval,
    /// A bearer token that can answer this approval and nothing else.
    pub secret: Secret,
    /// Its notification has been sent, or is being sent.
    pub is_announced: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ApprovalError {
    #[error("there is no such approval")]
    NoSuchApproval,
    /// It is no longer pending. Holds its state: `approved`, `denied` or `expired`.
    #[error("it is too late: that request is {0}")]
    Settled(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It was approved, and then refused or failed.
    #[error(transparent)]
    Call(#[from] GateError),
}

impl Gate {
    /// The approvals that can still be answered, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let pending = self.pending_approvals().await?.into_iter().map(|row| row.approval);
        Ok(pending.filter(|approval| approval.expires_at > Utc::now()).collect())
    }

    /// Includes approvals that are past their deadline but not yet [expired](Self::expire).
    pub async fn pending_approvals(&self) -> Result<Vec<PendingApproval>, StoreError> {
        table::pending(self.store.reader()).await
    }

    /// Waits for the next approval request. Only one task may wait on this.
    pub async fn approval_requested(&self) {
        self.approval_requested.notified().await;
    }

    pub async fn set_announced(&self, id: &str, is_announced: bool) -> Result<(), StoreError> {
        self.store.write(MarkAnnounced { id: id.to_owned(), is_announced }).await
    }

    /// Whether `offered` is the secret of this one approval.
    pub async fn is_secret_of(&self, id: &str, offered: &[u8]) -> Result<bool, StoreError> {
        let secret = table::secret(self.store.reader(), id).await?;
        Ok(secret.is_some_and(|secret| secret.matches(offered)))
    }

    /// Runs the call, unless the policy now denies it or its target now resolves differently.
    ///
    /// It runs to its end even if the future is dropped, as when a phone loses its signal.
    pub async fn approve(&self, id: &str, via: AnsweredVia) -> Result<CallResult, ApprovalError> {
        let (gate, id) = (self.clone(), id.to_owned());
        let work = async move {
            let call = table::pending_call(gate.store.reader(), &id).await?;
            let span = tracing::info_span!("approved", decision_id = %call.origin.decision_id);
            let origin = Arc::new(call.origin);
            let settle = SettleApproval { id, settlement: Settlement::Approved(via) };
            Request::new(&gate, &origin, &call.tool, call.asked)
                .run_approved(&call.resolved, settle)
                .instrument(span)
                .await
        };
        self.dispatch_pool.run_to_end(work).await.map_err(|error| GateError::Tool(error.into()))?
    }

    pub async fn deny(&self, id: &str, via: AnsweredVia) -> Result<(), ApprovalError> {
        self.store.write(SettleApproval { id: id.to_owned(), settlement: Settlement::Denied(via) }).await?
    }

    /// Does nothing to an approval that has been answered meanwhile.
    pub async fn expire(&self, id: &str) -> Result<(), StoreError> {
        self.store
            .write(SettleApproval { id: id.to_owned(), settlement: Settlement::Expired })
            .await
            .map(drop)
    }
}
