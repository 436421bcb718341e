//! A backend that answers from a decision's audit rows, in place of the model and the gate.

use std::collections::VecDeque;

use caesar_config::Policy;
use caesar_gate::{CallResult, GateError, OfflineVerdict, RecordedCall, ToolErrorKind};
use caesar_llm::{Completion, Gateway, LlmError, Message, Request, Role, StopReason};
use caesar_types::event::ModelCall;
use caesar_types::{AuditId, PolicyContext, Ruling, redacted};
use parking_lot::Mutex;
use serde_json::Value;

use super::ReplayedCall;
use crate::session::Backend;

pub(super) struct ReplayBackend<'a> {
    policy: &'a Policy,
    /// If set, it is asked in place of the recorded answers.
    substitute_llm: Option<&'a Gateway>,
    /// The limits under which a call that is not in the recording is judged.
    policy_context: PolicyContext,
    model_calls: Mutex<VecDeque<ModelCall>>,
    remaining_calls: Mutex<Vec<RecordedCall>>,
    replayed_calls: Mutex<Vec<ReplayedCall>>,
}

impl<'a> ReplayBackend<'a> {
    pub(super) fn new(
        policy: &'a Policy,
        policy_context: PolicyContext,
        calls: Vec<RecordedCall>,
        model_calls: Vec<ModelCall>,
        substitute_llm: Option<&'a Gateway>,
    ) -> Self {
        Self {
            policy,
            substitute_llm,
            policy_context,
            model_calls: Mutex::new(model_calls.into()),
            remaining_calls: calls.into(),
            replayed_calls: Mutex::default(),
        }
    }

    /// Replays the first `count` calls without a session, as for a run's fixed actions.
    pub(super) fn rejudge_next_calls(&self, count: usize) {
        let mut remaining_calls = self.remaining_calls.lock();
        let count = count.min(remaining_calls.len());
        self.replayed_calls
            .lock()
            .extend(remaining_calls.drain(..count).map(|call| ReplayedCall::rejudged(&call, self.policy)));
    }

    /// Replays the calls that the recorded model did not ask for, which are an automation's own steps.
    pub(super) fn rejudge_step_calls(&self) {
        let (model_calls, mut remaining_calls) = (self.model_calls.lock(), self.remaining_calls.lock());
        let is_step_call = |call: &mut RecordedCall| {
            let mut asked_for = model_calls.iter().flat_map(|model_call| &model_call.tool_calls);
            !asked_for.any(|tool_use| call.is_same_as(&tool_use.name, &tool_use.input))
        };
        let step_calls = remaining_calls.extract_if(.., is_step_call);
        self.replayed_calls.lock().extend(step_calls.map(|call| ReplayedCall::rejudged(&call, self.policy)));
    }

    pub(super) fn finish(self) -> Vec<ReplayedCall> {
        if self.substitute_llm.is_none() {
            self.rejudge_next_calls(usize::MAX);
        }
        let no_longer_made =
            self.remaining_calls.into_inner().into_iter().map(|call| ReplayedCall::no_longer_made(&call));
        self.replayed_calls.into_inner().into_iter().chain(no_longer_made).collect()
    }
}

impl Backend for ReplayBackend<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        if let Some(llm) = self.substitute_llm {
            return llm.complete(request).await;
        }
        let model_call = self.model_calls.lock().pop_front();
        let model_call = model_call.ok_or_else(|| LlmError::NotSetUp("the recording ends here".into()))?;
        let message =
            Message { tool_uses: model_call.tool_calls, ..Message::new(Role::Assistant, model_call.text) };
        Ok(Completion {
            message,
            model: model_call.model,
            usage: model_call.usage,
            stop_reason: match (model_call.refused, model_call.hit_token_limit) {
                (true, _) => StopReason::Refused,
                (_, true) => StopReason::HitTokenLimit,
                _ => StopReason::Complete,
            },
            is_fallback: false,
        })
    }

    async fn call(&self, tool: &str, input: Value) -> Result<CallResult, GateError> {
        let recorded =
            self.remaining_calls.lock().extract_if(.., |call| call.is_same_as(tool, &input)).next();
        let call = match &recorded {
            Some(recorded) => ReplayedCall::rejudged(recorded, self.policy),
            // The turn was cut short before this call, so there is nothing to compare.
            None if self.substitute_llm.is_none() => {
                return Err(ToolErrorKind::Offline.because("it was never made").into());
            }
            None => ReplayedCall::from_new_verdict(
                tool,
                redacted(input.clone()),
                OfflineVerdict::of(self.policy, &self.policy_context, tool, &input, None),
            ),
        };
        let reason = call.reason.clone().unwrap_or_default();
        let call_result = match (recorded, call.new_ruling) {
            (Some(recorded), _) if !call.has_changed() => recorded.result,
            (_, Some(Ruling::Deny)) => Err(GateError::Denied { reason, audit_log_id: None }),
            (_, Some(Ruling::Confirm)) => Err(GateError::AwaitsApproval {
                approval_id: String::new(),
                reason,
                audit_log_id: AuditId::default(),
            }),
            _ => Err(ToolErrorKind::Offline
                .because("this is a replay, and that call has no recorded result")
                .into()),
        };
        self.replayed_calls.lock().push(call);
        call_result
    }
}
