//! What goes into the engine, and what comes out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::triggers::Job;
use caesar_types::event::{RunEnding, RunReport, SuppressionReason};
use caesar_types::{ChangeContext, EntityId, EntityState, Event, HomeEvent, RunId, TriggerId};
use chrono::{DateTime, Utc};
use serde_json::Value as Json;

use crate::{Call, CallUpdate, Definition, DelegatedRequest, Registries, Subscription};

pub enum Input {
    /// Only time has passed.
    Tick,
    /// The whole house afresh: the link has come up, or some changes were missed.
    Connected {
        states: Vec<Arc<EntityState>>,
        registries: Arc<dyn Registries>,
    },
    Disconnected,
    /// It decides what the automations that were asked for in a chat can see.
    PolicyChanged(Arc<caesar_config::Policy>),
    RegistriesChanged(Arc<dyn Registries>),
    StateChanged(Arc<EntityState>),
    EntityRemoved(EntityId),
    Event(Arc<HomeEvent>),
    /// A trigger that Home Assistant watches has fired, with this `trigger` variable.
    DelegatedTriggerFired {
        subscription: Subscription,
        trigger: Json,
        context: ChangeContext,
    },
    /// Every subscription that Home Assistant now has, or has refused.
    SubscriptionResults(HashMap<Subscription, Result<(), String>>),
    /// A call is on its way to Home Assistant for a run, from one of its steps or from its model.
    CallSent(RunId),
    /// That call is over. Changes that it caused have this context id, if Home Assistant answered.
    CallNoLongerInFlight(RunId, Option<String>),
    CallUpdate(CallId, CallUpdate),
    /// The answer to an [`Effect::Delegate`]. `None` if the link dropped, so that it must be asked again.
    DelegatedResult(CallId, Option<Result<Json, String>>),
    /// Runs from the queue, and the triggers that have more waiting there.
    FromQueue {
        runs: Vec<QueuedRun>,
        backlog: Vec<TriggerId>,
    },
}

/// A run that was accepted into the queue: for a schedule, a webhook or a request, or behind another.
#[derive(Debug, Clone)]
pub struct QueuedRun {
    pub id: RunId,
    pub trigger_id: TriggerId,
    pub due_at: DateTime<Utc>,
    pub expires_at: DateTime<Utc>,
    pub job: Job,
    pub event: Json,
}

/// One call or delegated request of one run.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CallId {
    pub run: RunId,
    /// Its place among the run's calls and delegated requests, from 1.
    pub number: u32,
}

/// Something to be done. What [`Engine::take_pending_writes`](super::Engine::take_pending_writes) gives at the
/// same moment must be on disk before a call is made.
#[derive(Debug)]
pub enum Effect {
    Call(CallRequest),
    Delegate(CallId, DelegatedRequest),
    /// Report the answer to this approval as the end of the call.
    AwaitApproval {
        id: CallId,
        approval_id: String,
        waits_for_script: bool,
    },
    /// Report the answer to this call's buttons as its end. With the approval that its message waits for, if any.
    AwaitButton(CallId, Option<String>),
    Audit(Event),
    RunFinished(FinishedRun),
    /// Put a run of an entry of `triggers.yaml` in the queue, which applies its cooldown and its limits.
    Enqueue {
        id: RunId,
        definition: Arc<Definition>,
        due_at: DateTime<Utc>,
        event: Json,
    },
    /// A firing started no run. `is_silent` is `max_exceeded: silent`.
    FiringDropped {
        id: TriggerId,
        reason: SuppressionReason,
        is_silent: bool,
    },
}

#[derive(Debug)]
pub struct CallRequest {
    pub id: CallId,
    pub definition: Arc<Definition>,
    pub call: Call,
    /// What is left of a job's `max_runtime_seconds`.
    pub time_limit: Option<Duration>,
}

#[derive(Debug, Clone)]
pub struct FinishedRun {
    pub id: RunId,
    pub trigger_id: TriggerId,
    pub caller: Option<String>,
    pub ending: RunEnding,
    pub report: RunReport,
    pub is_from_queue: bool,
    /// The approvals that it was waiting for, which are to be withdrawn.
    pub approval_ids: Vec<String>,
}
