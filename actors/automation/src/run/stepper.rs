//! Goes through a run's steps. Like polling a future, each pass starts at the top, goes down to every step
//! that is under way, and carries on from those that can.

use std::sync::Arc;
use std::task::{Poll, ready};

use caesar_types::event::RunEnding;
use chrono::{DateTime, TimeDelta, Utc};

use super::position::{Branch, PendingDelegations, Position, RepeatState, StepOutcome, StepProgress};
use super::wait_steps::{WaitEnd, wait_variable};
use super::{RunData, RunEffect, RunInput, RunOutput};
use crate::condition::ConditionOutcome;
use crate::definition::{Action, Choice, Repetition, Step, Trigger, WaitStep};
use crate::evaluate::{EvalError, Evaluator};
use crate::trigger::Topic;
use crate::value::stored::StoredValue;
use crate::value::{self, Value, Variables, to_float};
use crate::{Call, Definition, House};

/// After this many steps with no wait, a run lets other work go first.
const STEP_BUDGET: u32 = 100;
const MAX_REPEATS: usize = 10_000;

/// The owner is told of a step that begins later than this.
const LATE_WARNING_THRESHOLD: TimeDelta = TimeDelta::hours(1);

pub(super) struct Stepper<'a> {
    pub(super) definition: &'a Definition,
    pub(super) data: &'a mut RunData,
    pub(super) input: &'a RunInput<'a>,
    pub(super) house: &'a Arc<House>,
    pub(super) now: DateTime<Utc>,
    pub(super) output: RunOutput,
    steps_left: u32,
}

