//! A step that makes a call: from asking for it to what came of it.

use std::task::Poll;
use std::time::Duration;

use caesar_config::triggers::Job;
use caesar_types::event::{RunEnding, RunReport};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value as Json;

use super::position::{Progress, StepOutcome};
use super::stepper::{Stepper, failure, step_label};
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
        Callee::JobRing => Call::JobRing(job.timer_alert.clone()?),
        _ => Call::JobPrompt { prompt: job.prompt.clone()?, event, results },
    })
}

impl Stepper<'_> {
    pub(super) fn begin_call(&mut self, call: Call, due_since: DateTime<Utc>) -> Progress {
        let (number, asks_person) = (self.data.next_number(), matches!(call, Call::AskPerson(_)));
        let time_limit = self
            .job_time_limit()
            .zip(self.data.job.as_ref())
            .map(|(limit, job)| limit.saturating_sub(job.time_used));
        self.advance.effects.push(RunEffect::Call { number, call, time_limit });
        Progress::Calling { number, since: due_since, approval_id: None, asks_person }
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
        progress: &mut Progress,
    ) -> Poll<StepOutcome> {
        let (number, since, approval_id, asks_person) = match progress {
            Progress::Calling { number, since, approval_id, asks_person } => {
                (*number, *since, approval_id, *asks_person)
            }
            Progress::ScriptRunning(script)
                if self.house.is_link_down()
                    || self.house.states.get(script).is_some_and(|script| script.state == "on") =>
            {
                self.advance
                    .wake_conditions
                    .topics
                    .extend([Topic::Entity(script.clone()), Topic::LinkRestored]);
                return Poll::Pending;
            }
            _ => return Poll::Ready(StepOutcome::Done),
        };
        let outcome = match (self.input, &*approval_id) {
            (RunInput::CallUpdate(answered, answer), _) if *answered == number => {
                self.advance.has_changed = true;
                match answer {
                    CallUpdate::AwaitsApproval(id) => {
                        *approval_id = Some(id.clone());
                        return Poll::Pending;
                    }
                    CallUpdate::Accepted(response) => {
                        self.data.unconfirmed_calls.push(number);
                        CallOutcome::Done(response.clone())
                    }
                    CallUpdate::Ended(end) => self.take_report(end),
                }
            }
            (RunInput::Recovered { sent }, approval_id)
                if asks_person && (approval_id.is_some() || sent.contains(&number)) =>
            {
                self.advance
                    .effects
                    .push(RunEffect::AwaitButton { number, approval_id: approval_id.clone() });
                return Poll::Pending;
            }
            (RunInput::Recovered { .. }, Some(approval_id)) => {
                self.advance
                    .effects
                    .push(RunEffect::AwaitApproval { number, approval_id: approval_id.clone() });
                return Poll::Pending;
            }
            (RunInput::Recovered { sent }, None) if sent.contains(&number) => {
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
            CallOutcome::Misconfigured(error) => return Poll::Ready(failure(step, error)),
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
                *progress = Progress::ScriptRunning(script);
                return self.poll_call(step, call, progress);
            }
            outcome => self.response_of(&step_label(step), outcome),
        };
        Poll::Ready(self.keep_response(step, call, response))
    }

    fn retry_at(
        &mut self,
        time: DateTime<Utc>,
        due_since: DateTime<Utc>,
        progress: &mut Progress,
    ) -> Poll<StepOutcome> {
        if self.data.job.as_ref().is_some_and(|job| job.expires_at < self.now) {
            return Poll::Ready(StepOutcome::EndRun(
                RunEnding::Missed,
                Some("it waited so long that it was too late to run".into()),
            ));
        }
        (*progress, self.data.due_since, self.advance.has_changed) =
            (Progress::RetryAt(time), Some(due_since), true);
        self.advance.wake_conditions.wake_by(time);
        Poll::Pending
    }

    /// The response of a call that does not stop the run. Whatever is amiss with it becomes a warning.
    fn response_of(&mut self, name: &str, outcome: CallOutcome) -> Json {
        match outcome {
            CallOutcome::Done(response) => return response,
            CallOutcome::NotConfirmed { response, why } => {
                self.tell_owner(format!("{name} was not confirmed: {why}"));
                return response;
            }
            CallOutcome::NoTarget(why) => self.data.add_warning(format!("{name} was not confirmed: {why}")),
            CallOutcome::Unknown(why) | CallOutcome::Failed(why) => {
                self.tell_owner(format!("the outcome of {name} is unknown, and it is not sent again: {why}"))
            }
            _ => {}
        }
        Json::Null
    }

    fn keep_response(&mut self, step: &Step, call: &CallStep, response: Json) -> StepOutcome {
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

    fn take_report(&mut self, FinishedCall { outcome, report, took }: &FinishedCall) -> CallOutcome {
        if let Some(job) = &mut self.data.job {
            job.time_used += *took;
        }
        if *report != RunReport::default() {
            self.data.report().merge(report.clone());
        }
        outcome.clone()
    }

    /// Takes the news of a call that the run has already gone on from.
    pub(super) fn settle_unconfirmed(&mut self) {
        match self.input {
            RunInput::CallUpdate(number, CallUpdate::Ended(end))
                if self.data.unconfirmed_calls.contains(number) =>
            {
                self.data.unconfirmed_calls.retain(|other| other != number);
                self.response_of("a call", end.outcome.clone());
            }
            RunInput::Recovered { .. } if !self.data.unconfirmed_calls.is_empty() => {
                self.data.unconfirmed_calls.clear();
                self.tell_owner("a call was not confirmed: CAESAR stopped before its effect was seen".into());
            }
            _ => return,
        }
        self.advance.has_changed = true;
    }

    /// A job is not carried on after a crash once it has acted.
    pub(super) fn exit_if_job_interrupted(&self) -> Option<StepOutcome> {
        match self.input {
            RunInput::Recovered { sent: [_, ..] } if self.data.job.is_some() => {
                let why = "it was cut short after it had begun to act, so it is not run again";
                Some(StepOutcome::EndRun(RunEnding::Interrupted, Some(why.into())))
            }
            _ => None,
        }
    }
}
