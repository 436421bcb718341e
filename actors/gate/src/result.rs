//! What a call through the gate gives back.

use caesar_types::{AuditId, Image, Outcome, ServiceReport, to_json};

use serde::Serialize;
use serde_json::Value;

use crate::{ToolError, ToolErrorKind};

/// A call that returned a result. [`Output::outcome`] says whether it worked.
#[derive(Debug, Clone, PartialEq)]
pub struct CallResult {
    pub output: Output,
    /// The id of the result row. `None` for a read, for a run's own step, or if the row could not be written.
    pub audit_log_id: Option<AuditId>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(into = "Value")]
pub enum Output {
    /// In the tool's own format.
    Tool(Value),
    /// A tool did only part of what was asked, and says which part.
    Partial(Value),
    /// The model is shown `image`. The audit log gets only `description`.
    Picture {
        description: Value,
        image: Image,
    },
    Service(ServiceReport),
}

impl Output {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Tool(_) | Self::Picture { .. } => Outcome::Done,
            Self::Partial(_) => Outcome::NotConfirmed,
            Self::Service(report) => report.outcome(),
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Tool(json) | Self::Partial(json) | Self::Picture { description: json, .. } => json.clone(),
            Self::Service(report) => to_json(report),
        }
    }
}

impl From<Output> for Value {
    fn from(output: Output) -> Self {
        match output {
            Output::Tool(json) => json,
            other => other.to_json(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    #[error("denied: {reason}")]
    Denied { reason: String, audit_log_id: Option<AuditId> },
    #[error("not done yet: {reason}. The household has been asked, and it will be done if they approve")]
    AwaitsApproval { approval_id: String, reason: String, audit_log_id: AuditId },
    #[error(transparent)]
    Tool(#[from] ToolError),
}

impl ToolError {
    pub fn outcome(&self) -> Outcome {
        if self.kind == ToolErrorKind::OutcomeUnknown { Outcome::Unknown } else { Outcome::Failed }
    }
}

/// How a call through the gate ended.
pub fn outcome_of(call: &Result<CallResult, GateError>) -> Outcome {
    match call {
        Ok(done) => done.output.outcome(),
        Err(GateError::Denied { .. }) => Outcome::Denied,
        Err(GateError::AwaitsApproval { .. }) => Outcome::AwaitsApproval,
        Err(GateError::Tool(error)) => error.outcome(),
    }
}
