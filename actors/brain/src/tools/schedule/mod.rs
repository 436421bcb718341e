//! The `schedule` tool: a stored, one-time run with no more rights than its asker had.

mod timers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use caesar_channels::{ChannelKind, OutboxError};
use caesar_config::triggers::{Action, Job};
use caesar_gate::{Effect, Origin, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_store::NewAuditRow;
use caesar_store::runs::{Enqueue, EnqueueOutcome, Run};
use caesar_types::event::{OneTimeRunScheduled, TriggerScheduled};
use caesar_types::{
    Audience, CALL_SERVICE, Event, Initiator, OWNER, Ruling, RunId, TimerAction, TriggerId, to_json,
};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use timers::TimerState;
pub use timers::is_paused_timer;

use super::to_tool_error;
use crate::Brain;

const MAX_PENDING_PER_CALLER: usize = 100;
const MAX_SCHEDULE_AHEAD: TimeDelta = TimeDelta::days(366);
/// A run that is later than this is dropped: "turn off the fan" is no longer wanted by then.
const MAX_LATENESS: Duration = Duration::from_secs(3600);

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "action": {
                "type": "string",
                "enum": [
                    "create", "list", "cancel", "start_timer", "list_timers", "cancel_timer", "cancel_all_timers",
                    "pause_timer", "resume_timer", "extend_timer", "shorten_timer",
                ],
                "description": "Default: create",
            },
            "prompt": {
                "type": "string",
                "maxLength": 2000,
                "description": "What to do then, complete in itself",
            },
            "calls": {
                "type": "array",
                "maxItems": 16,
                "items": {"type": "object"},
                "description": "Or inputs of call_service, to make then",
            },
            "in_seconds": {"type": "number", "minimum": 0, "maximum": MAX_SCHEDULE_AHEAD.num_seconds()},
            "at": {"type": "string", "description": "Or a local ISO 8601 time"},
            "id": {"type": "string", "description": "Which one to cancel"},
            "name": {"type": "string", "maxLength": 500, "description": "A timer's name"},
            "length_seconds": {"type": "integer", "minimum": 0, "description": "Or the length it was started with"},
            "message": {"type": "string", "maxLength": 2000, "description": "What a timer says when it rings"},
            "is_reminder": {"type": "boolean"},
        },
        "additionalProperties": false,
    });
    let description = "Does something or reminds the person once at a later time, or lists or cancels what is waiting. Also keeps timers.";
    ToolSpec::new("schedule", Effect::Acts, description, schema)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    action: Operation,
    prompt: String,
    calls: Vec<Map<String, Value>>,
    in_seconds: Option<f64>,
    at: Option<String>,
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    #[default]
    Create,
    List,
    Cancel,
    #[serde(untagged)]
    Timer(TimerAction),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Output {
    /// The answer to `list`: the runs that are still waiting.
    Scheduled(Vec<RunSummary>),
    Cancelled(RunSummary),
    #[serde(untagged)]
    Created(RunSummary),
}

#[derive(Serialize)]
struct RunSummary {
    id: TriggerId,
    at: String,
    prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

/// The `event` of a one-time run. It is stored with the run.
#[derive(Serialize, Deserialize)]
struct OneTimeRunEvent {
    /// What started the decision that scheduled this run. `None` if a person asked.
    #[serde(rename = "asked_by")]
    scheduling_initiator: Option<Initiator>,
    audience: Audience,
    /// Tells the model why the run has started.
    note: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timer: Option<TimerState>,
}

pub(super) struct ScheduleTool(pub(super) Brain);

#[async_trait]
impl Tool for ScheduleTool {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, origin): (Input, _) = (permit.parse()?, permit.origin());
        let mut pending = self.0.store.reader().one_time_runs().await.map_err(to_tool_error)?;
        let belongs_to_caller =
            |run: &&Run| run.job.caller.as_deref().unwrap_or(OWNER) == origin.caller.effective_name();
        let is_at_pending_limit = pending.iter().filter(belongs_to_caller).count() >= MAX_PENDING_PER_CALLER;
        pending.retain(|run| may_see(origin, run));
        let output = match input.action {
            Operation::List => Output::Scheduled(pending.iter().map(|run| self.summarise(run)).collect()),
            Operation::Cancel => Output::Cancelled(self.cancel(&pending, &input.id).await?),
            Operation::Create | Operation::Timer(TimerAction::StartTimer) if is_at_pending_limit => {
                return Err(ToolErrorKind::Failed
                    .because(format!("{MAX_PENDING_PER_CALLER} runs are already waiting; cancel some")));
            }
            Operation::Create => Output::Created(self.create(input, origin).await?),
            Operation::Timer(_) => {
                return self.handle_timers(permit.parse()?, pending, origin).await.map(to_json);
            }
        };
        Ok(to_json(output))
    }
}

/// A trigger sees only the runs that it scheduled, so that a webhook cannot read or cancel the household's.
fn may_see(origin: &Origin, run: &Run) -> bool {
    let Ok(event) = OneTimeRunEvent::deserialize(&run.event) else { return false };
    let initiator = &origin.policy_context.initiator;
    (initiator.is_none() || *initiator == event.scheduling_initiator)
        && origin.audience().may_recall(&event.audience)
}

