//! Makes a run from a firing, a request or an entry of the queue.

use caesar_config::triggers::AutomationStart;
use caesar_types::event::{RunEnded, RunEnding, RunReport, SuppressionReason};
use caesar_types::{ChangeContext, Event, RunId, TriggerId};
use chrono::TimeDelta;
use serde_json::{Map, Value as Json};

use super::watch_persistence::WatchKey;
use super::{AutomationIndex, Effect, Engine, FinishedRun, QueuedRun, SwitchError};
use crate::definition::{Trigger, TriggerKind};
use crate::run::{Phase, Run, RunKind};
use crate::trigger::{Firing, trigger_variable};
use crate::value::{self, Value, Variables, from_json};
use crate::{Definition, Mode};

/// In progress at once, of all automations together.
const MAX_RUNS: usize = 20_000;
/// Of one automation, waiting for their conditions to be tested.
const MAX_AWAITING_CONDITIONS: usize = 256;
/// How long after its event a run of `triggers.yaml` may still begin.
pub const MAX_EVENT_DELAY: TimeDelta = TimeDelta::hours(1);

impl Engine {
    pub(super) fn fire(&mut self, automation_index: AutomationIndex, trigger_index: usize, firing: Firing) {
        // In a dry run, no trigger fires.
        if self.simulation_kind == Some(RunKind::Dry) {
            return;
        }
        let definition = self.automations[&automation_index].definition.clone();
        let id = &definition.id;
        if definition.job.is_none() && self.subscription_error(automation_index).is_some() {
            return;
        }
        if self.should_skip_for_original(&definition, &firing)
            || (firing.is_too_late_to_run && self.kind_of_next_run(id) != RunKind::Real)
        {
            return;
        }
        if firing.is_too_late_to_run {
            let report =
                RunReport::failed("its trigger fired while CAESAR was not watching, too long ago to run now");
            return self.effects.push(Effect::Audit(Event::RunMissed(RunEnded {
                trigger_id: id.clone(),
                attribution: None,
                due_at: Some(firing.at),
                report,
            })));
        }
        let phase = Phase::Checking { trigger: Some(trigger_index), skips_conditions: false };
        if let Some(reason) = self.reason_to_drop_firing(id, phase) {
            return self.record_dropped_firing(&definition, reason);
        }

        let mut run = match definition.job {
            Some(_) => Run::new(
                RunId::new(id),
                &definition,
                firing.at,
                phase,
                Variables::default().with("event", firing.trigger_data),
            )
            .with_job_expiring(firing.at + MAX_EVENT_DELAY),
            None => Run::new(
                RunId::new(id),
                &definition,
                firing.at,
                phase,
                self.initial_variables(&definition, firing.trigger_data, &firing.context),
            ),
        };
        run.cause = Some(firing.context.into());
        let effects_before = self.effects.len();
        self.begin_checking(run);
        // A firing that does something is written anyway, and its watch with it.
        if self.effects[effects_before..]
            .iter()
            .any(|effect| matches!(effect, Effect::Audit(_) | Effect::Enqueue { .. }))
        {
            self.watch_persistence.write_now(WatchKey::new(
                &definition,
                &definition.triggers[trigger_index],
                &firing.watched_entity_id,
            ));
        }
    }

    fn reason_to_drop_firing(&self, id: &TriggerId, phase: Phase) -> Option<SuppressionReason> {
        let awaiting_conditions =
            self.runs_by_automation.get(id).map(|list| &list.awaiting_conditions).into_iter().flatten();
        if self.runs.len() >= MAX_RUNS || awaiting_conditions.clone().count() >= MAX_AWAITING_CONDITIONS {
            return Some(SuppressionReason::QueueFull);
        }
        // While the link is down, pending firings are capped, so that a frequent trigger cannot pile them up.
        let max_pending_firings =
            match self.definition(id).map(|definition| (definition.mode, &definition.job)) {
                Some((Mode::Queued(max_pending_firings) | Mode::Parallel(max_pending_firings), None)) => {
                    max_pending_firings
                }
                _ => 1,
            };
        if self.house.is_link_down()
            && awaiting_conditions.filter(|key| self.runs[key].state.phase == phase).count()
                >= max_pending_firings
        {
            return Some(SuppressionReason::AlreadyRunning);
        }
        self.suppression_reason
    }

    pub(super) fn initial_variables(
        &self,
        definition: &Definition,
        trigger: Value,
        cause: &ChangeContext,
    ) -> Variables {
        let mut variables = Variables::default().with("trigger", trigger);
        if definition.variables_read.this {
            variables.set("this", self.this_variable(definition));
        }
        if definition.variables_read.context {
            variables.set(
                "context",
                from_json(&ChangeContext {
                    parent_id: Some(cause.id.clone()).filter(|id| !id.is_empty()),
                    ..ChangeContext::default()
                }),
            );
        }
        variables
    }

