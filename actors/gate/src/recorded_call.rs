//! Past calls, read back from the audit log so that another policy can judge them.

use caesar_config::Policy;
use caesar_store::{AuditRow, is_truncated};
use caesar_types::event::{CallEnded, ServiceCallFields};
use caesar_types::{
    AuditId, CALL_SERVICE, DecisionId, EntityId, Event, EventType, Outcome, PolicyContext, ReachedEntity,
    Ruling, redacted,
};
use serde_json::{Value, json};

use crate::judge::{self, Verdict};
use crate::{CallResult, GateError, Output, ServiceCall, ToolErrorKind};

/// A past call and its result, as its audit row has them.
#[derive(Debug, Clone)]
pub struct RecordedCall {
    pub id: AuditId,
    pub decision_id: DecisionId,
    pub tool: String,
    pub input: Value,
    /// `None` if it failed before it was judged.
    pub ruling: Option<Ruling>,
    pub result: Result<CallResult, GateError>,
    /// Some text in its row was cut.
    pub is_truncated: bool,
    policy_context: PolicyContext,
    /// `None` if its row does not say which entities it would affect.
    reach: Option<Vec<ReachedEntity>>,
}

impl RecordedCall {
    /// Each call leaves exactly one row of these types.
    pub const EVENT_TYPES: [EventType; 5] = [
        EventType::ToolCalled,
        EventType::ToolDenied,
        EventType::ServiceCalled,
        EventType::ServiceDenied,
        EventType::ApprovalRequested,
    ];

    /// `None` for any other row, and for a call made on approval, which has its `approval.requested` row.
    pub fn from_row(row: &AuditRow) -> Option<Self> {
        let denied = |reason| Err(GateError::Denied { reason, audit_log_id: None });
        let (call, service, ruling, result) = match row.event() {
            Event::ToolCalled(ended) | Event::ServiceCalled(ended) => {
                let result = result_of(&ended);
                (ended.call, ended.service, Ruling::Allow, result)
            }
            Event::ToolDenied(row) => (row.call, None, Ruling::Deny, denied(row.reason)),
            Event::ServiceDenied(row) => {
                let result = denied(row.service.verdict.reason.clone());
                (row.call, Some(row.service), Ruling::Deny, result)
            }
            Event::ApprovalRequested(requested) => {
                let waiting = GateError::AwaitsApproval {
                    approval_id: requested.approval_id,
                    reason: requested.reason,
                    audit_log_id: row.id,
                };
                (requested.call, None, Ruling::Confirm, Err(waiting))
            }
            _ => return None,
        };
        let (tool, input) = match service {
            Some(ServiceCallFields { domain, service, target, data, .. }) => (
                CALL_SERVICE.into(),
                json!({"domain": domain, "service": service, "target": target, "data": data}),
            ),
            None => (call.tool, call.input),
        };
        let mut recorded = Self {
            id: row.id,
            decision_id: call.attribution.decision_id,
            tool,
            input,
            ruling: Some(ruling),
            result,
            is_truncated: is_truncated(&row.json()),
            policy_context: PolicyContext::UNLIMITED,
            reach: None,
        };
        match call.judgement {
            Some(Some(judgement)) if judgement.is_after_approval => return None,
            Some(Some(judgement)) => {
                recorded.ruling = Some(judgement.ruling);
                recorded.policy_context =
                    PolicyContext { initiator: judgement.initiator, limits: judgement.limits };
                recorded.reach = judgement.reach;
                recorded.input = judgement.original_input.unwrap_or(recorded.input);
            }
            // The policy was never asked.
            Some(None) => recorded.ruling = None,
            // A row from CAESAR 0.4: only the decision id says whether a trigger made the call.
            None => {
                recorded.policy_context.initiator =
                    recorded.decision_id.run().map(|run| run.trigger_id().into())
            }
        }
        Some(recorded)
    }

