//! The rows that the gate writes about a call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attribution, some_if_present};
use crate::{CallLimits, Initiator, Outcome, ReachedEntity, Ruling, ServiceReport};

/// What the rows about a verdict or a result have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    #[serde(flatten)]
    pub attribution: Attribution,
    /// Empty in a service call that CAESAR 0.4 recorded.
    #[serde(default)]
    pub tool: String,
    #[serde(default)]
    pub input: Value,
    /// `Some(None)` if the policy was never asked. `None` if the row does not say.
    #[serde(
        rename = "judged",
        default,
        deserialize_with = "some_if_present",
        skip_serializing_if = "Option::is_none"
    )]
    pub judgement: Option<Option<Judgement>>,
}

/// A ruling and what it was based on, so that another policy can judge the call later.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub ruling: Ruling,
    #[serde(rename = "trigger", default, skip_serializing_if = "Option::is_none")]
    pub initiator: Option<Initiator>,
    #[serde(default, skip_serializing_if = "CallLimits::is_unlimited")]
    pub limits: CallLimits,
    /// The entities that a service call affects. `None` if it was denied before its target was resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<Vec<ReachedEntity>>,
    /// A service call's original input. The row's `input` may be the resolved form.
    #[serde(rename = "asked", default, skip_serializing_if = "Option::is_none")]
    pub original_input: Option<Value>,
    /// This is the second judgement of a call, made when a person approved it.
    #[serde(rename = "approved", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_after_approval: bool,
}

/// The extra fields of a row about a service call. `target` and `data` are in Home Assistant's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServiceCallFields {
    pub domain: String,
    pub service: String,
    #[serde(default)]
    pub target: Value,
    #[serde(default)]
    pub data: Value,
    #[serde(rename = "decision")]
    pub verdict: StoredVerdict,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredVerdict {
    pub allowed: bool,
    pub reason: String,
    /// The policy rule that decided it, if one did.
    pub rule: Option<String>,
}

/// The row that is written to disk before an action begins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallIntent {
    #[serde(flatten)]
    pub attribution: Attribution,
    pub tool: String,
    pub input: Value,
    /// Unique among the intents of one process.
    #[serde(default)]
    pub serial: i64,
}

/// The row that holds a call's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallEnded {
    #[serde(flatten)]
    pub call: Call,
    #[serde(flatten)]
    pub service: Option<ServiceCallFields>,
    /// Whether it has a `result` and no `error`. Use [`outcome`](Self::outcome) to learn whether it worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub success: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// How long the call took, in milliseconds.
    #[serde(rename = "ms", skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(default, deserialize_with = "some_if_present", skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl CallEnded {
    /// A row that says nothing of the result yet.
    pub fn new(call: Call) -> Self {
        Self {
            call,
            service: None,
            success: None,
            outcome: None,
            duration_ms: None,
            result: None,
            error: None,
        }
    }

    /// For a row from before there was an `outcome` field, it is worked out from the rest.
    pub fn outcome(&self) -> Outcome {
        match (self.outcome, self.success) {
            (Some(outcome), _) => outcome,
            (None, Some(false)) => Outcome::Failed,
            (None, _) => self.service_report().map_or(Outcome::Done, |report| report.outcome()),
        }
    }

    pub fn service_report(&self) -> Option<ServiceReport> {
        self.service.as_ref()?;
        ServiceReport::deserialize(self.result.as_ref()?).ok()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallOutcomeUnknown {
    #[serde(flatten)]
    pub ended: CallEnded,
    /// `Some` when the next start found the intent with no result.
    #[serde(flatten)]
    pub abandoned: Option<AbandonedIntent>,
}

/// The intent row that a stopped process left open.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AbandonedIntent {
    pub intent_id: crate::AuditId,
    /// The intent's [`serial`](CallIntent::serial).
    #[serde(default)]
    pub serial: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolDenied {
    #[serde(flatten)]
    pub call: Call,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServiceDenied {
    #[serde(flatten)]
    pub call: Call,
    #[serde(flatten)]
    pub service: ServiceCallFields,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovalRequested {
    #[serde(flatten)]
    pub call: Call,
    pub reason: String,
    pub approval_id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApprovalSettled {
    #[serde(flatten)]
    pub attribution: Attribution,
    pub approval_id: String,
    pub tool: String,
    pub input: Value,
    /// `None` if it expired.
    #[serde(rename = "by")]
    pub answered_via: Option<AnsweredVia>,
}

/// Where the answer to an approval came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnsweredVia {
    Api,
    Dashboard,
    Notification,
}
