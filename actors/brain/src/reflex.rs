//! Carries out a plain command with no model, through the same gate.

use caesar_gate::{CALL_SERVICE, GateError, Origin, ServiceCall};
use caesar_llm::{Message, Role, ToolUse};
use caesar_reflex::{Call, Outcome, Plan};

use crate::Brain;
use crate::live::Live;
use crate::session::Session;

/// What stands for the model's name.
pub(crate) const REFLEX: &str = "reflex";

impl Brain {
    /// A question that cannot be looked up is left to the model. A forbidden order is not: it gets its denial.
    pub(crate) fn can_look_up(&self, plan: &Plan, origin: &Origin) -> bool {
        let is_offered = |tool| self.gate.offered(origin).iter().any(|spec| spec.name == tool);
        plan.calls.iter().all(|call| call.tool == CALL_SERVICE || is_offered(call.tool))
    }
}

pub(crate) fn is_within_limits(plan: &Plan, origin: &Origin) -> bool {
    plan.calls.iter().all(|Call { tool, input }| match ServiceCall::parse(input) {
        Ok(call) => origin.limits.admit_service(&call.name()),
        Err(_) => origin.limits.admit_tool(tool),
    })
}

impl Session {
    /// Gives the reply.
    pub(crate) async fn react(&mut self, live: &Live<'_>, plan: &Plan) -> String {
        let calls = plan.calls.iter().enumerate().map(|(number, call)| ToolUse {
            id: format!("reflex_{:.12}_{number}", live.origin.decision_id),
            name: call.tool.to_owned(),
            input: call.input.clone(),
        });
        let asking = Message { tool_uses: calls.collect(), ..Message::new(Role::Assistant, "") };
        let outcomes = self.dispatch(live, asking, |tool| tool != CALL_SERVICE).await;
        let outcomes = outcomes.into_iter().map(|outcome| match outcome {
            Ok(done) => Outcome::Done(done.result),
            Err(GateError::Held { .. }) => Outcome::AwaitsApproval,
            Err(GateError::Denied { reason, .. }) => Outcome::Failed(reason),
            Err(GateError::Tool(error)) => Outcome::Failed(error.message),
        });
        plan.reply(&outcomes.collect::<Vec<_>>())
    }
}
