//! The `schedule` tool: a stored, one-time run with no more rights than its asker had.

use std::time::Duration;

use async_trait::async_trait;
use caesar_config::triggers::Job;
use caesar_gate::{Effect, Failure, NameTaken, Origin, Permit, Tool, ToolError, ToolSpec};
use caesar_store::runs::{Enqueue, Enqueued, Run};
use caesar_store::{Entry, StoreError};
use caesar_types::event::{OneTimeRunScheduled, TriggerScheduled};
use caesar_types::{Audience, Event, Initiator, OWNER, TriggerId, to_json};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Brain;

/// For each caller.
const MAX_PENDING: usize = 100;
const MAX_AHEAD: TimeDelta = TimeDelta::days(366);
/// After this long, "turn off the fan" is no longer what anybody wants.
const PATIENCE: Duration = Duration::from_secs(3600);

impl Brain {
    pub fn register_tools(&self) -> Result<(), NameTaken> {
        let schema = json!({
            "type": "object",
            "properties": {
                "action": {"type": "string", "enum": ["create", "list", "cancel"], "description": "Default: create"},
                "prompt": {"type": "string", "maxLength": 2000, "description": "What to do then, complete in itself"},
                "in_seconds": {"type": "number", "minimum": 0, "maximum": MAX_AHEAD.num_seconds()},
                "at": {"type": "string", "description": "Or a local ISO 8601 time"},
                "id": {"type": "string", "description": "Which one to cancel"},
            },
            "additionalProperties": false,
        });
        let description = "Does something once at a later time, or lists or cancels what is waiting.";
        self.gate
            .catalogue()
            .register(ToolSpec::new("schedule", Effect::Acts, description, schema), Schedule(self.clone()))
    }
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
    Scheduled(Vec<Described>),
    Cancelled(Described),
    #[serde(untagged)]
    Created(Described),
}

#[derive(Serialize)]
struct Described {
    id: TriggerId,
    at: String,
    prompt: Option<String>,
}

/// The `event` of a one-time run. It is stored with the run.
#[derive(Serialize, Deserialize)]
struct OneTimeEvent {
    asked_by: Option<Initiator>,
    audience: Audience,
    note: String,
}

struct Schedule(Brain);

#[async_trait]
impl Tool for Schedule {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, origin): (Input, _) = (permit.parse()?, permit.origin());
        let mut pending = self.0.store.reader().one_time_runs().await.map_err(failed)?;
        let is_callers = |run: &&Run| run.job.caller.as_deref().unwrap_or(OWNER) == origin.caller.acts_as();
        let is_full = pending.iter().filter(is_callers).count() >= MAX_PENDING;
        pending.retain(|run| may_see(origin, run));
        let output = match input.action {
            Operation::List => Output::Scheduled(pending.iter().map(|run| self.describe(run)).collect()),
            Operation::Cancel => Output::Cancelled(self.cancel(&pending, &input.id).await?),
            Operation::Create if is_full => {
                return Err(
                    Failure::Failed.because(format!("{MAX_PENDING} runs are already waiting; cancel some"))
                );
            }
            Operation::Create => Output::Created(self.create(input, origin).await?),
        };
        Ok(to_json(output))
    }
}

/// A trigger sees only its own, so that a webhook cannot read or cancel the household's.
fn may_see(origin: &Origin, run: &Run) -> bool {
    let Ok(event) = OneTimeEvent::deserialize(&run.event) else { return false };
    let initiator = &origin.scope.initiator;
    (initiator.is_none() || *initiator == event.asked_by) && origin.audience().may_recall(&event.audience)
}

impl Schedule {
    async fn create(&self, input: Input, origin: &Origin) -> Result<Described, ToolError> {
        if let Some(Initiator::OneTimeRun(_)) = origin.scope.initiator {
            return Err(Failure::Invalid
                .because("this is the scheduled run, so do it now; it cannot schedule another"));
        }
        if input.prompt.trim().is_empty() {
            return Err(Failure::Invalid.because("say in `prompt` what to do then"));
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
        let mut of_run = origin.clone();
        of_run.decision_id = run.id.clone().into();
        self.0.memory.confine(&of_run).await.map_err(failed)?;
        let description = self.describe(&run);
        let run = Enqueue { receipt: Some(Entry::new(row)), ..Enqueue::new(run, PATIENCE) };
        match self.0.store.write(run).await.map_err(failed)? {
            Enqueued::Accepted(_) => Ok(description),
            _ => Err(Failure::Failed.because("too many runs are waiting; try again later")),
        }
    }

    fn due_at(&self, input: &Input) -> Result<DateTime<Utc>, ToolError> {
        let now = Utc::now();
        let due_at = match (input.in_seconds, &input.at) {
            (Some(seconds), None) => now + Duration::from_secs_f64(seconds.abs()),
            (None, Some(at)) => self.0.home.parse_time(at)?,
            _ => return Err(Failure::Invalid.because("give either in_seconds or at")),
        };
        let is_ahead = (now..=now + MAX_AHEAD).contains(&due_at);
        is_ahead
            .then_some(due_at)
            .ok_or_else(|| Failure::Invalid.because("the time must be within the coming year"))
    }

    async fn cancel(&self, pending: &[Run], id: &str) -> Result<Described, ToolError> {
        match pending.iter().find(|run| *run.trigger_id == *id) {
            Some(run) if self.0.store.write(run.cancel()).await.map_err(failed)? => Ok(self.describe(run)),
            _ => Err(Failure::NotFound.because("nothing with that id is waiting; list them to see")),
        }
    }

    fn describe(&self, run: &Run) -> Described {
        let at =
            run.due_at.with_timezone(self.0.home.now().offset()).to_rfc3339_opts(SecondsFormat::Secs, true);
        Described { id: run.trigger_id.clone(), at, prompt: run.job.prompt.clone() }
    }
}

fn failed(error: StoreError) -> ToolError {
    let kind = if let StoreError::Unconfirmed = error { Failure::Unknown } else { Failure::Failed };
    kind.because(error)
}
