//! A run is data, and [`Run::advance`] is the one function that moves it on: live, and after a crash.

mod call_step;
mod position;
mod stepper;
mod summary;
mod tracing;
mod wait_steps;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use caesar_types::event::{RunEnding, RunReport};
use caesar_types::{ChangeContext, RunId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use self::position::{Position, StepOutcome, StepProgress};
use self::stepper::Stepper;
pub use self::summary::{RunSummary, WaitingStep};
use crate::condition::ConditionOutcome;
use crate::trigger::{TriggerInput, WakeConditions};
use crate::value::Variables;
use crate::{Call, CallUpdate, Definition, DelegatedRequest, House, TracedStep};

const MAX_WARNINGS: usize = 20;

pub(crate) struct Run {
    pub(crate) id: RunId,
    pub(crate) definition: Arc<Definition>,
    pub(crate) state: RunState,
    /// Home Assistant's context for what set it off.
    pub(crate) cause: Option<Box<ChangeContext>>,
    /// Whether the database has a row for it, or is about to.
    pub(crate) is_saved: bool,
}

/// All of a run that is stored. Its JSON is part of the database's format.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunState {
    /// When the firing that set it off was due. It is shown as the run's start.
    pub(crate) due_at: DateTime<Utc>,
    pub(crate) phase: Phase,
    /// It came through the queue, which wrote its `trigger.fired` row and still holds it.
    pub(crate) is_from_queue: bool,
    position: Position,
    data: RunData,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Its variables are being set and its conditions tested. It may yet turn out to be no run at all.
    Checking {
        /// The index, in its definition, of the trigger that fired. `None` for a job, or a run by hand.
        trigger: Option<usize>,
        skips_conditions: bool,
    },
    /// Behind another run, in the mode `queued`.
    #[default]
    Queued,
    Running,
    /// Its steps are over. Its final row waits for the effects of its calls to be seen.
    Ending(RunEnding),
}

/// Whether a run's steps take effect. Only a real run is stored or recorded in the audit log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RunKind {
    #[default]
    Real,
    /// It makes no calls.
    Shadow,
    /// It makes no calls, and skips its waits.
    Dry,
}

/// What all the branches of a run share.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct RunData {
    variables: Variables,
    /// Calls, and questions that are delegated to Home Assistant, are numbered together from 1.
    #[serde(rename = "last_number")]
    last_request_number: u32,
    /// How many calls its steps have made.
    call_count: usize,
    /// The calls that Home Assistant has accepted, and whose effects have not been seen yet.
    #[serde(rename = "unconfirmed")]
    unconfirmed_calls: Vec<u32>,
    /// When the next step should have begun, if it has not.
    #[serde(rename = "due_since")]
    next_step_due_at: Option<DateTime<Utc>>,
    /// How often CAESAR has stopped in the middle of its current call.
    interruptions: u8,
    /// What its final row will say: its error, its warnings, and any reply of a model.
    report: Option<Box<RunReport>>,
    job: Option<Box<JobProgress>>,
    #[serde(skip)]
    kind: RunKind,
}

/// What only a job's run has.
#[derive(Debug, Default, Serialize, Deserialize)]
struct JobProgress {
    /// It is missed if it has not acted by then.
    expires_at: DateTime<Utc>,
    /// What each of its actions gave, for its prompt.
    results: Vec<Json>,
    /// How much of its `max_runtime_seconds` its finished calls have used.
    time_used: Duration,
}

pub(crate) enum RunInput<'a> {
    TriggerInput(&'a TriggerInput<'a>),
    /// News of the call with this number.
    CallUpdate(u32, &'a CallUpdate),
    /// Home Assistant's answer to the question with this number. `None` if it must be asked again.
    DelegatedResult(u32, Option<&'a Result<Json, String>>),
    /// CAESAR has restarted. The calls with these numbers had got as far as their intent rows.
    Recovered {
        sent_calls: &'a [u32],
    },
}

impl RunInput<'_> {
    pub(crate) const TICK: Self = Self::TriggerInput(&TriggerInput::Tick);
}

pub(crate) enum RunEffect {
    /// `time_limit` is what is left of a job's `max_runtime_seconds`.
    Call {
        number: u32,
        call: Call,
        time_limit: Option<Duration>,
    },
    Delegate {
        number: u32,
        request: DelegatedRequest,
    },
    /// After a restart: the answer to this approval is to be reported as the end of this call.
    AwaitApproval {
        number: u32,
        approval_id: String,
        waits_for_script: bool,
    },
    /// After a restart: the answer to this call's buttons is to be reported as its end.
    AwaitButton {
        number: u32,
        /// The approval that the message with the buttons waits for, if any.
        approval_id: Option<String>,
    },
    WarnOwner(String),
    Trace(TracedStep),
}

/// What one call of [`Run::advance`] or [`Run::check_conditions`] asks for.
#[derive(Default)]
pub(crate) struct RunOutput {
    pub(crate) effects: Vec<RunEffect>,
    pub(crate) wake_conditions: WakeConditions,
    /// Whether the run must be saved again.
    pub(crate) needs_save: bool,
}

impl Run {
    /// `variables` holds `trigger` or, for a job, `event`.
    pub(crate) fn new(
        id: RunId,
        definition: &Arc<Definition>,
        due_at: DateTime<Utc>,
        phase: Phase,
        variables: Variables,
    ) -> Self {
        let data = RunData { variables, next_step_due_at: Some(due_at), ..RunData::default() };
        Self {
            id,
            definition: definition.clone(),
            state: RunState { due_at, phase, data, ..RunState::default() },
            cause: None,
            is_saved: false,
        }
    }

