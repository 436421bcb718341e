//! Goes through a run's steps. Like polling a future, each pass starts at the top, goes down to every step
//! that is under way, and carries on from those that can.

use std::sync::Arc;
use std::task::{Poll, ready};

use caesar_types::event::RunEnding;
use chrono::{DateTime, TimeDelta, Utc};

use super::position::{Branch, Loop, PendingDelegations, Position, Progress, StepOutcome};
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
const NOTABLY_LATE: TimeDelta = TimeDelta::hours(1);

pub(super) struct Stepper<'a> {
    pub(super) definition: &'a Definition,
    pub(super) data: &'a mut RunData,
    pub(super) input: &'a RunInput<'a>,
    pub(super) house: &'a Arc<House>,
    pub(super) now: DateTime<Utc>,
    pub(super) advance: RunOutput,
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
    InProgress(Progress),
}

impl<'a> Stepper<'a> {
    pub(super) fn new(
        definition: &'a Definition,
        data: &'a mut RunData,
        input: &'a RunInput<'a>,
        house: &'a Arc<House>,
        now: DateTime<Utc>,
    ) -> Self {
        Self { definition, data, input, house, now, advance: RunOutput::default(), steps_left: STEP_BUDGET }
    }

    pub(super) fn sequence(&mut self, steps: &[Step], position: &mut Position) -> Poll<StepOutcome> {
        while let Some(step) = steps.get(position.step) {
            match ready!(self.step(step, position)) {
                StepOutcome::Done => {}
                StepOutcome::ConditionFailed => break,
                StepOutcome::CallFailed(error) if step.continue_on_error => self.data.add_warning(error),
                exit => return Poll::Ready(exit),
            }
            *position = Position { step: position.step + 1, ..Position::default() };
            self.advance.has_changed = true;
        }
        Poll::Ready(StepOutcome::Done)
    }

    fn step(&mut self, step: &Step, position: &mut Position) -> Poll<StepOutcome> {
        let Position { progress, questions, .. } = position;
        match (&step.action, &mut *progress) {
            (_, Progress::NotStarted) => self.start(step, position),
            (_, &mut Progress::RetryAt(time)) => {
                ready!(self.sleep_until(time));
                *progress = Progress::NotStarted;
                self.start(step, position)
            }
            (Action::Call(call), Progress::Calling { .. } | Progress::ScriptRunning(_)) => {
                self.poll_call(step, call, progress)
            }
            (_, &mut Progress::DelayUntil(time)) => self.sleep_until(time).map(|()| {
                self.data.due_since = Some(time);
                StepOutcome::Done
            }),
            (Action::Wait(wait_step), Progress::Waiting(wait)) => {
                let exit = ready!(self.poll_wait(step, wait_step, wait, questions));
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
                Poll::Ready(exit)
            }
            (Action::Choose(choices), Progress::InBranch { choice, position }) if *choice < choices.len() => {
                self.sequence(&choices[*choice].steps, position)
            }
            (Action::Repeat(repetition, body), Progress::Repeating(repeat)) => {
                self.repeat(step, repetition, body, repeat, questions)
            }
            (Action::Parallel(sequences), Progress::Parallel(branches)) => self.parallel(sequences, branches),
            _ => Poll::Ready(failure(step, "its stored position does not fit this step")),
        }
    }

    fn start(&mut self, step: &Step, position: &mut Position) -> Poll<StepOutcome> {
        ready!(self.spend_step_budget());
        if let Some(exit) = self.give_up_if_late(step) {
            return Poll::Ready(exit);
        }
        let (definition, job) = (self.definition, self.data.job.as_ref().map(|job| job.results.clone()));
        let start = ready!(self.evaluate(&mut position.questions, |evaluator, variables| {
            match (&definition.job, job, &step.action) {
                (Some(job), Some(results), Action::Call(call)) => {
                    Ok(super::calling::job_call(job, call, variables, results)
                        .map_or(EvaluatedStep::Finished(StepOutcome::Done), EvaluatedStep::Call))
                }
                _ => evaluate_step(step, evaluator, variables),
            }
        }));
        let due_since = self.data.due_since.take().unwrap_or(self.now);
        if self.now - due_since > NOTABLY_LATE && definition.job.is_none() {
            self.tell_owner(format!(
                "{} ran {} minutes late",
                step_label(step),
                (self.now - due_since).num_minutes()
            ));
        }
        self.advance.has_changed = true;
        match &start {
            Ok(start) => self.trace_start(step, start),
            Err(error) => self.trace(step, error, None),
        }
        match start.map(|start| self.simulate_if_not_real(step, start)) {
            // As in Home Assistant, `continue_on_error` excuses a template in a call, and no other.
            Err(error) if matches!(step.action, Action::Call(_)) => {
                Poll::Ready(StepOutcome::CallFailed(format!("{}: {error}", step_label(step))))
            }
            Err(error) => Poll::Ready(failure(step, error)),
            Ok(EvaluatedStep::Finished(exit)) => Poll::Ready(exit),
            Ok(EvaluatedStep::ConditionEvaluated(ConditionOutcome { holds: false, .. })) => {
                Poll::Ready(StepOutcome::ConditionFailed)
            }
            Ok(
                EvaluatedStep::Skipped(_)
                | EvaluatedStep::ConditionEvaluated(_)
                | EvaluatedStep::Chose(None, _),
            ) => Poll::Ready(StepOutcome::Done),
            Ok(EvaluatedStep::Chose(Some(choice), _)) => {
                position.progress = Progress::InBranch { choice, position: Box::default() };
                self.step(step, position)
            }
            Ok(EvaluatedStep::SetVariables(variables)) => Poll::Ready(self.set_variables(step, variables)),
            Ok(EvaluatedStep::Call(call)) => {
                position.progress = self.begin_call(call, due_since);
                Poll::Pending
            }
            Ok(EvaluatedStep::Wait(wait, timeout)) => self.begin_wait(wait, timeout, &mut position.progress),
            Ok(EvaluatedStep::InProgress(progress)) => {
                position.progress = progress;
                self.step(step, position)
            }
        }
    }

