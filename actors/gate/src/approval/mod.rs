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
use tokio::sync::broadcast;
use tracing::Instrument;
use utoipa::ToSchema;

use self::table::{MarkAnnounced, Settlement};
pub(crate) use self::table::{RequestApproval, SettleApproval};
use crate::request::Request;
use crate::{CallResult, Gate, GateError, Origin, ToolErrorKind};

const APPROVED_STATE: &str = "approved";

/// A call as it was asked for and as it would be sent. Its JSON is in the `approvals` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredCall {
    pub(crate) origin: Origin,
    pub(crate) tool: String,
    /// The input as the caller wrote it.
    #[serde(rename = "asked")]
    pub(crate) original_input: Value,
    /// The input as it would be sent: validated, and with any target resolved to entity ids.
    #[serde(rename = "resolved")]
    pub(crate) resolved_input: Value,
    /// Why it needs approval.
    pub(crate) reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) preview: Option<Preview>,
}

/// What a call would change, as its tool works it out. No model writes any of it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// Such as `Create the automation Freezer`.
    pub title: String,
    /// In plain words.
    pub description: String,
    /// The exact change, such as a file or a diff. It may be empty.
    pub change: String,
}

impl Preview {
    /// All but the title.
    pub fn text(&self) -> String {
        format!("{}\n\n{}", self.description, self.change).trim_end().to_owned()
    }
}

/// A pending call, as a person is shown it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: String,
    pub decision_id: DecisionId,
    /// What started it, when no person did.
    #[schema(value_type = Option<String>)]
    #[serde(rename = "trigger")]
    pub initiator: Option<Initiator>,
    /// In whose name it would be made.
    pub caller: String,
    pub tool: String,
    /// Exactly what would be sent, with any secret blanked.
    pub input: Value,
    // Why it needs approval.
    pub reason: String,
    pub expires_at: DateTime<Utc>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

impl Approval {
    fn new(
        id: String,
        expires_at: DateTime<Utc>,
        StoredCall { origin, tool, resolved_input: resolved, reason, preview, .. }: StoredCall,
    ) -> Self {
        Self {
            id,
            caller: origin.caller.effective_name().to_owned(),
            decision_id: origin.decision_id,
            initiator: origin.policy_context.initiator,
            tool,
            input: redacted(resolved),
            reason,
            expires_at,
            preview,
        }
    }

    /// Who asked for the call, in words for a notification.
    pub fn requester(&self) -> String {
        match (&self.initiator, self.caller.as_str()) {
            (Some(initiator), _) => initiator.to_string(),
            (None, OWNER) => "a person".into(),
            (None, caller) => caller.into(),
        }
    }

    /// The call on one line. It is made of the call itself, and of nothing that a model says about it.
    pub fn summary(&self) -> String {
        match &self.preview {
            Some(preview) => preview.title.clone(),
            None => crate::one_line_summary(&self.tool, &self.input),
        }
    }
}

/// An approval, with what is needed to announce it.
pub struct PendingApproval {
    pub approval: Approval,
    /// A bearer token that can answer this approval and nothing else.
    pub approval_secret: Secret,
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
    ApprovedCallFailed(#[from] GateError),
}

impl Gate {
    /// The approvals that can still be answered, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let pending = self.pending_approvals().await?.into_iter().map(|row| row.approval);
        Ok(pending.filter(|approval| approval.expires_at > Utc::now()).collect())
    }

    /// Includes approvals that are past their deadline but not yet [expired](Self::expire_approval).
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

    /// Whether `presented_token` is the secret of this one approval.
    pub async fn is_approval_secret(&self, id: &str, presented_token: &[u8]) -> Result<bool, StoreError> {
        let approval_secret = table::approval_secret(self.store.reader(), id).await?;
        Ok(approval_secret.is_some_and(|approval_secret| approval_secret.matches(presented_token)))
    }

