//! The `schedule` tool: a stored, one-time run with no more rights than its asker had.

use std::time::Duration;

use async_trait::async_trait;
use caesar_channels::{ChannelKind, OutboxError};
use caesar_config::triggers::Job;
use caesar_gate::{Effect, Origin, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_store::NewAuditRow;
use caesar_store::runs::{Enqueue, Enqueued, Run};
use caesar_types::event::{OneTimeRunScheduled, TriggerScheduled};
use caesar_types::{Audience, Event, Initiator, OWNER, TriggerId, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::to_tool_error;
use crate::Brain;

const MAX_PENDING_PER_CALLER: usize = 100;
const MAX_AHEAD: TimeDelta = TimeDelta::days(366);
/// A run that is later than this is dropped: "turn off the fan" is no longer wanted by then.
const MAX_LATENESS: Duration = Duration::from_secs(3600);

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "action": {
                "type": "string",
                "enum": ["create", "list", "cancel"],
                "description": "Default: create",
            },
            "prompt": {
                "type": "string",
                "maxLength": 2000,
                "description": "What to do then, complete in itself",
            },
            "in_seconds": {"type": "number", "minimum": 0, "maximum": MAX_AHEAD.num_seconds()},
            "at": {"type": "string", "description": "Or a local ISO 8601 time"},
            "id": {"type": "string", "description": "Which one to cancel"},
        },
        "additionalProperties": false,
    });
    let description =
        "Does something or reminds the person once at a later time, or lists or cancels what is waiting.";
    ToolSpec::new("schedule", Effect::Acts, description, schema)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    action: Operation,
    prompt: String,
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
    prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

/// The `event` of a one-time run. It is stored with the run.
#[derive(Serialize, Deserialize)]
struct OneTimeEvent {
    /// What started the decision that scheduled this run. `None` if a person asked.
    asked_by: Option<Initiator>,
    audience: Audience,
    /// Tells the model why the run has started.
    note: String,
}

pub(super) struct ScheduleTool(pub(super) Brain);

#[async_trait]
impl Tool for ScheduleTool {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, origin): (Input, _) = (permit.parse()?, permit.origin());
        let mut pending = self.0.store.reader().one_time_runs().await.map_err(to_tool_error)?;
        let belongs_to_caller =
            |run: &&Run| run.job.caller.as_deref().unwrap_or(OWNER) == origin.caller.acts_as();
        let is_full = pending.iter().filter(belongs_to_caller).count() >= MAX_PENDING_PER_CALLER;
        pending.retain(|run| may_see(origin, run));
        let output = match input.action {
            Operation::List => Output::Scheduled(pending.iter().map(|run| self.summarise(run)).collect()),
            Operation::Cancel => Output::Cancelled(self.cancel(&pending, &input.id).await?),
            Operation::Create if is_full => {
                return Err(ToolErrorKind::Failed
                    .because(format!("{MAX_PENDING_PER_CALLER} runs are already waiting; cancel some")));
            }
            Operation::Create => Output::Created(self.create(input, origin).await?),
        };
        Ok(to_json(output))
    }
}

/// A trigger sees only the runs that it scheduled, so that a webhook cannot read or cancel the household's.
fn may_see(origin: &Origin, run: &Run) -> bool {
    let Ok(event) = OneTimeEvent::deserialize(&run.event) else { return false };
    let initiator = &origin.scope.initiator;
    (initiator.is_none() || *initiator == event.asked_by) && origin.audience().may_recall(&event.audience)
}

impl ScheduleTool {
    async fn create(&self, input: Input, origin: &Origin) -> Result<RunSummary, ToolError> {
        if let Some(Initiator::OneTimeRun(_)) = origin.scope.initiator {
            return Err(ToolErrorKind::Invalid
                .because("this is the scheduled run, so do it now; it cannot schedule another"));
        }
        if input.prompt.trim().is_empty() {
            return Err(ToolErrorKind::Invalid.because("say in `prompt` what to do then"));
        }
        let due_at = self.due_at(&input)?;
        let (tools, services) = (origin.scope.limits.tools.clone(), origin.scope.limits.services.clone());
        let job = Job {
            prompt: Some(input.prompt),
            max_runtime_seconds: Job::DEFAULT_RUNTIME_SECONDS,
            tools,
            services,
            agent: origin.agent.clone(),
            caller: origin.caller.name().map(Into::into),
            asked_on: ChannelKind::of_source(origin.source),
            ..Job::default()
        };
        let event = OneTimeEvent {
            asked_by: origin.scope.initiator.clone(),
            audience: origin.audience(),
            note: "This was asked for earlier, and its time has come.".into(),
        };
        let run = Run::new(&TriggerId::one_time(), due_at, job, to_json(event));
        let row = Event::TriggerScheduled(TriggerScheduled::OneTime(OneTimeRunScheduled {
            trigger_id: run.trigger_id.clone(),
            next_fire_at: due_at,
            prompt: run.job.prompt.clone(),
            asked_in: origin.decision_id.clone(),
            by: run.attribution(),
        }));
        // The run's audience must be known before its first row is written.
        let mut run_origin = origin.clone();
        run_origin.decision_id = run.id.clone().into();
        self.0.memory.record_audience(&run_origin).await.map_err(to_tool_error)?;
        let mut description = self.summarise(&run);
        if let Some(asker) = origin.caller.name()
            && !self.0.channels.can_reach(asker)
        {
            let no_channel = OutboxError::NoChannel(asker.to_owned());
            description.warning = Some(format!(
                "Say now that a reminder cannot reach them, although an action will still be done: {no_channel}"
            ));
        }
        let run = Enqueue { audit_row: Some(NewAuditRow::new(row)), ..Enqueue::new(run, MAX_LATENESS) };
        match self.0.store.write(run).await.map_err(to_tool_error)? {
            Enqueued::Accepted(_) => Ok(description),
            _ => Err(ToolErrorKind::Failed.because("too many runs are waiting; try again later")),
        }
    }

    fn due_at(&self, input: &Input) -> Result<DateTime<Utc>, ToolError> {
        let now = Utc::now();
        let due_at = match (input.in_seconds, &input.at) {
            (Some(seconds), None) => now + Duration::from_secs_f64(seconds.abs()),
            (None, Some(at)) => self.0.home.zone().parse(at)?,
            _ => return Err(ToolErrorKind::Invalid.because("give either in_seconds or at")),
        };
        if !(now..=now + MAX_AHEAD).contains(&due_at) {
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
        let at = self.0.home.zone().format(run.due_at);
        RunSummary { id: run.trigger_id.clone(), at, prompt: run.job.prompt.clone(), warning: None }
    }
}
