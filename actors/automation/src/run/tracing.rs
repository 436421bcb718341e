//! Says what each step did, and stands in for the calls and waits that a shadow or a dry run does not make.

use caesar_types::{CALL_SERVICE, redacted};
use chrono::TimeDelta;
use serde_json::{Map, Value as Json, json};

use super::position::{StepOutcome, StepProgress};
use super::stepper::{EvaluatedStep, Stepper};
use super::wait_steps::{WaitEnd, wait_variable};
use super::{RunEffect, RunKind};
use crate::definition::{Action, Step};
use crate::describe::describe_duration;
use crate::value::{Value, from_json};
use crate::{Call, TracedCall, TracedStep};

/// How long a call that is not made takes. The next step then sees what Home Assistant's own call changed.
const SHADOW_CALL_TIME: TimeDelta = TimeDelta::milliseconds(100);

impl Stepper<'_> {
    pub(super) fn trace(&mut self, step: &Step, detail: &str, call: Option<TracedCall>) {
        let detail = match &step.alias {
            Some(alias) => format!("{alias:.60}: {detail:.300}"),
            None => format!("{detail:.300}"),
        };
        self.output.effects.push(RunEffect::Trace(TracedStep {
            at: self.now,
            path: step.path.clone(),
            detail,
            call,
        }));
    }

    pub(super) fn trace_start(&mut self, step: &Step, evaluated: &EvaluatedStep<'_>) {
        let detail = match evaluated {
            EvaluatedStep::Call(call) => {
                let (tool, input) = tool_and_input(call);
                let is_response_used = response_variable(step).is_some();
                let call = TracedCall { tool, input, is_response_used };
                return self.trace(step, &describe_call(&call), Some(call));
            }
            EvaluatedStep::Skipped(why) => format!("skipped, because {why}"),
            EvaluatedStep::ConditionEvaluated(outcome) if outcome.holds => {
                format!("the condition holds: {}", outcome.explanation)
            }
            EvaluatedStep::ConditionEvaluated(outcome) => {
                format!("the condition does not hold: {}", outcome.explanation)
            }
            EvaluatedStep::Chose(_, explanation) if explanation.is_empty() => return,
            EvaluatedStep::Chose(Some(choice), explanation) => {
                format!("took branch {}: {explanation}", choice + 1)
            }
            EvaluatedStep::Chose(None, explanation) => format!("took no branch: {explanation}"),
            EvaluatedStep::InProgress(StepProgress::DelayUntil(time)) => {
                format!("waits {}", describe_duration(*time - self.now))
            }
            EvaluatedStep::Wait(_, Some(timeout)) => {
                format!("waits for up to {}", describe_duration(*timeout))
            }
            EvaluatedStep::Wait(_, None) => "waits".into(),
            EvaluatedStep::SetVariables(_) if matches!(step.action, Action::Wait(_)) => {
                "has nothing to wait for".into()
            }
            EvaluatedStep::Finished(_) => "stops the run".into(),
            EvaluatedStep::SetVariables(_) | EvaluatedStep::InProgress(_) => return,
        };
        self.trace(step, &detail, None);
    }

    /// What this run does in place of `evaluated`, if it is a shadow or a dry run.
    pub(super) fn simulate_if_not_real<'s>(
        &mut self,
        step: &Step,
        evaluated: EvaluatedStep<'s>,
    ) -> EvaluatedStep<'s> {
        let kind = self.data.kind;
        match evaluated {
            EvaluatedStep::Call(_) if kind != RunKind::Real => {
                if let Some(name) = response_variable(step) {
                    self.data.variables.set(name, from_json(&json!({})));
                }
                match kind {
                    RunKind::Shadow => {
                        EvaluatedStep::InProgress(StepProgress::DelayUntil(self.now + SHADOW_CALL_TIME))
                    }
                    _ => EvaluatedStep::Finished(StepOutcome::Done),
                }
            }
            EvaluatedStep::InProgress(StepProgress::DelayUntil(_)) if kind == RunKind::Dry => {
                EvaluatedStep::Finished(StepOutcome::Done)
            }
            EvaluatedStep::Wait(wait, timeout) if kind == RunKind::Dry => {
                let completed =
                    wait_variable(wait, WaitEnd::Completed, timeout, Some(Value::from_pairs([("id", "0")])));
                EvaluatedStep::SetVariables(self.data.variables.clone().with("wait", completed))
            }
            evaluated => evaluated,
        }
    }
}

fn response_variable(step: &Step) -> Option<&str> {
    match &step.action {
        Action::Call(call) => call.response_variable.as_deref(),
        _ => None,
    }
}

fn tool_and_input(call: &Call) -> (String, Json) {
    let (tool, input) = match call {
        Call::Service(input) => (CALL_SERVICE, input.clone()),
        Call::Tool { tool, input } => (tool.as_str(), input.clone()),
        Call::AskPerson(input) => ("notify", input.clone()),
        Call::JobTimerAlert(alert) => ("notify", json!({"message": alert.message})),
        Call::JobAction { action, .. } => (action.tool.as_str(), action.input.clone().into()),
        Call::AskModel(ask) => ("caesar.ask", json!({"prompt": ask.prompt})),
        Call::JobPrompt { prompt, .. } => ("caesar.ask", json!({"prompt": prompt})),
        Call::Goal(goal) | Call::JobGoal(goal) => ("caesar.goal", json!({"goal": goal.goal})),
    };
    (tool.to_owned(), input)
}

impl TracedCall {
    /// A service's name, with its target and its data in one map. `None` for a call of any other tool.
    pub(crate) fn as_service(&self) -> Option<(String, Map<String, Json>)> {
        if self.tool != CALL_SERVICE {
            return None;
        }
        let name = format!("{}.{}", self.input["domain"].as_str()?, self.input["service"].as_str()?);
        let maps = ["target", "data"].into_iter().filter_map(|key| self.input[key].as_object());
        let mut fields: Map<_, _> = maps.flatten().map(|(key, field)| (key.clone(), field.clone())).collect();
        fields.extend(self.input.get("entity_id").map(|ids| ("entity_id".to_owned(), ids.clone())));
        Some((name, fields))
    }
}

fn describe_call(call: &TracedCall) -> String {
    match call.as_service() {
        Some((name, fields)) if fields.is_empty() => name,
        Some((name, fields)) => format!("{name} {}", redacted(fields.into())),
        None => format!("{} {}", call.tool, redacted(call.input.clone())),
    }
}
