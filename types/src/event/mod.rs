//! The rows of the audit log. `docs/audit.md` describes their JSON, which only ever gains fields.
//!
//! A field that an older version did not write is an `Option` or has a default.

mod call;
mod memory;
mod message;
mod run;
mod system;
mod transcript;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use self::call::*;
pub use self::memory::*;
pub use self::message::*;
pub use self::run::*;
pub use self::system::*;
pub use self::transcript::*;
use crate::{DecisionId, Outcome, RunId, Source, to_json};

/// Declares [`Event`] and [`EventType`] from one table of names, variants and payloads.
macro_rules! events {
    ($($name:literal => $variant:ident($payload:ty),)*) => {
        /// One row of the audit log, without its id and time.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Event {
            $($variant($payload),)*
            /// A plugin's own row, or one whose type or shape this version does not know.
            Other { event_type: String, payload: Value },
        }

        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum EventType {
            $($variant,)*
        }

        impl EventType {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As it stands in the `event_type` column.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl Event {
            /// Never fails: a row that cannot be read is [`Other`](Self::Other).
            pub fn read(event_type: &str, payload: Value) -> Self {
                let known = match event_type {
                    $($name => <$payload>::deserialize(&payload).ok().map(Self::$variant),)*
                    _ => None,
                };
                known.unwrap_or_else(|| Self::Other { event_type: event_type.to_owned(), payload })
            }

            /// The `event_type` and `payload` columns.
            pub fn into_columns(self) -> (String, Value) {
                match self {
                    $(Self::$variant(payload) => ($name.to_owned(), to_json(payload)),)*
                    Self::Other { event_type, payload } => (event_type, payload),
                }
            }
        }
    };
}

events! {
    "chat.completed" => ChatCompleted(ChatEnded),
    "chat.failed" => ChatFailed(ChatEnded),
    "tool.intent" => ToolIntent(CallIntent),
    "tool.called" => ToolCalled(CallEnded),
    "tool.outcome_unknown" => ToolOutcomeUnknown(CallOutcomeUnknown),
    "tool.denied" => ToolDenied(ToolDenied),
    "service.called" => ServiceCalled(CallEnded),
    "policy.denied" => ServiceDenied(ServiceDenied),
    "approval.requested" => ApprovalRequested(ApprovalRequested),
    "approval.approved" => ApprovalApproved(ApprovalSettled),
    "approval.denied" => ApprovalDenied(ApprovalSettled),
    "approval.expired" => ApprovalExpired(ApprovalSettled),
    "message.sent" => MessageSent(DeliveryEnded),
    "message.failed" => MessageFailed(DeliveryEnded),
    "message.answered" => MessageAnswered(MessageAnswered),
    "message.ignored" => MessageIgnored(MessageIgnored),
    "trigger.scheduled" => TriggerScheduled(TriggerScheduled),
    "trigger.subscribed" => TriggerSubscribed(TriggerSubscribed),
    "trigger.rejected" => TriggerRejected(TriggerRejected),
    "trigger.suppressed" => TriggerSuppressed(RepeatedEvents<Suppression>),
    "trigger.fired" => RunStarted(RunStarted),
    "trigger.completed" => RunCompleted(RunEnded),
    "trigger.error" => RunFailed(RunEnded),
    "trigger.timeout" => RunTimedOut(RunEnded),
    "trigger.interrupted" => RunInterrupted(RunEnded),
    "trigger.missed" => RunMissed(RunEnded),
    "trigger.cancelled" => RunCancelled(RunEnded),
    "trigger.warning" => RunWarning(RunWarning),
    "trigger.asked" => RunAskedModel(RunAskedModel),
    "trigger.quarantined" => TriggerQuarantined(TriggerQuarantined),
    "trigger.switched" => TriggerSwitched(TriggerSwitched),
    "trigger.handed_over" => TriggerHandedOver(TriggerHandedOver),
    "webhook.received" => WebhookReceived(WebhookReceived),
    "webhook.unauthorized" => WebhookUnauthorized(RepeatedEvents<WebhookSender>),
    "webhook.unknown_trigger" => WebhookUnknownTrigger(RepeatedEvents<WebhookSender>),
    "goal.started" => GoalStarted(GoalStarted),
    "goal.attempted" => GoalAttempted(GoalAttempted),
    "goal.ended" => GoalEnded(GoalEnded),
    "plugin.load.succeeded" => PluginLoaded(PluginLoaded),
    "plugin.load.rejected" => PluginRejected(PluginRejected),
    "legion.worker.joined" => WorkerJoined(WorkerJoined),
    "legion.worker.left" => WorkerLeft(WorkerLeft),
    "legion.worker.refused" => WorkerRefused(WorkerRefused),
    "legion.dispatched" => RemoteTaskDispatched(RemoteTaskDispatched),
    "memory.fact.added" => FactAdded(FactSet),
    "memory.fact.updated" => FactUpdated(FactSet),
    "memory.fact.confirmed" => FactConfirmed(FactSet),
    "memory.fact.user_edited" => FactEditedByOwner(FactSet),
    "memory.fact.deleted" => FactDeleted(FactDeleted),
    "memory.fact.user_deleted" => FactDeletedByOwner(FactDeleted),
    "memory.episode.added" => EpisodeAdded(EpisodeAdded),
    "memory.retention_sweep" => RetentionSwept(RetentionSwept),
    "memory.retention_held" => RetentionSweepSkipped(RetentionSweepSkipped),
    "settings.updated" => SettingUpdated(SettingUpdated),
    "llm.called" => PluginAskedModel(PluginAskedModel),
    "llm.budget_spent" => BudgetSpent(BudgetSpent),
    "policy.reloaded" => PolicyReloaded(PolicyReloaded),
    "policy.rejected" => PolicyRejected(FileRejected),
    "agents.reloaded" => AgentsReloaded(AgentsReloaded),
    "agents.rejected" => AgentsRejected(FileRejected),
    "actor.restarted" => ActorRestarted(ActorCrashed),
    "actor.quarantined" => ActorQuarantined(ActorCrashed),
    "actor.stop_unconfirmed" => ActorStopUnconfirmed(ActorStopUnconfirmed),
    "ha.subscription.opened" => HomeConnected(HomeConnected),
    "ha.subscription.reconnected" => HomeReconnected(HomeConnected),
    "ha.subscription.closed" => HomeDisconnected(HomeDisconnected),
}