    /// Starts a run as `automation.trigger` does, even if the automation is off. `calling_run` is the run that asks.
    /// Gives `None` if the firing was dropped, or the automation is quarantined.
    pub fn trigger_manually(
        &mut self,
        id: &TriggerId,
        variables: &Map<String, Json>,
        skips_conditions: bool,
        calling_run: Option<&RunId>,
    ) -> Result<Option<RunId>, SwitchError> {
        let definition = self.definition(id).ok_or(SwitchError::NoSuchAutomation)?.clone();
        let cause = ChangeContext {
            id: calling_run.map(ToString::to_string).unwrap_or_default(),
            ..ChangeContext::default()
        };
        if let Some(calling_run) = calling_run {
            self.record_cause(calling_run, cause.id.clone());
        }
        let initial_variables = self.initial_variables(&definition, manual_trigger_variable(), &cause);
        let variables =
            variables.iter().fold(initial_variables, |all, (name, json)| all.with(name, from_json(json)));
        let (run_id, phase) = (RunId::new(id), Phase::Checking { trigger: None, skips_conditions });
        let is_quarantined = self.statuses.get(id).is_some_and(|status| status.quarantine.is_some());
        let reason_to_drop = self.reason_to_drop_firing(id, phase);
        let is_started = reason_to_drop.is_none() && !is_quarantined;
        match reason_to_drop {
            Some(reason) => self.record_dropped_firing(&definition, reason),
            None if is_quarantined => {}
            None => self.begin_checking(Run {
                cause: Some(cause.into()),
                ..Run::new(run_id.clone(), &definition, self.now, phase, variables)
            }),
        }
        self.process_follow_ups();
        Ok(if is_started { Some(run_id) } else { None })
    }

    pub(super) fn take_from_queue(&mut self, runs: Vec<QueuedRun>, backlog: Vec<TriggerId>) {
        let not_yet_queued = self.effects.iter().filter_map(|effect| match effect {
            Effect::Enqueue { definition, .. } => Some(definition.id.clone()),
            _ => None,
        });
        self.backlogged_triggers = backlog.into_iter().chain(not_yet_queued).collect();
        for queued in runs {
            match self.run_from_queue(&queued) {
                Ok(mut run) => {
                    run.state.is_from_queue = true;
                    self.begin_checking(run);
                }
                Err(why) => self.effects.push(Effect::RunFinished(FinishedRun {
                    id: queued.id,
                    trigger_id: queued.trigger_id,
                    caller: queued.job.caller,
                    ending: RunEnding::Cancelled,
                    report: RunReport::failed(why),
                    is_from_queue: true,
                    approval_ids: Vec::new(),
                })),
            }
        }
    }

    fn run_from_queue(
        &mut self,
        QueuedRun { id, trigger_id, due_at, expires_at, job, event }: &QueuedRun,
    ) -> Result<Run, &'static str> {
        let loaded_definition = self.definition(trigger_id).cloned();
        let Some(start) = job.automation_start else {
            let cause = self.run_cause_chains.take_queued(id);
            if cause.is_some() && !self.is_on(trigger_id) {
                return Err("its trigger was switched off or quarantined");
            }
            let definition = loaded_definition
                .filter(|definition| definition.job.as_deref() == Some(job))
                .unwrap_or_else(|| Definition::from_queued_job(trigger_id, job).into());
            let phase = Phase::Checking { trigger: None, skips_conditions: true };
            return Ok(Run {
                cause,
                ..Run::new(
                    id.clone(),
                    &definition,
                    *due_at,
                    phase,
                    Variables::default().with("event", from_json(event)),
                )
                .with_job_expiring(*expires_at)
            });
        };
        let definition = loaded_definition
            .filter(|definition| definition.job.is_none())
            .ok_or("its automation is no longer in force")?;
        if self.automations_in_shadow.contains(trigger_id) {
            return Err("its automation is in shadow");
        }
        let (trigger, data) = match start {
            AutomationStart::Manual => (None, manual_trigger_variable()),
            AutomationStart::Webhook => {
                let is_requested_webhook = |trigger: &Trigger| match &trigger.kind {
                    TriggerKind::Webhook(id) => event["webhook_id"] == **id,
                    _ => false,
                };
                let trigger_index = definition
                    .triggers
                    .iter()
                    .position(is_requested_webhook)
                    .filter(|_| self.is_on(trigger_id))
                    .ok_or("its webhook is no longer in force")?;
                let fields = event
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, field)| (key.clone(), from_json(field)));
                (
                    Some(trigger_index),
                    trigger_variable(
                        &definition.triggers[trigger_index],
                        trigger_index,
                        "webhook",
                        "webhook".into(),
                        fields,
                    ),
                )
            }
        };
        let phase = Phase::Checking { trigger, skips_conditions: trigger.is_none() };
        Ok(Run::new(
            id.clone(),
            &definition,
            *due_at,
            phase,
            self.initial_variables(&definition, data, &ChangeContext::default()),
        ))
    }
}

/// The `trigger` variable of a run that no trigger started.
pub(super) fn manual_trigger_variable() -> Value {
    Value::from_pairs([("platform", value::none())])
}