    pub(crate) fn with_job_expiring(mut self, expires_at: DateTime<Utc>) -> Self {
        self.state.data.job = Some(JobProgress { expires_at, ..JobProgress::default() }.into());
        self
    }

    pub(crate) fn kind(&self) -> RunKind {
        self.state.data.kind
    }

    pub(crate) fn set_kind(&mut self, kind: RunKind) {
        self.state.data.kind = kind;
    }

    pub(crate) fn variables(&self) -> &Variables {
        &self.state.data.variables
    }

    /// Sets the automation's variables and tests its conditions. An error counts as a condition that fails.
    pub(crate) fn check_conditions(
        &mut self,
        input: &RunInput<'_>,
        house: &Arc<House>,
        now: DateTime<Utc>,
    ) -> (Poll<Result<ConditionOutcome, String>>, RunOutput) {
        let Phase::Checking { trigger, skips_conditions } = self.state.phase else {
            return (Poll::Pending, RunOutput::default());
        };
        let (definition, RunState { position, data, .. }) = (&*self.definition, &mut self.state);
        let mut stepper = Stepper::new(definition, data, input, house, now);
        let condition_result = stepper.evaluate(&mut position.delegations, |evaluator, variables| {
            let mut variables =
                evaluator.assign_defaults(&definition.trigger_variables, variables.clone())?;
            if let Some(trigger) = trigger.and_then(|index| definition.triggers.get(index)) {
                variables = evaluator.assign(&trigger.variables, variables)?;
            }
            let variables = evaluator.assign_defaults(&definition.variables, variables)?;
            if !definition.variables.is_empty() {
                variables.check_size()?;
            }
            Ok((
                evaluator.test_all_or_false(
                    if skips_conditions { &[] } else { &definition.conditions },
                    &variables,
                )?,
                variables,
            ))
        });
        let output = stepper.output;
        (
            condition_result.map_ok(|(outcome, variables)| {
                data.variables = variables;
                outcome
            }),
            output,
        )
    }

    /// Leaves the checking phase. What no step reads is let go, as a run may wait for days.
    pub(crate) fn admit(&mut self, phase: Phase) {
        self.state.phase = phase;
        if !self.definition.variables_read.trigger && self.definition.job.is_none() {
            self.state.data.variables.replace("trigger", None);
        }
        // Time spent queued does not count towards `max_late`.
        if phase == Phase::Queued {
            self.state.data.next_step_due_at = None;
        }
    }

    /// Takes the run as far as it can go.
    pub(crate) fn advance(
        &mut self,
        input: &RunInput<'_>,
        house: &Arc<House>,
        now: DateTime<Utc>,
    ) -> RunOutput {
        let (definition, RunState { position, data, phase, .. }) = (&*self.definition, &mut self.state);
        let mut stepper = Stepper::new(definition, data, input, house, now);
        stepper.update_unconfirmed_calls();
        if *phase != Phase::Running {
            return stepper.output;
        }
        let outcome = match stepper.outcome_if_job_interrupted() {
            Some(outcome) => Poll::Ready(outcome),
            None => stepper.poll_sequence(&definition.steps, position),
        };
        let mut output = stepper.output;
        if let Poll::Ready(outcome) = outcome {
            let (ending, error) = match outcome {
                StepOutcome::Done | StepOutcome::ConditionFailed => (RunEnding::Completed, None),
                StepOutcome::CallFailed(error) => (RunEnding::Failed, Some(error)),
                StepOutcome::EndRun(ending, error) => (ending, error),
            };
            self.end(ending, error);
            (output.wake_conditions, output.needs_save) = (WakeConditions::default(), true);
        }
        output
    }

    pub(crate) fn end(&mut self, mut ending: RunEnding, error: Option<String>) {
        let report = self.state.data.report_mut();
        if let Some(error) = error {
            report.add_error(error);
        }
        if ending == RunEnding::Completed && report.error.is_some() {
            ending = RunEnding::Failed;
        }
        self.state.phase = Phase::Ending(ending);
    }

    pub(crate) fn has_unconfirmed_calls(&self) -> bool {
        !self.state.data.unconfirmed_calls.is_empty()
    }

    /// The approvals that its steps are waiting for.
    pub(crate) fn approval_ids(&self) -> Vec<String> {
        self.state
            .position
            .self_and_descendants()
            .into_iter()
            .filter_map(|position| match &position.progress {
                StepProgress::Calling { approval_id, .. } => approval_id.clone(),
                _ => None,
            })
            .collect()
    }

    /// The numbers of the calls for which it matters, after a crash, whether they were sent.
    pub(crate) fn calls_to_track(&self) -> std::ops::RangeInclusive<u32> {
        let (last, positions) =
            (self.state.data.last_request_number, self.state.position.self_and_descendants());
        let calls_in_flight = positions.iter().filter_map(|position| match position.progress {
            StepProgress::Calling { number, .. } => Some(number),
            _ => None,
        });
        // A job is cut short if it has acted at all.
        let first = if self.definition.job.is_some() { 0 } else { calls_in_flight.min().unwrap_or(last + 1) };
        first..=last
    }

    pub(crate) fn into_report(self) -> RunReport {
        let RunData { report, call_count, .. } = self.state.data;
        let report = report.map(|report| *report).unwrap_or_default();
        RunReport { step_call_count: Some(call_count), reply: report.reply.or(Some(None)), ..report }
    }
}

impl RunData {
    fn report_mut(&mut self) -> &mut RunReport {
        self.report.get_or_insert_default()
    }

    fn add_warning(&mut self, warning: String) {
        let warnings = &mut self.report_mut().warnings;
        if warnings.len() < MAX_WARNINGS {
            warnings.push(warning);
        }
    }

    fn next_request_number(&mut self) -> u32 {
        self.last_request_number += 1;
        self.last_request_number
    }
}