/// The fields that every row of a decision has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub decision_id: DecisionId,
    /// `owner` or a named caller. `None` when the request had no token, as for a trigger.
    pub caller: Option<String>,
    pub source: Option<Source>,
}

impl Attribution {
    pub fn for_run(run: &RunId, caller: Option<String>) -> Self {
        Self { decision_id: run.clone().into(), caller, source: Some(Source::Trigger) }
    }
}

impl Event {
    /// `None` for a row that is no part of a decision.
    pub fn attribution(&self) -> Option<&Attribution> {
        match self {
            Self::ChatCompleted(row) | Self::ChatFailed(row) => Some(&row.attribution),
            Self::ApprovalApproved(row) | Self::ApprovalDenied(row) | Self::ApprovalExpired(row) => {
                Some(&row.attribution)
            }
            Self::ToolIntent(row) => Some(&row.attribution),
            Self::MessageSent(row) | Self::MessageFailed(row) => Some(&row.attribution),
            Self::MessageAnswered(row) => Some(&row.attribution),
            Self::TriggerScheduled(TriggerScheduled::OneTime(row)) => Some(&row.attribution),
            Self::RunStarted(row) => Some(&row.attribution),
            Self::RunWarning(row) => Some(&row.attribution),
            Self::RunAskedModel(row) => Some(&row.attribution),
            Self::WebhookReceived(row) => row.attribution.as_ref(),
            Self::GoalStarted(row) => Some(&row.attribution),
            Self::GoalAttempted(row) => Some(&row.attribution),
            Self::GoalEnded(row) => Some(&row.started.attribution),
            Self::RemoteTaskDispatched(row) => Some(&row.attribution),
            _ => match self.call() {
                Some(call) => Some(&call.attribution),
                None => self.run_ended()?.attribution.as_ref(),
            },
        }
    }

    pub fn decision_id(&self) -> Option<&DecisionId> {
        self.attribution().map(|attribution| &attribution.decision_id)
    }

    /// The call that this row gives a verdict or a result for.
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::ToolCalled(row) | Self::ServiceCalled(row) => Some(&row.call),
            Self::ToolOutcomeUnknown(row) => Some(&row.ended.call),
            Self::ToolDenied(row) => Some(&row.call),
            Self::ServiceDenied(row) => Some(&row.call),
            Self::ApprovalRequested(row) => Some(&row.call),
            _ => None,
        }
    }

    /// How the [call](Self::call) ended.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::ToolCalled(row) | Self::ServiceCalled(row) => Some(row.outcome()),
            Self::ToolOutcomeUnknown(_) => Some(Outcome::Unknown),
            Self::ToolDenied(_) | Self::ServiceDenied(_) => Some(Outcome::Denied),
            Self::ApprovalRequested(_) => Some(Outcome::AwaitsApproval),
            _ => None,
        }
    }

    /// `Some` for the final row of a run, however it ended.
    pub fn run_ended(&self) -> Option<&RunEnded> {
        match self {
            Self::RunCompleted(row)
            | Self::RunFailed(row)
            | Self::RunTimedOut(row)
            | Self::RunInterrupted(row)
            | Self::RunMissed(row)
            | Self::RunCancelled(row) => Some(row),
            _ => None,
        }
    }

    /// `Some` for the final row of a chat turn, a goal's attempt, a `caesar.ask` step, or a run that asked a model.
    pub fn transcript(&self) -> Option<&Transcript> {
        match self {
            Self::ChatCompleted(row) | Self::ChatFailed(row) => Some(&row.transcript),
            Self::GoalAttempted(row) => Some(&row.transcript),
            Self::RunAskedModel(row) => Some(&row.transcript),
            _ => self.run_ended()?.report.transcript.as_ref(),
        }
    }

    pub fn reply(&self) -> Option<&str> {
        match self {
            Self::ChatCompleted(row) => row.reply.as_deref(),
            Self::GoalAttempted(row) => row.reply.as_deref(),
            Self::RunAskedModel(row) => row.reply.as_deref(),
            _ => self.run_ended()?.report.reply.as_ref()?.as_deref(),
        }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::ChatFailed(row) => row.error.as_deref(),
            Self::MessageFailed(row) => row.error.as_deref(),
            Self::ToolCalled(row) | Self::ServiceCalled(row) => row.error.as_deref(),
            Self::ToolOutcomeUnknown(row) => row.ended.error.as_deref(),
            Self::TriggerRejected(row) => Some(&row.error),
            Self::GoalAttempted(row) => row.error.as_deref(),
            Self::RemoteTaskDispatched(row) => row.error.as_deref(),
            Self::PolicyRejected(row) | Self::AgentsRejected(row) => Some(&row.error),
            Self::ActorRestarted(row) | Self::ActorQuarantined(row) => Some(&row.error),
            _ => self.run_ended()?.report.error.as_deref(),
        }
    }
}

/// For a field where `null` differs from absent: with `#[serde(default)]`, only absent is `None`.
fn some_if_present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}