/// What a step turns out to be, once its templates are filled and its conditions tested.
pub(super) enum EvaluatedStep<'a> {
    Finished(StepOutcome),
    /// With the reason.
    Skipped(&'static str),
    /// A condition step.
    ConditionEvaluated(ConditionOutcome),
    /// The choice that is taken, if any is, and the facts that decided it.
    Chose(Option<usize>, String),
    Call(Call),
    SetVariables(Variables),
    /// With its timeout.
    Wait(&'a WaitStep, Option<TimeDelta>),
    InProgress(StepProgress),
}

impl<'a> Stepper<'a> {
    pub(super) fn new(
        definition: &'a Definition,
        data: &'a mut RunData,
        input: &'a RunInput<'a>,
        house: &'a Arc<House>,
        now: DateTime<Utc>,
    ) -> Self {
        Self { definition, data, input, house, now, output: RunOutput::default(), steps_left: STEP_BUDGET }
    }

    pub(super) fn poll_sequence(&mut self, steps: &[Step], position: &mut Position) -> Poll<StepOutcome> {
        while let Some(step) = steps.get(position.step) {
            match ready!(self.poll_step(step, position)) {
                StepOutcome::Done => {}
                StepOutcome::ConditionFailed => break,
                StepOutcome::CallFailed(error) if step.continue_on_error => self.data.add_warning(error),
                outcome => return Poll::Ready(outcome),
            }
            *position = Position { step: position.step + 1, ..Position::default() };
            self.output.needs_save = true;
        }
        Poll::Ready(StepOutcome::Done)
    }

    fn poll_step(&mut self, step: &Step, position: &mut Position) -> Poll<StepOutcome> {
        let Position { progress, delegations, .. } = position;
        match (&step.action, &mut *progress) {
            (_, StepProgress::NotStarted) => self.start_step(step, position),
            (_, &mut StepProgress::RetryAt(time)) => {
                ready!(self.sleep_until(time));
                *progress = StepProgress::NotStarted;
                self.start_step(step, position)
            }
            (Action::Call(call), StepProgress::Calling { .. } | StepProgress::ScriptRunning(_)) => {
                self.poll_call(step, call, progress)
            }
            (_, &mut StepProgress::DelayUntil(time)) => self.sleep_until(time).map(|()| {
                self.data.next_step_due_at = Some(time);
                StepOutcome::Done
            }),
            (Action::Wait(wait_step), StepProgress::Waiting(wait)) => {
                let outcome = ready!(self.poll_wait(step, wait_step, wait, delegations));
                let is_completed = self
                    .data
                    .variables
                    .get("wait")
                    .is_some_and(|wait| value::field(wait, "completed").is_true());
                self.trace(
                    step,
                    if is_completed { "what it waited for came" } else { "its wait ran out" },
                    None,
                );
                Poll::Ready(outcome)
            }
            (Action::Choose(choices), StepProgress::InBranch { choice, position })
                if *choice < choices.len() =>
            {
                self.poll_sequence(&choices[*choice].steps, position)
            }
            (Action::Repeat(repetition, body), StepProgress::Repeating(repeat)) => {
                self.poll_repeat(step, repetition, body, repeat, delegations)
            }
            (Action::Parallel(sequences), StepProgress::Parallel(branches)) => {
                self.poll_parallel(sequences, branches)
            }
            _ => Poll::Ready(step_failure(step, "its stored position does not fit this step")),
        }
    }

    fn start_step(&mut self, step: &Step, position: &mut Position) -> Poll<StepOutcome> {
        ready!(self.spend_step_budget());
        if let Some(outcome) = self.give_up_if_late(step) {
            return Poll::Ready(outcome);
        }
        let definition = self.definition;
        let job_results = self.data.job.as_ref().map(|job| job.results.clone());
        let evaluated = ready!(self.evaluate(&mut position.delegations, |evaluator, variables| {
            match (&definition.job, job_results, &step.action) {
                (Some(job), Some(results), Action::Call(call)) => {
                    Ok(super::call_step::job_call(job, call, variables, results)
                        .map_or(EvaluatedStep::Finished(StepOutcome::Done), EvaluatedStep::Call))
                }
                _ => evaluate_step(step, evaluator, variables),
            }
        }));
        let due_since = self.data.next_step_due_at.take().unwrap_or(self.now);
        if self.now - due_since > LATE_WARNING_THRESHOLD && definition.job.is_none() {
            self.warn_owner(format!(
                "{} ran {} minutes late",
                step_label(step),
                (self.now - due_since).num_minutes()
            ));
        }
        self.output.needs_save = true;
        match &evaluated {
            Ok(evaluated) => self.trace_start(step, evaluated),
            Err(error) => self.trace(step, error, None),
        }
        match evaluated.map(|evaluated| self.simulate_if_not_real(step, evaluated)) {
            // As in Home Assistant, `continue_on_error` excuses a template in a call, and no other.
            Err(error) if matches!(step.action, Action::Call(_)) => {
                Poll::Ready(StepOutcome::CallFailed(format!("{}: {error}", step_label(step))))
            }
            Err(error) => Poll::Ready(step_failure(step, error)),
            Ok(EvaluatedStep::Finished(outcome)) => Poll::Ready(outcome),
            Ok(EvaluatedStep::ConditionEvaluated(ConditionOutcome { holds: false, .. })) => {
                Poll::Ready(StepOutcome::ConditionFailed)
            }
            Ok(
                EvaluatedStep::Skipped(_)
                | EvaluatedStep::ConditionEvaluated(_)
                | EvaluatedStep::Chose(None, _),
            ) => Poll::Ready(StepOutcome::Done),
            Ok(EvaluatedStep::Chose(Some(choice), _)) => {
                position.progress = StepProgress::InBranch { choice, position: Box::default() };
                self.poll_step(step, position)
            }
            Ok(EvaluatedStep::SetVariables(variables)) => Poll::Ready(self.set_variables(step, variables)),
            Ok(EvaluatedStep::Call(call)) => {
                position.progress = self.begin_call(call, due_since);
                Poll::Pending
            }
            Ok(EvaluatedStep::Wait(wait, timeout)) => self.begin_wait(wait, timeout, &mut position.progress),
            Ok(EvaluatedStep::InProgress(progress)) => {
                position.progress = progress;
                self.poll_step(step, position)
            }
        }
    }

    /// Does work that may need Home Assistant. It is pending until Home Assistant is there and has answered.
    pub(super) fn evaluate<T>(
        &mut self,
        delegations: &mut PendingDelegations,
        work: impl FnOnce(&mut Evaluator<'_>, &Variables) -> Result<T, EvalError>,
    ) -> Poll<Result<T, String>> {
        match (delegations.unanswered.take(), self.input) {
            (None, _) => {}
            (Some(unanswered), RunInput::DelegatedResult(number, answer)) if unanswered.0 == *number => {
                delegations.answers.extend(answer.map(|answer| (unanswered.1, answer.clone())))
            }
            (unanswered, _) => {
                delegations.unanswered = unanswered;
                return Poll::Pending;
            }
        }
        let mut evaluator = Evaluator::new(self.house, self.now, &delegations.answers);
        let result = match work(&mut evaluator, &self.data.variables) {
            Ok(output) => {
                evaluator.warning.into_iter().for_each(|warning| self.data.add_warning(warning));
                Ok(output)
            }
            Err(EvalError::Failed(error)) => Err(error),
            Err(EvalError::Delegate(request)) => {
                let number = self.data.next_request_number();
                delegations.unanswered = Some((number, request.expression.clone()).into());
                self.output.effects.push(RunEffect::Delegate { number, request });
                return Poll::Pending;
            }
            Err(EvalError::LinkDown) => {
                let due_since = *self.data.next_step_due_at.get_or_insert(self.now);
                self.output.wake_conditions.topics.push(Topic::LinkRestored);
                if let Some(time) = self
                    .definition
                    .options
                    .max_late
                    .map(|limit| due_since + limit)
                    .filter(|&time| time > self.now)
                {
                    self.output.wake_conditions.wake_by(time);
                }
                return Poll::Pending;
            }
        };
        *delegations = PendingDelegations::default();
        Poll::Ready(result)
    }

    fn give_up_if_late(&self, step: &Step) -> Option<StepOutcome> {
        let lateness = self.now - self.data.next_step_due_at?;
        if lateness <= self.definition.options.max_late? {
            return None;
        }
        let why =
            format!("{} was {} s late, which is over its max_late", step_label(step), lateness.num_seconds());
        Some(StepOutcome::EndRun(RunEnding::Missed, Some(why)))
    }

    fn spend_step_budget(&mut self) -> Poll<()> {
        if self.steps_left == 0 {
            self.output.wake_conditions.wake_by(self.now);
            return Poll::Pending;
        }
        self.steps_left -= 1;
        Poll::Ready(())
    }

    pub(super) fn sleep_until(&mut self, time: DateTime<Utc>) -> Poll<()> {
        if time <= self.now {
            return Poll::Ready(());
        }
        self.output.wake_conditions.wake_by(time);
        Poll::Pending
    }

    pub(super) fn warn_owner(&mut self, warning: String) {
        self.data.add_warning(warning.clone());
        self.output.effects.push(RunEffect::WarnOwner(warning));
    }

    pub(super) fn set_variables(&mut self, step: &Step, variables: Variables) -> StepOutcome {
        if let Err(error) = variables.check_size() {
            return step_failure(step, error);
        }
        self.data.variables = variables;
        StepOutcome::Done
    }

    /// Does `work` with a variable set for it alone.
    fn with_temporary_variable<T>(
        &mut self,
        name: &str,
        value: Value,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.data.variables.replace(name, Some(value));
        let output = work(self);
        self.data.variables.replace(name, outer);
        output
    }

    fn poll_repeat(
        &mut self,
        step: &Step,
        repetition: &Repetition,
        body: &[Step],
        repeat: &mut RepeatState,
        delegations: &mut PendingDelegations,
    ) -> Poll<StepOutcome> {
        loop {
            let current_repeat_variable = repeat.repeat_variable(repeat.passes);
            if let Some(position) = &mut repeat.position {
                match ready!(self.with_temporary_variable(
                    "repeat",
                    current_repeat_variable.clone(),
                    |stepper| stepper.poll_sequence(body, position)
                )) {
                    StepOutcome::Done => repeat.position = None,
                    outcome => return Poll::Ready(outcome),
                }
            }
            ready!(self.spend_step_budget());
            let mut test = |variable, conditions| {
                self.with_temporary_variable("repeat", variable, |stepper| {
                    stepper.evaluate(delegations, |evaluator, variables| {
                        evaluator.test_all(conditions, variables)
                    })
                })
            };
            // A condition that cannot be tested ends either kind of loop.
            let should_continue = match repetition {
                Repetition::Count(_) | Repetition::ForEach(_) => Some(repeat.passes) < repeat.count,
                Repetition::While(conditions) => {
                    ready!(test(repeat.repeat_variable(repeat.passes + 1), conditions))
                        .is_ok_and(|condition_outcome| condition_outcome.holds)
                }
                Repetition::Until(conditions) => {
                    repeat.passes == 0
                        || ready!(test(current_repeat_variable, conditions))
                            .is_ok_and(|condition_outcome| !condition_outcome.holds)
                }
            };
            if !should_continue {
                return Poll::Ready(StepOutcome::Done);
            }
            if repeat.passes == MAX_REPEATS {
                return Poll::Ready(step_failure(
                    step,
                    format!("it was stopped after {MAX_REPEATS} repeats"),
                ));
            }
            (repeat.passes, repeat.position) = (repeat.passes + 1, Some(Position::default()));
            self.output.needs_save = true;
        }
    }

    /// As in Home Assistant, an error or a `stop` in one branch takes effect when all have ended.
    fn poll_parallel(&mut self, sequences: &[Vec<Step>], branches: &mut [Branch]) -> Poll<StepOutcome> {
        let mut last_due_since = None;
        for (steps, branch) in
            sequences.iter().zip(&mut *branches).filter(|(_, branch)| branch.outcome.is_none())
        {
            let outer_wait =
                self.data.variables.replace("wait", branch.wait_variable.take().map(|wait| wait.0));
            let outer_due_since = self.data.next_step_due_at;
            if let Poll::Ready(outcome) = self.poll_sequence(steps, &mut branch.position) {
                // A branch that ends in a delay must not make the other branches' steps look late.
                last_due_since = std::mem::replace(&mut self.data.next_step_due_at, outer_due_since);
                branch.outcome = Some(outcome);
                self.output.needs_save = true;
            }
            branch.wait_variable = self.data.variables.replace("wait", outer_wait).map(StoredValue);
        }
        match branches.iter().map(|branch| branch.outcome.as_ref()).collect::<Option<Vec<_>>>() {
            Some(outcomes) => {
                self.data.next_step_due_at = last_due_since;
                let first_failure = outcomes.into_iter().find(|outcome| **outcome != StepOutcome::Done);
                Poll::Ready(first_failure.cloned().unwrap_or(StepOutcome::Done))
            }
            None => Poll::Pending,
        }
    }
}

fn any_enabled(
    triggers: &[Trigger],
    evaluator: &mut Evaluator<'_>,
    variables: &Variables,
) -> Result<bool, EvalError> {
    triggers
        .iter()
        .try_fold(false, |any, trigger| Ok(any || evaluator.is_enabled(trigger.enabled.as_ref(), variables)?))
}

/// Works out what a step is to do. It changes nothing, so it can be done again after a question.
fn evaluate_step<'a>(
    step: &'a Step,
    evaluator: &mut Evaluator<'_>,
    variables: &Variables,
) -> Result<EvaluatedStep<'a>, EvalError> {
    if !evaluator.is_enabled(step.enabled.as_ref(), variables)? {
        return Ok(EvaluatedStep::Skipped("it is disabled"));
    }
    Ok(match &step.action {
        Action::Call(call) => {
            match evaluator.evaluate_call(&call.callee, &call.data, &step.path, variables)? {
                Some(filled) => EvaluatedStep::Call(filled),
                None => EvaluatedStep::Skipped("its target is empty"),
            }
        }
        Action::Delay(duration) => EvaluatedStep::InProgress(StepProgress::DelayUntil(
            evaluator.now + evaluator.duration(duration, variables)?,
        )),
        Action::Wait(wait) => {
            evaluator.require_link()?;
            let timeout =
                wait.timeout.as_ref().map(|timeout| evaluator.duration(timeout, variables)).transpose()?;
            match &wait.template {
                Some(template)
                    if evaluator.render_text(template, variables)?.eq_ignore_ascii_case("true") =>
                {
                    EvaluatedStep::SetVariables(
                        variables
                            .clone()
                            .with("wait", wait_variable(wait, WaitEnd::Completed, timeout, None)),
                    )
                }
                None if !any_enabled(&wait.triggers, evaluator, variables)? => EvaluatedStep::SetVariables(
                    variables.clone().with("wait", wait_variable(wait, WaitEnd::NotCompleted, timeout, None)),
                ),
                _ => EvaluatedStep::Wait(wait, timeout),
            }
        }
        Action::Condition(condition) => EvaluatedStep::ConditionEvaluated(
            evaluator.test_all_or_false(std::slice::from_ref(condition), variables)?,
        ),
        Action::Choose(choices) => choose(choices, evaluator, variables)?,
        Action::Repeat(repetition, _) => EvaluatedStep::InProgress(StepProgress::Repeating(
            RepeatState::new(repetition, evaluator, variables)?.into(),
        )),
        Action::Parallel(sequences) => {
            let branch = |_| Branch {
                wait_variable: variables.get("wait").cloned().map(StoredValue),
                ..Branch::default()
            };
            EvaluatedStep::InProgress(StepProgress::Parallel(sequences.iter().map(branch).collect()))
        }
        Action::Variables(assignments) => {
            EvaluatedStep::SetVariables(evaluator.assign(assignments, variables.clone())?)
        }
        Action::Stop { reason, is_error: true } => {
            EvaluatedStep::Finished(step_failure(step, format!("stopped: {reason}")))
        }
        Action::Stop { .. } => EvaluatedStep::Finished(StepOutcome::EndRun(RunEnding::Completed, None)),
    })
}

