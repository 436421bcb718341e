//! Carries out a plain command with no model, through the same gate.

use caesar_gate::{GateError, Origin, Output, ServiceCall};
use caesar_llm::{Message, Role, ToolUse};
use caesar_reflex::{Plan, PlannedCall, PlannedCallResult};
use caesar_types::{CALL_SERVICE, Ruling};

use crate::Brain;
use crate::live_model_and_gate::LiveBackend;
use crate::session::Session;

impl Brain {
    /// Whether every tool in the plan is offered. If not, the model takes the sentence. Service calls are
    /// not checked, so that a forbidden one gets the gate's denial.
    pub(crate) fn are_plan_tools_offered(&self, plan: &Plan, origin: &Origin) -> bool {
        let is_offered =
            |tool| self.gate.offered_tools(&origin.policy_context).iter().any(|spec| spec.name == tool);
        plan.calls.iter().all(|call| call.tool == CALL_SERVICE || is_offered(call.tool))
    }
}

pub(crate) fn is_within_limits(plan: &Plan, origin: &Origin) -> bool {
    plan.calls.iter().all(|PlannedCall { tool, input }| match ServiceCall::parse(input) {
        Ok(call) => origin.policy_context.limits.allows_service(&call.name()),
        Err(_) => origin.policy_context.limits.allows_tool(tool),
    })
}

impl Session {
    /// Makes the plan's calls, and returns the reply.
    pub(crate) async fn run_plan(&mut self, live_backend: &LiveBackend<'_>, plan: &Plan) -> String {
        if plan.has_several_commands()
            && let Some(refusal) = self.first_refusal(live_backend, &plan.calls).await
        {
            return plan.refusal_reply(&refusal);
        }
        let mut results = self.make_calls(live_backend, &plan.calls, 0).await;
        if let Some(call) = plan.call_to_play_search_result(&results) {
            results.extend(self.make_calls(live_backend, &[call], results.len()).await);
        }
        plan.reply(&results)
    }

    /// What stops the first call that the gate would not carry out at once.
    async fn first_refusal(
        &mut self,
        live_backend: &LiveBackend<'_>,
        calls: &[PlannedCall],
    ) -> Option<PlannedCallResult> {
        for call in calls {
            match live_backend
                .brain
                .gate
                .dry_run(&live_backend.origin, call.tool, call.input.clone())
                .await
                .map(|verdict| verdict.ruling)
            {
                Ok(Ruling::Allow) => {}
                Ok(Ruling::Confirm) => return Some(PlannedCallResult::AwaitsApproval),
                // It is made alone, so that its denial is in the log.
                Ok(Ruling::Deny) => {
                    return self.make_calls(live_backend, std::slice::from_ref(call), 0).await.pop();
                }
                Err(error) => return Some(PlannedCallResult::Failed(error.message)),
            }
        }
        None
    }

    async fn make_calls(
        &mut self,
        live_backend: &LiveBackend<'_>,
        calls: &[PlannedCall],
        first_number: usize,
    ) -> Vec<PlannedCallResult> {
        if calls.is_empty() {
            return Vec::new();
        }
        let tool_uses = (first_number..).zip(calls).map(|(number, call)| ToolUse {
            id: format!("reflex_{:.12}_{number}", live_backend.origin.decision_id.to_string()),
            name: call.tool.to_owned(),
            input: call.input.clone(),
        });
        let tool_use_message =
            Message { tool_uses: tool_uses.collect(), ..Message::new(Role::Assistant, "") };
        let call_results = self.call_tools(live_backend, tool_use_message, |tool| tool == "get_states").await;
        let results = call_results.into_iter().map(|call_result| match call_result {
            Ok(done) => match done.output {
                Output::Service(report) => PlannedCallResult::Service(report),
                result => PlannedCallResult::OtherTool(result.into()),
            },
            Err(GateError::AwaitsApproval { .. }) => PlannedCallResult::AwaitsApproval,
            Err(GateError::Denied { reason, .. }) => PlannedCallResult::Failed(reason),
            Err(GateError::Tool(error)) => PlannedCallResult::Failed(error.message),
        });
        results.collect()
    }
}
