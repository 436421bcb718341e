//! What a run does.

use std::sync::Arc;

use super::{Assignments, Condition, TemplatedValue, Trigger};
use crate::template::Template;

#[derive(Debug)]
pub(crate) struct Step {
    /// Where it is in the automation, such as `actions[1].then[0]`.
    pub(crate) path: Arc<str>,
    pub(crate) alias: Option<Arc<str>>,
    pub(crate) enabled: Option<TemplatedValue>,
    pub(crate) continue_on_error: bool,
    pub(crate) action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Call(CallStep),
    Delay(TemplatedValue),
    Wait(WaitStep),
    /// Ends the sequence that it is in, unless it holds.
    Condition(Condition),
    /// Takes the first choice whose conditions hold. `if`, `sequence` and `default` are written as this.
    Choose(Vec<Choice>),
    Repeat(Repetition, Vec<Step>),
    Parallel(Vec<Vec<Step>>),
    Variables(Assignments),
    Stop {
        reason: String,
        is_error: bool,
    },
}

#[derive(Debug)]
pub(crate) struct CallStep {
    pub(crate) callee: Callee,
    /// Maps whose keys are merged: `data`, and the older `data_template`.
    pub(crate) data: Vec<TemplatedValue>,
    pub(crate) response_variable: Option<Arc<str>>,
}

#[derive(Debug)]
pub(crate) enum Callee {
    /// A service of Home Assistant's, or one of CAESAR's own steps. The `targets` are merged.
    Service {
        name: TemplatedValue,
        targets: Vec<TemplatedValue>,
    },
    /// The notify service of the phone with this device id.
    MobileApp(String),
    /// Fires an event of this type.
    Event(String),
    /// An entry of the job's `actions`, by position.
    JobAction(usize),
    JobGoal,
    JobPrompt,
    /// Announces that the time of the job's timer is up.
    JobTimerAlert,
}

/// `wait_for_trigger`, or `wait_template` as a wait for a template trigger.
#[derive(Debug)]
pub(crate) struct WaitStep {
    pub(crate) triggers: Vec<Trigger>,
    /// For `wait_template`: there is no wait if this is true already.
    pub(crate) template: Option<Template>,
    pub(crate) timeout: Option<TemplatedValue>,
    pub(crate) continue_on_timeout: bool,
}

#[derive(Debug)]
pub(crate) struct Choice {
    pub(crate) conditions: Vec<Condition>,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug)]
pub(crate) enum Repetition {
    Count(TemplatedValue),
    ForEach(TemplatedValue),
    While(Vec<Condition>),
    Until(Vec<Condition>),
}

impl Step {
    /// A step with none of the common options.
    pub(crate) fn with_default_options(path: &str, action: Action) -> Self {
        Self { path: path.into(), alias: None, enabled: None, continue_on_error: false, action }
    }
}

/// These steps and all those inside them, in the order in which they were written.
pub(crate) fn all_steps(steps: &[Step]) -> Vec<&Step> {
    let mut all = Vec::new();
    for step in steps {
        all.push(step);
        match &step.action {
            Action::Choose(choices) => all.extend(choices.iter().flat_map(|choice| all_steps(&choice.steps))),
            Action::Repeat(_, body) => all.extend(all_steps(body)),
            Action::Parallel(branches) => all.extend(branches.iter().flat_map(|branch| all_steps(branch))),
            _ => {}
        }
    }
    all
}