fn choose(
    choices: &[Choice],
    evaluator: &mut Evaluator<'_>,
    variables: &Variables,
) -> Result<EvaluatedStep<'static>, EvalError> {
    let mut explanation = Vec::new();
    for (index, choice) in choices.iter().enumerate() {
        let condition_outcome = evaluator.test_all_or_false(&choice.conditions, variables)?;
        if !condition_outcome.explanation.is_empty() {
            explanation.push(condition_outcome.explanation);
        }
        if condition_outcome.holds {
            return Ok(EvaluatedStep::Chose(Some(index), explanation.join("; ")));
        }
    }
    Ok(EvaluatedStep::Chose(None, explanation.join("; ")))
}

impl RepeatState {
    fn new(
        repetition: &Repetition,
        evaluator: &mut Evaluator<'_>,
        variables: &Variables,
    ) -> Result<Self, EvalError> {
        let mut repeat = Self::default();
        match repetition {
            Repetition::Count(count) => {
                repeat.count = Some(
                    to_float(&evaluator.value(count, variables)?)
                        .ok_or_else(|| String::from("its count is no number"))? as usize,
                )
            }
            Repetition::ForEach(items) => {
                let items = Some(evaluator.value(items, variables)?)
                    .filter(value::is_list)
                    .ok_or_else(|| String::from("its for_each is no list"))?;
                repeat.items = value::items(&items).map(StoredValue).collect();
                repeat.count = Some(repeat.items.len());
            }
            Repetition::While(_) | Repetition::Until(_) => {}
        }
        if repeat.count > Some(MAX_REPEATS) {
            return Err(format!("it may repeat {MAX_REPEATS} times at most").into());
        }
        Ok(repeat)
    }

    /// The `repeat` variable in a pass, which is counted from 1.
    fn repeat_variable(&self, pass: usize) -> Value {
        let last = self.count.map(|count| ("last", (pass == count).into()));
        let item = self.items.get(pass.wrapping_sub(1)).map(|item| ("item", item.0.clone()));
        Value::from_pairs(
            [("first", Value::from(pass == 1)), ("index", pass.into())].into_iter().chain(last).chain(item),
        )
    }
}

/// A step as an error or a warning calls it.
pub(super) fn step_label(step: &Step) -> String {
    match &step.alias {
        Some(alias) => format!("{} ({alias:.60})", step.path),
        None => step.path.to_string(),
    }
}

pub(super) fn step_failure(step: &Step, cause: impl std::fmt::Display) -> StepOutcome {
    StepOutcome::failed(format!("{}: {cause}", step_label(step)))
}
