//! Carries out a plain command with no model, through the same gate.

use caesar_gate::{GateError, Origin, Output, ServiceCall};
use caesar_llm::{Message, Role, ToolUse};
use caesar_reflex::{Call, CallResult, Plan};
use caesar_types::CALL_SERVICE;

use crate::Brain;
use crate::live_backend::LiveBackend;
use crate::session::Session;

impl Brain {
    /// Whether every read tool in the plan is offered. If not, the model takes the question. Service calls
    /// are not checked, so that a forbidden one gets the gate's denial.
    pub(crate) fn offers_read_tools(&self, plan: &Plan, origin: &Origin) -> bool {
        let is_offered = |tool| self.gate.offered_tools(&origin.scope).iter().any(|spec| spec.name == tool);
        plan.calls.iter().all(|call| call.tool == CALL_SERVICE || is_offered(call.tool))
    }
}

pub(crate) fn is_within_limits(plan: &Plan, origin: &Origin) -> bool {
    plan.calls.iter().all(|Call { tool, input }| match ServiceCall::parse(input) {
        Ok(call) => origin.scope.limits.allows_service(&call.name()),
        Err(_) => origin.scope.limits.allows_tool(tool),
    })
}

impl Session {
    /// Makes the plan's calls, and returns the reply.
    pub(crate) async fn run_plan(&mut self, live: &LiveBackend<'_>, plan: &Plan) -> String {
        let calls = plan.calls.iter().enumerate().map(|(number, call)| ToolUse {
            id: format!("reflex_{:.12}_{number}", live.origin.decision_id.to_string()),
            name: call.tool.to_owned(),
            input: call.input.clone(),
        });
        let request_message = Message { tool_uses: calls.collect(), ..Message::new(Role::Assistant, "") };
        let outcomes = self.call_tools(live, request_message, |tool| tool != CALL_SERVICE).await;
        let outcomes = outcomes.into_iter().map(|outcome| match outcome {
            Ok(done) => match done.result {
                Output::Service(report) => CallResult::Service(report),
                states => CallResult::States(states.into()),
            },
            Err(GateError::AwaitsApproval { .. }) => CallResult::AwaitsApproval,
            Err(GateError::Denied { reason, .. }) => CallResult::Failed(reason),
            Err(GateError::Tool(error)) => CallResult::Failed(error.message),
        });
        plan.reply(&outcomes.collect::<Vec<_>>())
    }
}