    /// Runs the call, unless the policy now denies it or its target now resolves differently.
    ///
    /// It runs to its end even if the future is dropped, as when a phone loses its signal.
    pub async fn approve(&self, id: &str, via: AnsweredVia) -> Result<CallResult, ApprovalError> {
        let (gate, id) = (self.clone(), id.to_owned());
        let work = async move {
            let call = table::pending_call(gate.store.reader(), &id).await?;
            // A run that was cancelled just as it asked could not withdraw its request.
            if let Some(run) = call.origin.decision_id.run().filter(|_| call.origin.is_automation_step)
                && !gate.store.reader().has_run_state(run).await?
            {
                gate.expire_approval(&id).await?;
                return Err(ApprovalError::Settled("expired".into()));
            }
            let span = tracing::info_span!("approved", decision_id = %call.origin.decision_id);
            let origin = Arc::new(call.origin);
            let settle = SettleApproval { id: id.clone(), settlement: Settlement::Approved(via) };
            let request = Request::new(&gate, &origin, &call.tool, call.original_input);
            let result = request.run_approved(&call.resolved_input, settle).instrument(span).await;
            match &result {
                Ok(done) => gate.publish_answer(&id, Ok(done.clone())),
                Err(ApprovalError::ApprovedCallFailed(error)) => gate.publish_answer(&id, Err(error.clone())),
                Err(ApprovalError::Settled(state)) if state != APPROVED_STATE => {
                    gate.publish_answer(&id, Err(not_approved_error(state)))
                }
                Err(_) => {}
            }
            result
        };
        self.dispatch_pool.run_detached(work).await.map_err(|error| GateError::Tool(error.into()))?
    }

    pub async fn deny(&self, id: &str, via: AnsweredVia) -> Result<(), ApprovalError> {
        self.settle_without_running(id, Settlement::Denied(via), "denied").await?
    }

    async fn settle_without_running(
        &self,
        id: &str,
        settlement: Settlement,
        state: &str,
    ) -> Result<Result<(), ApprovalError>, StoreError> {
        let settled = self.store.write(SettleApproval { id: id.to_owned(), settlement }).await?;
        match &settled {
            Ok(()) => self.publish_answer(id, Err(not_approved_error(state))),
            Err(ApprovalError::Settled(state)) if state != APPROVED_STATE => {
                self.publish_answer(id, Err(not_approved_error(state)))
            }
            Err(_) => {}
        }
        Ok(settled)
    }

    fn publish_answer(&self, id: &str, answer: Result<CallResult, GateError>) {
        let _ = self.approval_answers.send((id.to_owned(), answer));
    }

    /// Ends an approval that nobody waits for any more, without waiting for the write.
    pub fn withdraw_approval(&self, id: String) {
        self.store.record_later(SettleApproval { id, settlement: Settlement::Expired });
    }

    /// Call it before the call that may need approval, so that no answer can be missed.
    pub fn approval_answers(&self) -> ApprovalAnswers {
        ApprovalAnswers { answers: self.approval_answers.subscribe(), gate: self.clone() }
    }

    /// Does nothing to an approval that has been answered meanwhile.
    pub async fn expire_approval(&self, id: &str) -> Result<(), StoreError> {
        self.settle_without_running(id, Settlement::Expired, "expired").await.map(drop)
    }
}

/// The approvals that are settled from some moment on.
pub struct ApprovalAnswers {
    answers: broadcast::Receiver<(String, Result<CallResult, GateError>)>,
    gate: Gate,
}

impl ApprovalAnswers {
    /// What came of an approval's call. The wait ends when the approval expires, at the latest.
    pub async fn wait_for(mut self, id: &str) -> Result<CallResult, GateError> {
        loop {
            match table::pending_call(self.gate.store.reader(), id).await {
                Ok(_) | Err(ApprovalError::Store(_)) => {}
                Err(ApprovalError::Settled(state)) if state != APPROVED_STATE => {
                    return Err(not_approved_error(&state));
                }
                Err(_) => {
                    return Err(ToolErrorKind::OutcomeUnknown
                        .because("it was approved, and its result was not seen")
                        .into());
                }
            }
            // After a lag, the table says whether this one was among those that were missed.
            while let Ok((answered_id, result)) = self.answers.recv().await {
                if answered_id == id {
                    return result;
                }
            }
        }
    }
}

/// `state` is `denied` or `expired`.
fn not_approved_error(state: &str) -> GateError {
    GateError::Denied { reason: format!("its approval was {state}"), audit_log_id: None }
}