    /// Whether another call is equivalent, ignoring blank arguments and how a service's target is written.
    pub fn is_same_as(&self, tool: &str, input: &Value) -> bool {
        let input = redacted(input.clone());
        let is_same_service =
            || ServiceCall::parse(&input).is_ok_and(|call| ServiceCall::parse(&self.input) == Ok(call));
        let is_same_but_for_blanks = || without_blanks(&input) == without_blanks(&self.input);
        self.tool == tool && (is_same_but_for_blanks() || (tool == CALL_SERVICE && is_same_service()))
    }

    /// `None` if it was never judged.
    pub fn judge_again(&self, policy: &Policy) -> Option<OfflineVerdict> {
        self.ruling?;
        OfflineVerdict::of(policy, &self.policy_context, &self.tool, &self.input, self.reach.as_deref())
    }
}

/// A row holds the input that the tool was given, from which blank arguments had been dropped.
fn without_blanks(input: &Value) -> Value {
    let mut input = input.clone();
    if let Some(arguments) = input.as_object_mut() {
        arguments.retain(|_, value| !crate::schema::is_blank(value));
    }
    input
}

fn result_of(ended: &CallEnded) -> Result<CallResult, GateError> {
    if ended.success == Some(false) {
        return Err(ToolErrorKind::Failed.because(ended.error.as_deref().unwrap_or_default()).into());
    }
    let result = match ended.service_report() {
        Some(report) => Output::Service(report),
        None if ended.outcome() == Outcome::NotConfirmed => {
            Output::Partial(ended.result.clone().unwrap_or_default())
        }
        None => Output::Tool(ended.result.clone().unwrap_or_default()),
    };
    Ok(CallResult { output: result, audit_log_id: None })
}

/// A verdict reached without asking Home Assistant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OfflineVerdict {
    pub verdict: Verdict,
    /// What the call would reach is not known, so it was judged by the entities that it names.
    pub is_reach_unknown: bool,
}

impl OfflineVerdict {
    /// `None` for a service call that is not valid.
    pub fn of(
        policy: &Policy,
        policy_context: &PolicyContext,
        tool: &str,
        input: &Value,
        reach: Option<&[ReachedEntity]>,
    ) -> Option<Self> {
        if tool != CALL_SERVICE {
            return Some(Self {
                verdict: judge::tool_call(policy, policy_context, tool, input),
                is_reach_unknown: false,
            });
        }
        let mut call = ServiceCall::parse(input).ok()?;
        judge::coerce_ranged_numbers(policy, &mut call.data);
        if let Some(verdict) = judge::deny_without_resolving(policy, policy_context, &call) {
            return Some(Self { verdict, is_reach_unknown: false });
        }
        let named_entities =
            call.target.entities.iter().map(|id| EntityId::from(id.as_str())).map(|entity_id| {
                ReachedEntity {
                    is_entrance: judge::is_entrance(&entity_id, None),
                    entity_id,
                    ..ReachedEntity::default()
                }
            });
        let verdict = judge::service(
            policy,
            policy_context,
            &call,
            reach.unwrap_or(&named_entities.collect::<Vec<_>>()),
        );
        Some(Self { verdict, is_reach_unknown: reach.is_none() })
    }
}

/// Describes a call on one line.
pub fn one_line_summary(tool: &str, input: &Value) -> String {
    if tool != CALL_SERVICE {
        return format!("{tool} {input}");
    }
    let Ok(call) = ServiceCall::parse(input) else { return format!("{tool} {input}") };
    let target = &call.target;
    let names = [&target.entities, &target.areas, &target.floors, &target.labels, &target.devices];
    let names: Vec<_> = names.into_iter().flatten().map(String::as_str).collect();
    let data = if call.data.is_empty() { String::new() } else { Value::from(call.data.clone()).to_string() };
    format!("{} {} {data}", call.name(), names.join(", ")).trim_end().to_owned()
}
