//! What the policy would say to an automation's steps: as they are written, or filled in by a dry run.

use std::fmt::{self, Display};
use std::sync::Arc;

use caesar_automation::{Definition, DryRun, TraceOutcome, TracedCall, TracedStep};
use caesar_gate::{Origin, ServiceCall, ToolErrorKind, judge};
use caesar_types::{Ruling, RunId, redacted};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Authoring, AuthoringError};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DryRunReport {
    /// The firing that was made up for it.
    #[serde(rename = "trigger")]
    pub simulated_firing: String,
    /// Why its conditions would keep it from running now, if they would. Its steps are shown all the same.
    pub not_run_because: Option<String>,
    pub steps: Vec<DryRunStep>,
    /// Why it did not reach its end.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct DryRunStep {
    #[serde(flatten)]
    pub traced: TracedStep,
    /// `None` for a step that makes no call.
    pub verdict: Option<StepVerdict>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepVerdict {
    Allowed,
    NeedsApproval,
    Denied,
    /// It cannot be made, as when its entity is unavailable.
    WouldFail,
}

impl StepVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::NeedsApproval => "needs approval",
            Self::Denied => "denied",
            Self::WouldFail => "would fail",
        }
    }
}

/// Why a step would not simply be made.
pub(crate) struct StepProblem {
    step_path: Arc<str>,
    /// `None` if it is not valid, or names a service or a tool that does not exist.
    pub(crate) ruling: Option<Ruling>,
    reason: String,
}

impl Display for StepProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.step_path, self.reason)
    }
}

impl Authoring {
    /// Runs the steps as if the first trigger had just fired. Waits are skipped, and nothing is called or recorded.
    pub async fn dry_run(&self, definition: &Arc<Definition>) -> Result<DryRunReport, AuthoringError> {
        let mut run = DryRun::new(definition, self.house().await?, self.gate.policy(), Utc::now());
        while let Some((id, question)) = run.next_delegated_request() {
            let home = self.home.as_ref().ok_or_else(caesar_gate::ToolError::no_home_assistant)?;
            run.answer(id, home.evaluate_delegated(question).await.map_err(|error| error.message));
        }
        let (trace, not_run_because) = run.finish();
        let mut report =
            DryRunReport { simulated_firing: String::new(), not_run_because, steps: Vec::new(), error: None };
        let Some(trace) = trace else { return Ok(report) };

        let origin = self.origin_of_steps(definition).await?;
        for mut step in trace.steps {
            let (verdict, reason) = match &mut step.call {
                Some(call) => {
                    let (verdict, reason) = self.judge_call(&origin, call).await;
                    call.input = redacted(call.input.take());
                    (Some(verdict), Some(reason))
                }
                None => (None, None),
            };
            report.steps.push(DryRunStep { traced: step, verdict, reason });
        }
        report.simulated_firing = trace.trigger;
        report.error = match trace.outcome {
            _ if trace.omitted_step_count > 0 => {
                Some("it goes on, and a dry run shows only its first steps".into())
            }
            TraceOutcome::Failed => trace.reason,
            _ => None,
        };
        Ok(report)
    }

    /// Judges the steps as they are written. Of one with templates, only the known parts are judged.
    pub(crate) async fn find_step_problems(
        &self,
        definition: &Definition,
    ) -> Result<Vec<StepProblem>, AuthoringError> {
        let (origin, house, mut step_problems) =
            (self.origin_of_steps(definition).await?, self.house().await?, Vec::new());
        for mut step in definition.planned_calls_with_devices(&*house.registries) {
            resolve_registry_ids(&mut step.input, &house);
            let judged = if step.has_templated_target {
                let call = ServiceCall::parse(&step.input).ok();
                Ok(call.and_then(|call| {
                    judge::deny_without_resolving(&self.gate.policy(), &origin.policy_context, &call)
                }))
            } else {
                self.gate.dry_run(&origin, &step.tool, step.input).await.map(Some)
            };
            let (ruling, reason) = match judged {
                Ok(Some(verdict)) if verdict.ruling != Ruling::Allow => {
                    (Some(verdict.ruling), verdict.reason)
                }
                Err(error) if error.kind == ToolErrorKind::Invalid && step.has_templates => continue,
                Err(error) if error.kind != ToolErrorKind::TargetUnavailable => (None, error.message),
                _ => continue,
            };
            step_problems.push(StepProblem { step_path: step.step_path, ruling, reason });
        }
        Ok(step_problems)
    }

    async fn origin_of_steps(&self, definition: &Definition) -> Result<Arc<Origin>, AuthoringError> {
        let (run, options) = (RunId::new(&definition.id), &definition.options);
        let (caller, agent) = (options.caller.as_deref(), options.agent.as_deref());
        let mut origin = self.brain.origin_of_dry_run(&run, options.limits.clone(), caller, agent).await?;
        origin.is_automation_step = true;
        Ok(origin.into())
    }

    async fn judge_call(&self, origin: &Arc<Origin>, call: &TracedCall) -> (StepVerdict, String) {
        if call.tool.starts_with("caesar.") {
            return (StepVerdict::Allowed, "each call that the model makes is judged then".into());
        }
        match self.gate.dry_run(origin, &call.tool, call.input.clone()).await {
            Ok(verdict) => match verdict.ruling {
                Ruling::Allow => (StepVerdict::Allowed, verdict.reason),
                Ruling::Confirm => (StepVerdict::NeedsApproval, verdict.reason),
                Ruling::Deny => (StepVerdict::Denied, verdict.reason),
            },
            Err(error) => (StepVerdict::WouldFail, error.message),
        }
    }
}

/// Home Assistant's editor names an entity by its id in the registry.
fn resolve_registry_ids(input: &mut serde_json::Value, house: &caesar_automation::House) {
    let Some(entities) = input.pointer_mut("/target/entity_id") else { return };
    let entities = match entities {
        serde_json::Value::Array(entities) => &mut entities[..],
        only => std::slice::from_mut(only),
    };
    for entity in entities {
        if let Some(entity_id) = entity.as_str().and_then(|id| house.registries.entity_of_registry_id(id)) {
            *entity = entity_id.into();
        }
    }
}
