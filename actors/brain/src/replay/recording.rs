//! A decision's rows, playing the parts of the model and the gate.

use std::collections::VecDeque;

use caesar_config::Policy;
use caesar_gate::{Done, Failure, GateError, OfflineVerdict, RecordedCall};
use caesar_llm::{Completion, Gateway, LlmError, Message, Request, Role};
use caesar_types::event::Step;
use caesar_types::{AuditId, Ruling, Scope, redacted};
use parking_lot::Mutex;
use serde_json::Value;

use super::Call;
use crate::session::Backend;

pub(super) struct Recording<'a> {
    policy: &'a Policy,
    substitute: Option<&'a Gateway>,
    /// For calls that the recording does not have.
    scope: Scope,
    steps: Mutex<VecDeque<Step>>,
    unplayed: Mutex<Vec<RecordedCall>>,
    played: Mutex<Vec<Call>>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(
        policy: &'a Policy,
        scope: Scope,
        calls: Vec<RecordedCall>,
        steps: Vec<Step>,
        substitute: Option<&'a Gateway>,
    ) -> Self {
        Self {
            policy,
            substitute,
            scope,
            steps: Mutex::new(steps.into()),
            unplayed: calls.into(),
            played: Mutex::default(),
        }
    }

    /// Plays the first calls, which no model chose.
    pub(super) fn play_fixed(&self, count: usize) {
        let mut unplayed = self.unplayed.lock();
        let count = count.min(unplayed.len());
        self.played.lock().extend(unplayed.drain(..count).map(|call| Call::again(&call, self.policy)));
    }

    pub(super) fn finish(self) -> Vec<Call> {
        if self.substitute.is_none() {
            self.play_fixed(usize::MAX);
        }
        let left_out = self.unplayed.into_inner().into_iter().map(|call| Call::left_out(&call));
        self.played.into_inner().into_iter().chain(left_out).collect()
    }
}

impl Backend for Recording<'_> {
    async fn complete(&self, request: Request<'_>) -> Result<Completion, LlmError> {
        if let Some(llm) = self.substitute {
            return llm.complete(request).await;
        }
        let step = self.steps.lock().pop_front();
        let step = step.ok_or_else(|| LlmError::NotSetUp("the recording ends here".into()))?;
        let message = Message { tool_uses: step.calls, ..Message::new(Role::Assistant, step.text) };
        Ok(Completion {
            message,
            model: step.model,
            usage: step.usage,
            cut_off: step.cut_off,
            is_fallback: false,
        })
    }

    async fn call(&self, tool: &str, input: Value) -> Result<Done, GateError> {
        let recorded = self.unplayed.lock().extract_if(.., |call| call.is_same_as(tool, &input)).next();
        let call = match &recorded {
            Some(recorded) => Call::again(recorded, self.policy),
            // The turn was cut short before this call, so there is nothing to compare.
            None if self.substitute.is_none() => {
                return Err(Failure::Offline.because("it was never made").into());
            }
            None => Call::novel(
                tool,
                redacted(input.clone()),
                OfflineVerdict::of(self.policy, &self.scope, tool, &input, None),
            ),
        };
        let reason = call.reason.clone().unwrap_or_default();
        let outcome = match (recorded.filter(|_| !call.has_changed()), call.now) {
            (Some(recorded), _) => recorded.result,
            (None, Some(Ruling::Deny)) => Err(GateError::Denied { reason, audit_log_id: None }),
            (None, Some(Ruling::Confirm)) => Err(GateError::AwaitsApproval {
                approval_id: String::new(),
                reason,
                audit_log_id: AuditId::default(),
            }),
            (None, _) => {
                Err(Failure::Offline.because("this is a replay, and that call has no recorded result").into())
            }
        };
        self.played.lock().push(call);
        outcome
    }
}
