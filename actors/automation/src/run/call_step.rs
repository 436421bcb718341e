//! A step that makes a call: from asking for it to what came of it.

use std::task::Poll;
use std::time::Duration;

use caesar_config::triggers::Job;
use caesar_types::event::{RunEnding, RunReport};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;

use super::position::{StepOutcome, StepProgress};
use super::stepper::{Stepper, step_failure, step_label};
use super::{RunEffect, RunInput};
use crate::definition::{CallStep, Callee, Step};
use crate::trigger::Topic;
use crate::value::{self, Variables};
use crate::{Call, CallOutcome, CallUpdate, FinishedCall};

const RETRY_DELAY: TimeDelta = TimeDelta::seconds(1);
/// A call that CAESAR stopped in the middle of this often is given up, because it may be the cause.
const MAX_INTERRUPTIONS: u8 = 5;

/// One step of a job. `results` are what its actions have given so far.
pub(super) fn job_call(
    job: &Job,
    step: &CallStep,
    variables: &Variables,
    results: Vec<Json>,
) -> Option<Call> {
    let event = value::to_json(variables.get("event")?);
    Some(match step.callee {
        Callee::JobAction(index) => Call::JobAction { action: job.actions.get(index)?.clone(), event },
        Callee::JobGoal => Call::JobGoal(job.goal.clone()?.into()),
        Callee::JobTimerAlert => Call::JobTimerAlert(job.timer_alert.clone()?),
        _ => Call::JobPrompt { prompt: job.prompt.clone()?, event, results },
    })
}