    /// Does work that may need Home Assistant. It is pending until Home Assistant is there and has answered.
    pub(super) fn evaluate<T>(
        &mut self,
        questions: &mut PendingDelegations,
        work: impl FnOnce(&mut Evaluator<'_>, &Variables) -> Result<T, EvalError>,
    ) -> Poll<Result<T, String>> {
        match (questions.open.take(), self.input) {
            (None, _) => {}
            (Some(open), RunInput::DelegatedResult(number, answer)) if open.0 == *number => {
                questions.answers.extend(answer.map(|answer| (open.1, answer.clone())))
            }
            (open, _) => {
                questions.open = open;
                return Poll::Pending;
            }
        }
        let mut evaluator = Evaluator::new(self.house, self.now, &questions.answers);
        let result = match work(&mut evaluator, &self.data.variables) {
            Ok(output) => {
                evaluator.warning.into_iter().for_each(|warning| self.data.add_warning(warning));
                Ok(output)
            }
            Err(EvalError::Error(error)) => Err(error),
            Err(EvalError::Delegate(question)) => {
                let number = self.data.next_number();
                questions.open = Some((number, question.subject.clone()).into());
                self.advance.effects.push(RunEffect::Delegate { number, question });
                return Poll::Pending;
            }
            Err(EvalError::LinkDown) => {
                let due_since = *self.data.due_since.get_or_insert(self.now);
                self.advance.wake_conditions.topics.push(Topic::LinkRestored);
                if let Some(time) = self
                    .definition
                    .options
                    .max_late
                    .map(|limit| due_since + limit)
                    .filter(|&time| time > self.now)
                {
                    self.advance.wake_conditions.wake_by(time);
                }
                return Poll::Pending;
            }
        };
        *questions = PendingDelegations::default();
        Poll::Ready(result)
    }

    fn give_up_if_late(&self, step: &Step) -> Option<StepOutcome> {
        let lateness = self.now - self.data.due_since?;
        if lateness <= self.definition.options.max_late? {
            return None;
        }
        let why =
            format!("{} was {} s late, which is over its max_late", step_label(step), lateness.num_seconds());
        Some(StepOutcome::EndRun(RunEnding::Missed, Some(why)))
    }

    fn spend_step_budget(&mut self) -> Poll<()> {
        if self.steps_left == 0 {
            self.advance.wake_conditions.wake_by(self.now);
            return Poll::Pending;
        }
        self.steps_left -= 1;
        Poll::Ready(())
    }

    pub(super) fn sleep_until(&mut self, time: DateTime<Utc>) -> Poll<()> {
        if time <= self.now {
            return Poll::Ready(());
        }
        self.advance.wake_conditions.wake_by(time);
        Poll::Pending
    }

    pub(super) fn tell_owner(&mut self, warning: String) {
        self.data.add_warning(warning.clone());
        self.advance.effects.push(RunEffect::TellOwner(warning));
    }

    pub(super) fn set_variables(&mut self, step: &Step, variables: Variables) -> StepOutcome {
        if let Err(error) = variables.check_size() {
            return failure(step, error);
        }
        self.data.variables = variables;
        StepOutcome::Done
    }

    /// Does `work` with a variable set for it alone.
    fn with_local<T>(&mut self, name: &str, value: Value, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.data.variables.replace(name, Some(value));
        let output = work(self);
        self.data.variables.replace(name, outer);
        output
    }

    fn repeat(
        &mut self,
        step: &Step,
        repetition: &Repetition,
        body: &[Step],
        repeat: &mut Loop,
        questions: &mut PendingDelegations,
    ) -> Poll<StepOutcome> {
        loop {
            let current = repeat.repeat_variable(repeat.passes);
            if let Some(position) = &mut repeat.position {
                match ready!(
                    self.with_local("repeat", current.clone(), |stepper| stepper.sequence(body, position))
                ) {
                    StepOutcome::Done => repeat.position = None,
                    exit => return Poll::Ready(exit),
                }
            }
            ready!(self.spend_step_budget());
            let mut test = |variable, conditions| {
                self.with_local("repeat", variable, |stepper| {
                    stepper
                        .evaluate(questions, |evaluator, variables| evaluator.test_all(conditions, variables))
                })
            };
            // A condition that cannot be tested ends either kind of loop.
            let goes_on = match repetition {
                Repetition::Count(_) | Repetition::ForEach(_) => Some(repeat.passes) < repeat.count,
                Repetition::While(conditions) => {
                    ready!(test(repeat.repeat_variable(repeat.passes + 1), conditions))
                        .is_ok_and(|verdict| verdict.holds)
                }
                Repetition::Until(conditions) => {
                    repeat.passes == 0
                        || ready!(test(current, conditions)).is_ok_and(|verdict| !verdict.holds)
                }
            };
            if !goes_on {
                return Poll::Ready(StepOutcome::Done);
            }
            if repeat.passes == MAX_REPEATS {
                return Poll::Ready(failure(step, format!("it was stopped after {MAX_REPEATS} repeats")));
            }
            (repeat.passes, repeat.position) = (repeat.passes + 1, Some(Position::default()));
            self.advance.has_changed = true;
        }
    }

    /// As in Home Assistant, an error or a `stop` in one branch takes effect when all have ended.
    fn parallel(&mut self, sequences: &[Vec<Step>], branches: &mut [Branch]) -> Poll<StepOutcome> {
        let mut last_due_since = None;
        for (steps, branch) in
            sequences.iter().zip(&mut *branches).filter(|(_, branch)| branch.exit.is_none())
        {
            let outer_wait = self.data.variables.replace("wait", branch.wait.take().map(|wait| wait.0));
            let outer_due_since = self.data.due_since;
            if let Poll::Ready(exit) = self.sequence(steps, &mut branch.position) {
                // A branch that ends in a delay must not make the other branches' steps look late.
                last_due_since = std::mem::replace(&mut self.data.due_since, outer_due_since);
                branch.exit = Some(exit);
                self.advance.has_changed = true;
            }
            branch.wait = self.data.variables.replace("wait", outer_wait).map(StoredValue);
        }
        match branches.iter().map(|branch| branch.exit.as_ref()).collect::<Option<Vec<_>>>() {
            Some(exits) => {
                self.data.due_since = last_due_since;
                let first_failure = exits.into_iter().find(|exit| **exit != StepOutcome::Done);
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
        Action::Call(call) => match evaluator.call(&call.callee, &call.data, &step.path, variables)? {
            Some(filled) => EvaluatedStep::Call(filled),
            None => EvaluatedStep::Skipped("its target is empty"),
        },
        Action::Delay(duration) => EvaluatedStep::InProgress(Progress::DelayUntil(
            evaluator.now + evaluator.duration(duration, variables)?,
        )),
        Action::Wait(wait) => {
            evaluator.require_link()?;
            let timeout =
                wait.timeout.as_ref().map(|timeout| evaluator.duration(timeout, variables)).transpose()?;
            match &wait.template {
                Some(template) if evaluator.text(template, variables)?.eq_ignore_ascii_case("true") => {
                    EvaluatedStep::SetVariables(
                        variables
                            .clone()
                            .with("wait", super::waiting::wait_variable(wait, true, timeout, None)),
                    )
                }
                None if !any_enabled(&wait.triggers, evaluator, variables)? => EvaluatedStep::SetVariables(
                    variables.clone().with("wait", super::waiting::wait_variable(wait, false, timeout, None)),
                ),
                _ => EvaluatedStep::Wait(wait, timeout),
            }
        }
        Action::Condition(condition) => {
            EvaluatedStep::ConditionEvaluated(evaluator.holds(std::slice::from_ref(condition), variables)?)
        }
        Action::Choose(choices) => choose(choices, evaluator, variables)?,
        Action::Repeat(repetition, _) => EvaluatedStep::InProgress(Progress::Repeating(
            Loop::new(repetition, evaluator, variables)?.into(),
        )),
        Action::Parallel(sequences) => {
            let branch =
                |_| Branch { wait: variables.get("wait").cloned().map(StoredValue), ..Branch::default() };
            EvaluatedStep::InProgress(Progress::Parallel(sequences.iter().map(branch).collect()))
        }
        Action::Variables(assignments) => {
            EvaluatedStep::SetVariables(evaluator.assign(assignments, variables.clone())?)
        }
        Action::Stop { reason, is_error: true } => {
            EvaluatedStep::Finished(failure(step, format!("stopped: {reason}")))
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
        let verdict = evaluator.holds(&choice.conditions, variables)?;
        if !verdict.explanation.is_empty() {
            explanation.push(verdict.explanation);
        }
        if verdict.holds {
            return Ok(EvaluatedStep::Chose(Some(index), explanation.join("; ")));
        }
    }
    Ok(EvaluatedStep::Chose(None, explanation.join("; ")))
}

impl Loop {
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

pub(super) fn failure(step: &Step, cause: impl std::fmt::Display) -> StepOutcome {
    StepOutcome::failed(format!("{}: {cause}", step_label(step)))
}
