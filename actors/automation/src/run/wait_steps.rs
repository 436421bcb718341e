//! `wait_for_trigger` and `wait_template`.

use std::task::Poll;

use caesar_types::event::RunEnding;
use chrono::TimeDelta;

use super::RunInput;
use super::position::{PendingDelegations, StepOutcome, StepProgress, WaitState};
use super::stepper::{Stepper, step_failure};
use crate::definition::{Step, WaitStep};
use crate::evaluate::Evaluator;
use crate::trigger::{Firing, Subscription, Topic, TriggerEvaluator, TriggerInput, TriggerState};
use crate::value::Value;
use crate::value::temporal::total_seconds;

/// Whether what a wait step waited for came, as `wait.completed` tells it.
pub(super) enum WaitEnd {
    Completed,
    NotCompleted,
}

/// The `wait` variable. `trigger` is the one that ended a `wait_for_trigger`.
pub(super) fn wait_variable(
    step: &WaitStep,
    end: WaitEnd,
    remaining: Option<TimeDelta>,
    trigger: Option<Value>,
) -> Value {
    let fields = [
        ("completed", matches!(end, WaitEnd::Completed).into()),
        ("remaining", remaining.map(total_seconds).into()),
        ("trigger", Value::from(trigger)),
    ];
    Value::from_pairs(fields.into_iter().take(if step.template.is_some() { 2 } else { 3 }))
}

impl Stepper<'_> {
    pub(super) fn begin_wait(
        &mut self,
        step: &WaitStep,
        timeout: Option<TimeDelta>,
        progress: &mut StepProgress,
    ) -> Poll<StepOutcome> {
        let triggers = step.triggers.iter().map(|_| TriggerState::default()).collect();
        let mut wait =
            WaitState { deadline: timeout.map(|timeout| self.now + timeout), triggers, needs_render: false };
        self.earliest_firing(step, &mut wait, &TriggerInput::Resync { home_assistant_restarted: false });
        let outcome = self.time_out_or_go_on_waiting(step, &mut wait);
        *progress = StepProgress::Waiting(wait);
        outcome
    }

    pub(super) fn poll_wait(
        &mut self,
        step: &Step,
        wait_step: &WaitStep,
        wait: &mut WaitState,
        delegations: &mut PendingDelegations,
    ) -> Poll<StepOutcome> {
        if let RunInput::TriggerInput(trigger_input) = self.input {
            match trigger_input {
                TriggerInput::Subscribed(subscription, Err(why))
                    if self.uses_subscription(wait_step, wait, subscription) =>
                {
                    return Poll::Ready(step_failure(step, why));
                }
                TriggerInput::Subscribed(..) => wait.needs_render = wait_step.template.is_some(),
                _ => {}
            }
            // A change that is found after a gap counts only if it came in time.
            let firing = self
                .earliest_firing(wait_step, wait, trigger_input)
                .filter(|(_, firing)| wait.deadline.is_none_or(|deadline| firing.at <= deadline));
            if let Some((index, firing)) = firing {
                return Poll::Ready(self.complete_wait(step, wait_step, wait, index, firing));
            }
        }
        if wait.needs_render
            && let Some(template) = &wait_step.template
            && let Poll::Ready(output) =
                self.evaluate(delegations, |evaluator, variables| evaluator.render_text(template, variables))
        {
            wait.needs_render = false;
            if output.is_ok_and(|output| output.eq_ignore_ascii_case("true")) {
                let remaining = wait.deadline.map(|deadline| deadline - self.now);
                self.data
                    .variables
                    .set("wait", wait_variable(wait_step, WaitEnd::Completed, remaining, None));
                return Poll::Ready(StepOutcome::Done);
            }
        }
        self.time_out_or_go_on_waiting(wait_step, wait)
    }

    /// Shows a happening to each trigger, and gives the earliest firing with its trigger's position.
    fn earliest_firing(
        &mut self,
        step: &WaitStep,
        wait: &mut WaitState,
        trigger_input: &TriggerInput<'_>,
    ) -> Option<(usize, Firing)> {
        let (mut firings, mut has_changed) = (Vec::new(), false);
        for mut trigger_evaluator in self.trigger_evaluators(step, wait) {
            let output = trigger_evaluator.observe(trigger_input);
            has_changed |= !output.changed_watches.is_empty();
            firings.extend(output.firings.into_iter().map(|firing| (trigger_evaluator.index, firing)));
        }
        self.output.needs_save |= has_changed;
        firings.into_iter().min_by_key(|(_, firing)| firing.at)
    }

    fn uses_subscription(&self, step: &WaitStep, wait: &mut WaitState, subscription: &Subscription) -> bool {
        let mut wake_conditions = Default::default();
        self.trigger_evaluators(step, wait)
            .for_each(|mut trigger_evaluator| trigger_evaluator.add_wake_conditions(&mut wake_conditions));
        wake_conditions.topics.contains(&Topic::Subscription(subscription.clone()))
    }

    fn trigger_evaluators<'w>(
        &'w self,
        step: &'w WaitStep,
        wait: &'w mut WaitState,
    ) -> impl Iterator<Item = TriggerEvaluator<'w>> {
        let (variables, house, now) = (&self.data.variables, self.house, self.now);
        let triggers = step.triggers.iter().zip(&mut wait.triggers).enumerate();
        triggers.map(move |(index, (trigger, state))| TriggerEvaluator {
            trigger,
            index,
            state,
            variables,
            evaluator: Evaluator::new(house, now, &[]),
        })
    }

    fn complete_wait(
        &mut self,
        step: &Step,
        wait_step: &WaitStep,
        wait: &WaitState,
        index: usize,
        firing: Firing,
    ) -> StepOutcome {
        self.data.next_step_due_at = Some(firing.at);
        let mut variables = self.data.variables.clone();
        // The trigger's own variables see it as `trigger`.
        let outer_trigger = variables.replace("trigger", Some(firing.trigger_data.clone()));
        let Ok(mut variables) =
            Evaluator::new(self.house, self.now, &[]).assign(&wait_step.triggers[index].variables, variables)
        else {
            return step_failure(step, "its trigger's variables cannot be set");
        };
        variables.replace("trigger", outer_trigger);
        let remaining = wait.deadline.map(|deadline| deadline - firing.at);
        let completed = wait_variable(wait_step, WaitEnd::Completed, remaining, Some(firing.trigger_data));
        self.set_variables(step, variables.with("wait", completed))
    }

    fn time_out_or_go_on_waiting(&mut self, step: &WaitStep, wait: &mut WaitState) -> Poll<StepOutcome> {
        // While Home Assistant is away, nobody knows whether what is awaited came in time.
        if let Some(deadline) = wait.deadline
            && self.sleep_until(deadline).is_ready()
            && !self.house.is_link_down()
        {
            self.data.next_step_due_at = Some(deadline);
            let timed_out = wait_variable(step, WaitEnd::NotCompleted, Some(TimeDelta::zero()), None);
            self.data.variables.set("wait", timed_out);
            return Poll::Ready(if step.continue_on_timeout {
                StepOutcome::Done
            } else {
                StepOutcome::EndRun(RunEnding::Completed, None)
            });
        }
        let mut wake_conditions = std::mem::take(&mut self.output.wake_conditions);
        wake_conditions.topics.push(Topic::LinkRestored);
        self.trigger_evaluators(step, wait)
            .for_each(|mut trigger_evaluator| trigger_evaluator.add_wake_conditions(&mut wake_conditions));
        self.output.wake_conditions = wake_conditions;
        Poll::Pending
    }
}