impl Stepper<'_> {
    pub(super) fn begin_call(&mut self, call: Call, due_since: DateTime<Utc>) -> StepProgress {
        let (number, asks_person) = (self.data.next_request_number(), matches!(call, Call::AskPerson(_)));
        let waits_for_script = call.waits_for_script();
        let time_limit = self
            .job_time_limit()
            .zip(self.data.job.as_ref())
            .map(|(limit, job)| limit.saturating_sub(job.time_used));
        self.output.effects.push(RunEffect::Call { number, call, time_limit });
        StepProgress::Calling { number, since: due_since, approval_id: None, asks_person, waits_for_script }
    }

    fn job_time_limit(&self) -> Option<Duration> {
        Some(
            Duration::try_from_secs_f64(self.definition.job.as_ref()?.max_runtime_seconds)
                .unwrap_or_default(),
        )
    }

    pub(super) fn poll_call(
        &mut self,
        step: &Step,
        call: &CallStep,
        progress: &mut StepProgress,
    ) -> Poll<StepOutcome> {
        let (number, since, approval_id, asks_person, waits_for_script) = match progress {
            StepProgress::Calling { number, since, approval_id, asks_person, waits_for_script } => {
                (*number, *since, approval_id, *asks_person, *waits_for_script)
            }
            StepProgress::ScriptRunning(script)
                if self.house.is_link_down()
                    || self.house.states.get(script).is_some_and(|script| script.state == "on") =>
            {
                self.output
                    .wake_conditions
                    .topics
                    .extend([Topic::Entity(script.clone()), Topic::LinkRestored]);
                return Poll::Pending;
            }
            _ => return Poll::Ready(StepOutcome::Done),
        };
        let outcome = match (self.input, &*approval_id) {
            (RunInput::CallUpdate(updated_number, update), _) if *updated_number == number => {
                self.output.needs_save = true;
                match update {
                    CallUpdate::AwaitsApproval(id) => {
                        *approval_id = Some(id.clone());
                        return Poll::Pending;
                    }
                    CallUpdate::Accepted(response) => {
                        self.data.unconfirmed_calls.push(number);
                        CallOutcome::Done(response.clone())
                    }
                    CallUpdate::Ended(finished_call) => self.record_finished_call(finished_call),
                }
            }
            (RunInput::Recovered { sent_calls }, approval_id)
                if asks_person && (approval_id.is_some() || sent_calls.contains(&number)) =>
            {
                self.output.effects.push(RunEffect::AwaitButton { number, approval_id: approval_id.clone() });
                return Poll::Pending;
            }
            (RunInput::Recovered { .. }, Some(approval_id)) => {
                self.output.effects.push(RunEffect::AwaitApproval {
                    number,
                    approval_id: approval_id.clone(),
                    waits_for_script,
                });
                return Poll::Pending;
            }
            (RunInput::Recovered { sent_calls }, None) if sent_calls.contains(&number) => {
                CallOutcome::Unknown("CAESAR stopped before its result was recorded".into())
            }
            (RunInput::Recovered { .. }, None) => {
                self.data.interruptions += 1;
                if self.data.interruptions >= MAX_INTERRUPTIONS {
                    return Poll::Ready(StepOutcome::failed(format!(
                        "it was cut short {MAX_INTERRUPTIONS} times"
                    )));
                }
                return self.retry_at(self.now, since, progress);
            }
            _ => return Poll::Pending,
        };
        if let CallOutcome::NotSent = outcome {
            return self.retry_at(self.now + RETRY_DELAY, since, progress);
        }
        self.data.interruptions = 0;
        self.data.call_count += usize::from(!matches!(call.callee, Callee::JobGoal | Callee::JobPrompt));
        let response = match outcome {
            CallOutcome::Failed(error) => {
                return Poll::Ready(StepOutcome::CallFailed(format!("{}: {error}", step_label(step))));
            }
            CallOutcome::Misconfigured(error) if self.data.job.is_some() => {
                return Poll::Ready(StepOutcome::failed(error));
            }
            CallOutcome::Misconfigured(error) => return Poll::Ready(step_failure(step, error)),
            CallOutcome::TimedOut => {
                let why = format!(
                    "it took longer than its max_runtime_seconds, {:?}",
                    self.job_time_limit().unwrap_or_default()
                );
                return Poll::Ready(StepOutcome::EndRun(RunEnding::TimedOut, Some(why)));
            }
            CallOutcome::ScriptRunning(script) if call.response_variable.is_some() => {
                let why =
                    format!("{script} took longer than CAESAR_HA__TIMEOUT_SECONDS, so its response is lost");
                return Poll::Ready(StepOutcome::CallFailed(why));
            }
            CallOutcome::ScriptRunning(script) => {
                *progress = StepProgress::ScriptRunning(script);
                return self.poll_call(step, call, progress);
            }
            outcome => self.response_or_warn(&step_label(step), outcome),
        };
        Poll::Ready(self.store_response(step, call, response))
    }

    fn retry_at(
        &mut self,
        time: DateTime<Utc>,
        due_since: DateTime<Utc>,
        progress: &mut StepProgress,
    ) -> Poll<StepOutcome> {
        if self.data.job.as_ref().is_some_and(|job| job.expires_at < self.now) {
            return Poll::Ready(StepOutcome::EndRun(
                RunEnding::Missed,
                Some("it waited so long that it was too late to run".into()),
            ));
        }
        (*progress, self.data.next_step_due_at, self.output.needs_save) =
            (StepProgress::RetryAt(time), Some(due_since), true);
        self.output.wake_conditions.wake_by(time);
        Poll::Pending
    }

    /// The response of a call that does not stop the run. Whatever is amiss with it becomes a warning.
    fn response_or_warn(&mut self, name: &str, outcome: CallOutcome) -> Json {
        match outcome {
            CallOutcome::Done(response) => return response,
            CallOutcome::NotConfirmed { response, why } => {
                self.warn_owner(format!("{name} was not confirmed: {why}"));
                return response;
            }
            CallOutcome::NoTarget(why) => self.data.add_warning(format!("{name} was not confirmed: {why}")),
            CallOutcome::Unknown(why) | CallOutcome::Failed(why) => {
                self.warn_owner(format!("the outcome of {name} is unknown, and it is not sent again: {why}"))
            }
            _ => {}
        }
        Json::Null
    }

    fn store_response(&mut self, step: &Step, call: &CallStep, response: Json) -> StepOutcome {
        match (&mut self.data.job, &call.response_variable) {
            (Some(job), _) if matches!(call.callee, Callee::JobAction(_)) => job.results.push(response),
            (_, Some(name)) => {
                return self.set_variables(
                    step,
                    self.data.variables.clone().with(name, value::from_json(&response)),
                );
            }
            _ => {}
        }
        StepOutcome::Done
    }

    fn record_finished_call(
        &mut self,
        FinishedCall { outcome, report, elapsed: took }: &FinishedCall,
    ) -> CallOutcome {
        if let Some(job) = &mut self.data.job {
            job.time_used += *took;
        }
        if *report != RunReport::default() {
            self.data.report_mut().merge(report.clone());
        }
        outcome.clone()
    }

    /// Takes the news of a call that the run has already gone on from.
    pub(super) fn update_unconfirmed_calls(&mut self) {
        match self.input {
            RunInput::CallUpdate(number, CallUpdate::Ended(finished_call))
                if self.data.unconfirmed_calls.contains(number) =>
            {
                self.data.unconfirmed_calls.retain(|other| other != number);
                self.response_or_warn("a call", finished_call.outcome.clone());
            }
            RunInput::Recovered { .. } if !self.data.unconfirmed_calls.is_empty() => {
                self.data.unconfirmed_calls.clear();
                self.warn_owner("a call was not confirmed: CAESAR stopped before its effect was seen".into());
            }
            _ => return,
        }
        self.output.needs_save = true;
    }

    /// A job is not carried on after a crash once it has acted.
    pub(super) fn outcome_if_job_interrupted(&self) -> Option<StepOutcome> {
        match self.input {
            RunInput::Recovered { sent_calls: [_, ..] } if self.data.job.is_some() => {
                let why = "it was cut short after it had begun to act, so it is not run again";
                Some(StepOutcome::EndRun(RunEnding::Interrupted, Some(why.into())))
            }
            _ => None,
        }
    }
}
