//! The rows about triggers, webhooks and runs.

use std::fmt::Display;
use std::net::IpAddr;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attribution, Event, Transcript, some_if_present};
use crate::{DecisionId, TriggerId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TriggerScheduled {
    Cron(CronScheduled),
    OneTime(OneTimeRunScheduled),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CronScheduled {
    pub trigger_id: TriggerId,
    pub cron: String,
    pub timezone: String,
    pub next_fire_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OneTimeRunScheduled {
    pub trigger_id: TriggerId,
    pub next_fire_at: DateTime<Utc>,
    pub prompt: Option<String>,
    /// The decision that called `schedule`.
    #[serde(rename = "asked_in")]
    pub scheduling_decision_id: DecisionId,
    /// The attribution of the scheduled run, not of the decision that asked for it.
    #[serde(flatten)]
    pub attribution: Attribution,
}

/// A trigger with no schedule began to listen for its events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriggerSubscribed {
    pub trigger_id: TriggerId,
    /// `ha_event` or `webhook` for an entry of `triggers.yaml`, and otherwise `automation`.
    #[serde(rename = "source_kind")]
    pub trigger_kind: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriggerRejected {
    /// `None` if the whole file was rejected, or the entry has no id.
    pub trigger_id: Option<TriggerId>,
    pub line: Option<usize>,
    pub error: String,
}

/// One row that summarises `count` similar events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RepeatedEvents<T> {
    #[serde(flatten)]
    pub first_event: T,
    pub count: u64,
    pub first_event_at: String,
    pub last_event_at: String,
}

/// A firing of a trigger that was dropped, and so queued no run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    pub trigger_id: TriggerId,
    pub reason: SuppressionReason,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuppressionReason {
    Cooldown,
    QueueFull,
    /// The run could not be stored.
    DatabaseFailed,
    /// Home Assistant's events came faster than they were read. Some may have been this trigger's.
    #[serde(rename = "overrun")]
    EventsDropped,
    /// Its `mode` is `single`, and a run was in progress.
    AlreadyRunning,
    /// It had as many runs as its `max`.
    MaxRuns,
}

impl SuppressionReason {
    /// Its label in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Cooldown => "cooldown",
            Self::QueueFull => "queue_full",
            Self::DatabaseFailed => "database_failed",
            Self::EventsDropped => "overrun",
            Self::AlreadyRunning => "already_running",
            Self::MaxRuns => "max_runs",
        }
    }
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cooldown => "it was cooling down",
            Self::QueueFull => "too many runs were waiting",
            Self::DatabaseFailed => "the database could not be written",
            Self::EventsDropped => "events came too fast to read",
            Self::AlreadyRunning => "it was already running",
            Self::MaxRuns => "it had as many runs as its max",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WebhookSender {
    pub trigger_id: TriggerId,
    pub source_ip: IpAddr,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WebhookReceived {
    #[serde(flatten)]
    pub sender: WebhookSender,
    #[serde(flatten)]
    pub attribution: Option<Attribution>,
    pub body_bytes: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunStarted {
    pub trigger_id: TriggerId,
    #[serde(flatten)]
    pub attribution: Attribution,
    pub due_at: DateTime<Utc>,
    /// What set it off, in the sender's or Home Assistant's format.
    pub event: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunEnded {
    pub trigger_id: TriggerId,
    /// `None` for a scheduled time that was missed before it became a run.
    #[serde(flatten)]
    pub attribution: Option<Attribution>,
    /// The scheduled time that was missed, if `attribution` is `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<DateTime<Utc>>,
    #[serde(flatten)]
    pub report: RunReport,
}

/// Something that the owner should know of a run which goes on, such as a step whose outcome is unknown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunWarning {
    pub trigger_id: TriggerId,
    #[serde(flatten)]
    pub attribution: Attribution,
    pub warning: String,
}

/// An automation's `caesar.ask` step ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunAskedModel {
    pub trigger_id: TriggerId,
    #[serde(flatten)]
    pub attribution: Attribution,
    #[serde(flatten)]
    pub transcript: Transcript,
    pub reply: Option<String>,
}

/// Automations or triggers kept setting each other off, and were stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriggerQuarantined {
    pub trigger_id: TriggerId,
    /// One lap of the loop. Each set off the next, and the last is the first again.
    #[serde(rename = "chain")]
    pub cycle: Vec<TriggerId>,
}

/// An automation or a trigger was switched on or off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriggerSwitched {
    pub trigger_id: TriggerId,
    pub is_on: bool,
}

/// An imported automation went from Home Assistant to CAESAR, or back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriggerHandedOver {
    pub trigger_id: TriggerId,
    pub run_by: AutomationHost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutomationHost {
    Caesar,
    HomeAssistant,
}

/// What a run did. A run that never began has at most an `error`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    /// How many calls its own steps made, apart from those of a model.
    #[serde(rename = "actions", skip_serializing_if = "Option::is_none")]
    pub step_call_count: Option<usize>,
    /// `Some(None)` if it began and no model replied.
    #[serde(default, deserialize_with = "some_if_present", skip_serializing_if = "Option::is_none")]
    pub reply: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the error is that the day's tokens are spent.
    #[serde(rename = "over_budget", skip_serializing_if = "Option::is_none")]
    pub is_over_token_budget: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal_id: Option<String>,
    /// What was not confirmed, was late, or failed under `continue_on_error`. None of it stopped the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub transcript: Option<Transcript>,
}

impl RunReport {
    pub fn failed(error: impl Display) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    /// Adds what a later step has to report.
    pub fn merge(&mut self, later: Self) {
        if let Some(error) = later.error {
            self.add_error(error);
        }
        self.warnings.extend(later.warnings);
        self.reply = later.reply.or(self.reply.take());
        self.is_over_token_budget = later.is_over_token_budget.or(self.is_over_token_budget);
        self.goal_id = later.goal_id.or(self.goal_id.take());
        self.transcript = later.transcript.or(self.transcript.take());
    }

    /// Keeps any earlier errors.
    pub fn add_error(&mut self, error: impl Display) {
        self.error = Some(match &self.error {
            Some(earlier) => format!("{earlier}; {error}"),
            None => error.to_string(),
        });
    }
}

/// The ways in which a run can end. Each has its own type of row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunEnding {
    Completed,
    Failed,
    TimedOut,
    /// CAESAR stopped after the run had begun to act.
    Interrupted,
    /// It was too late to begin, or to take its next step.
    Missed,
    Cancelled,
}

impl RunEnding {
    pub fn event(self, row: RunEnded) -> Event {
        match self {
            Self::Completed => Event::RunCompleted(row),
            Self::Failed => Event::RunFailed(row),
            Self::TimedOut => Event::RunTimedOut(row),
            Self::Interrupted => Event::RunInterrupted(row),
            Self::Missed => Event::RunMissed(row),
            Self::Cancelled => Event::RunCancelled(row),
        }
    }

    /// Its label in metrics and logs.
    pub fn label(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "error",
            Self::TimedOut => "timeout",
            Self::Interrupted => "interrupted",
            Self::Missed => "missed",
            Self::Cancelled => "cancelled",
        }
    }
}
