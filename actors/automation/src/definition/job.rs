//! Compiles `triggers.yaml` and one-time runs to definitions.

use caesar_config::triggers::{self, Job, TriggerSource};
use caesar_types::TriggerId;

use super::{
    Action, CaesarOptions, CallStep, Callee, Definition, Mode, Source, Step, Trigger, TriggerKind, short_hash,
};

impl Definition {
    /// A schedule or a webhook gets no trigger, because its driver puts its runs in the queue.
    pub fn from_trigger_entry(entry: &triggers::Trigger) -> Self {
        let trigger_description = format!("{} {:?}", entry.describe_source(), entry.cooldown);
        let mut definition = Self::compile_job(&entry.id, &entry.job, trigger_description);
        definition.cooldown = entry.cooldown;
        definition.initial_state = if entry.enabled { None } else { Some(false) };
        if let TriggerSource::HaEvent(filter) = &entry.source
            && entry.enabled
        {
            let kind = TriggerKind::TriggersYamlEvent(filter.clone().into(), entry.timezone);
            definition.triggers.push(Trigger::with_default_options(kind, short_hash(&format!("{filter:?}"))));
        }
        definition
    }

    /// For a run from the queue, which keeps the job that it was queued with.
    pub(crate) fn from_queued_job(id: &TriggerId, job: &Job) -> Self {
        Self::compile_job(id, job, String::new())
    }

    pub(super) fn compile_job(id: &TriggerId, job: &Job, trigger_description: String) -> Self {
        let step = |path: &str, callee| {
            Step::with_default_options(
                path,
                Action::Call(CallStep { callee, data: Vec::new(), response_variable: None }),
            )
        };
        let actions =
            (0..job.actions.len()).map(|index| step(&format!("actions[{index}]"), Callee::JobAction(index)));
        let goal = job.goal.iter().map(|_| step("goal", Callee::JobGoal));
        let prompt = job.prompt.iter().map(|_| step("prompt", Callee::JobPrompt));
        let timer_alert = job.timer_alert.iter().map(|_| step("ring", Callee::JobTimerAlert));
        Self {
            mode: Mode::Queued(usize::MAX),
            options: CaesarOptions {
                limits: job.limits(),
                agent: job.agent.clone(),
                caller: job.caller.clone(),
                ..CaesarOptions::default()
            },
            job: Some(job.clone().into()),
            steps: actions.chain(goal).chain(prompt).chain(timer_alert).collect(),
            ..Self::empty(id.clone(), &Source::Job(job.clone().into(), trigger_description))
        }
    }
}