impl ScheduleTool {
    async fn create(&self, input: Input, origin: &Origin) -> Result<RunSummary, ToolError> {
        if input.prompt.trim().is_empty() == input.calls.is_empty() {
            return Err(
                ToolErrorKind::Invalid.because("say in `prompt` what to do then, or else give `calls`")
            );
        }
        let due_at = self.due_at(&input)?;
        for call in &input.calls {
            self.check_allowed_unattended(origin, call.clone().into()).await?;
        }
        let actions: Vec<_> =
            input.calls.into_iter().map(|input| Action { tool: CALL_SERVICE.into(), input }).collect();
        let is_prompt_run = actions.is_empty();
        let job =
            Job { prompt: if is_prompt_run { Some(input.prompt) } else { None }, actions, ..Job::default() };
        let mut summary = self.summarise(&self.enqueue(job, due_at, None, origin).await?);
        if let Some(asker) = origin.caller.name()
            && is_prompt_run
            && !self.0.channels.can_reach(asker)
        {
            let no_channel = OutboxError::NoChannel(asker.to_owned());
            summary.warning = Some(format!(
                "Say now that a reminder cannot reach them, although an action will still be done: {no_channel}"
            ));
        }
        Ok(summary)
    }

    /// Fails if the policy would deny this service call to a run, so that the asker learns of it now.
    async fn check_allowed_unattended(&self, origin: &Origin, call: Value) -> Result<(), ToolError> {
        let (mut run_origin, trigger_id) = (origin.clone(), TriggerId::one_time());
        (run_origin.decision_id, run_origin.policy_context.initiator) =
            (RunId::new(&trigger_id).into(), Some(trigger_id.into()));
        let verdict = self.0.gate.dry_run(&Arc::new(run_origin), CALL_SERVICE, call).await?;
        match verdict.ruling {
            Ruling::Deny => Err(ToolErrorKind::Invalid.because(verdict.reason)),
            Ruling::Allow | Ruling::Confirm => Ok(()),
        }
    }

    /// Stores a run of `base_job`, with the asker's name and limits.
    async fn enqueue(
        &self,
        base_job: Job,
        due_at: DateTime<Utc>,
        timer: Option<TimerState>,
        origin: &Origin,
    ) -> Result<Run, ToolError> {
        if let Some(Initiator::OneTimeRun(_)) = origin.policy_context.initiator {
            return Err(ToolErrorKind::Invalid
                .because("this is the scheduled run, so do it now; it cannot schedule another"));
        }
        let job = Job {
            max_runtime_seconds: Job::DEFAULT_RUNTIME_SECONDS,
            tools: origin.policy_context.limits.tools.clone(),
            services: origin.policy_context.limits.services.clone(),
            further_limits: origin.policy_context.limits.further_limits.clone(),
            agent: origin.agent.clone(),
            caller: origin.caller.name().map(Into::into),
            reply_channel: ChannelKind::of_source(origin.source),
            ..base_job
        };
        let event = OneTimeRunEvent {
            scheduling_initiator: origin.policy_context.initiator.clone(),
            audience: origin.audience(),
            note: "This was asked for earlier, and its time has come.".into(),
            timer,
        };
        let run = Run::new(&TriggerId::one_time(), due_at, job, to_json(event));
        let row = Event::TriggerScheduled(TriggerScheduled::OneTime(OneTimeRunScheduled {
            trigger_id: run.trigger_id.clone(),
            next_fire_at: due_at,
            prompt: Some(run.job.summary()),
            scheduling_decision_id: origin.decision_id.clone(),
            attribution: run.attribution(),
        }));
        // The run's audience must be known before its first row is written.
        let mut run_origin = origin.clone();
        run_origin.decision_id = run.id.clone().into();
        self.0.memory.record_audience(&run_origin).await.map_err(to_tool_error)?;
        let enqueue =
            Enqueue { audit_row: Some(NewAuditRow::new(row)), ..Enqueue::new(run.clone(), MAX_LATENESS) };
        match self.0.store.write(enqueue).await.map_err(to_tool_error)? {
            EnqueueOutcome::Accepted(_) => Ok(run),
            _ => Err(ToolErrorKind::Failed.because("too many runs are waiting; try again later")),
        }
    }

    fn due_at(&self, input: &Input) -> Result<DateTime<Utc>, ToolError> {
        let now = Utc::now();
        let due_at = match (input.in_seconds, &input.at) {
            (Some(seconds), None) => now + Duration::from_secs_f64(seconds.abs()),
            (None, Some(at)) => self.0.home.house_tz().parse(at)?,
            _ => return Err(ToolErrorKind::Invalid.because("give either in_seconds or at")),
        };
        if !(now..=now + MAX_SCHEDULE_AHEAD).contains(&due_at) {
            return Err(ToolErrorKind::Invalid.because("the time must be within the coming year"));
        }
        Ok(due_at)
    }

    async fn cancel(&self, pending: &[Run], id: &str) -> Result<RunSummary, ToolError> {
        match pending.iter().find(|run| *run.trigger_id == *id) {
            Some(run) if self.0.store.write(run.cancel()).await.map_err(to_tool_error)? => {
                Ok(self.summarise(run))
            }
            _ => Err(ToolErrorKind::NotFound.because("nothing with that id is waiting; list them to see")),
        }
    }

    fn summarise(&self, run: &Run) -> RunSummary {
        let at = self.0.home.house_tz().format(run.due_at);
        RunSummary { id: run.trigger_id.clone(), at, prompt: run.job.summary(), warning: None }
    }
}
