//! The `schedule` tool: a stored, one-time run with no more rights than its asker had.

use std::time::Duration;

use async_trait::async_trait;
use caesar_config::triggers::Job;
use caesar_gate::{Effect, Failure, NameTaken, Origin, Permit, Tool, ToolError, ToolSpec};
use caesar_store::runs::{Enqueue, Enqueued, Run};
use caesar_store::{Entry, StoreError};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::Brain;

/// No id in `triggers.yaml` can hold a colon.
pub const ONE_TIME_PREFIX: &str = "once:";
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
    action: String,
    prompt: String,
    in_seconds: Option<f64>,
    at: Option<String>,
    id: String,
}

struct Schedule(Brain);

#[async_trait]
impl Tool for Schedule {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let (input, origin): (Input, _) = (permit.parse()?, permit.origin());
        let mut pending = self.0.store.reader().queued_runs(ONE_TIME_PREFIX).await.map_err(failed)?;
        let is_callers =
            |run: &&Run| run.job.caller.as_deref().unwrap_or_default() == origin.audience().caller();
        let is_full = pending.iter().filter(is_callers).count() >= MAX_PENDING;
        // A trigger sees only its own, so that a webhook cannot read or cancel the household's.
        pending
            .retain(|run| origin.trigger.as_ref().is_none_or(|trigger| run.event["asked_by"] == **trigger));
        pending
            .retain(|run| origin.audience().may_recall(run.event["audience"].as_str().unwrap_or_default()));
        match input.action.as_str() {
            "list" => {
                Ok(json!({"scheduled": pending.iter().map(|run| self.describe(run)).collect::<Value>()}))
            }
            "cancel" => self.cancel(&pending, &input.id).await,
            _ if is_full => {
                Err(Failure::Failed.because(format!("{MAX_PENDING} runs are already waiting; cancel some")))
            }
            _ => self.create(input, origin).await,
        }
    }
}

impl Schedule {
    async fn create(&self, input: Input, origin: &Origin) -> Result<Value, ToolError> {
        if origin.trigger.as_ref().is_some_and(|trigger| trigger.starts_with(ONE_TIME_PREFIX)) {
            return Err(Failure::Invalid
                .because("this is the scheduled run, so do it now; it cannot schedule another"));
        }
        if input.prompt.trim().is_empty() {
            return Err(Failure::Invalid.because("say in `prompt` what to do then"));
        }
        let due_at = self.due_at(&input)?;
        let (tools, services) = (origin.limits.tools.clone(), origin.limits.services.clone());
        let job = Job {
            prompt: Some(input.prompt),
            max_runtime_seconds: Job::DEFAULT_RUNTIME_SECONDS,
            tools,
            services,
            agent: origin.agent.clone(),
            caller: Some(&origin.caller)
                .filter(|caller| !caller.is_owner())
                .map(|caller| caller.name.clone()),
            ..Job::default()
        };
        let id = format!("{ONE_TIME_PREFIX}{:.8}", Uuid::new_v4().simple().to_string());
        let event = json!({
            "asked_by": origin.trigger,
            "audience": origin.audience().0,
            "note": "This was asked for earlier, and its time has come.",
        });
        let run = Run::new(&id, due_at, job, event);
        let row = json!({
            "trigger_id": id,
            "next_fire_at": due_at,
            "prompt": run.job.prompt,
            "asked_in": origin.decision_id,
        "decision_id": run.decision_id,
        });
        // Its first rows are written before it begins.
        self.0
            .memory
            .confine(&Origin { decision_id: run.decision_id.clone(), ..origin.clone() })
            .await
            .map_err(failed)?;
        let description = self.describe(&run);
        let run =
            Enqueue { receipt: Some(Entry::new("trigger.scheduled", row)), ..Enqueue::new(run, PATIENCE) };
        match self.0.store.write(run).await.map_err(failed)? {
            Enqueued::Accepted { .. } => Ok(description),
            _ => Err(Failure::Failed.because("too many runs are waiting; try again later")),
        }
    }

    fn due_at(&self, input: &Input) -> Result<DateTime<Utc>, ToolError> {
        let now = Utc::now();
        let due_at = match (input.in_seconds, &input.at) {
            (Some(seconds), None) => now + Duration::from_secs_f64(seconds.abs()),
            (None, Some(at)) => self.0.surroundings.parse_time(at)?,
            _ => return Err(Failure::Invalid.because("give either in_seconds or at")),
        };
        let is_ahead = (now..=now + MAX_AHEAD).contains(&due_at);
        is_ahead
            .then_some(due_at)
            .ok_or_else(|| Failure::Invalid.because("the time must be within the coming year"))
    }

    async fn cancel(&self, pending: &[Run], id: &str) -> Result<Value, ToolError> {
        match pending.iter().find(|run| run.trigger_id == id) {
            Some(run) if self.0.store.write(run.cancel()).await.map_err(failed)? => {
                Ok(json!({"cancelled": self.describe(run)}))
            }
            _ => Err(Failure::NotFound.because("nothing with that id is waiting; list them to see")),
        }
    }

    fn describe(&self, run: &Run) -> Value {
        let at = run
            .due_at
            .with_timezone(self.0.surroundings.now().offset())
            .to_rfc3339_opts(SecondsFormat::Secs, true);
        json!({"id": run.trigger_id, "at": at, "prompt": run.job.prompt})
    }
}

fn failed(error: StoreError) -> ToolError {
    Failure::Failed.because(error)
}
