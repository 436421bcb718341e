//! The last three steps of a call: the intent row, the call itself, and the result row.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use caesar_config::Policy;
use caesar_store::runs::MarkCallSent;
use caesar_store::{Intent, NewAuditRow, Store};
use caesar_supervisors::Pool;
use caesar_types::event::{Call, CallEnded, CallOutcomeUnknown, Judgement, ServiceCallFields};
use caesar_types::{Event, Outcome, Source, to_json};
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde_json::Value;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::oneshot::{self};
use tracing::Instrument;

use crate::approval::SettleApproval;
use crate::{
    ApprovalError, CallAcceptedSender, CallResult, Effect, Origin, Output, Permit, RegisteredTool,
    ResolvedCall, ServiceBackend, ToolError, ToolErrorKind, ToolSpec, service,
};

static TOOL_CALLS_METRIC: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_tool_calls_total", "Calls that policy allowed.", &["tool", "outcome"])
        .expect("a unique name")
});

/// Exactly what is to be sent, and to whom.
pub(crate) enum Action {
    Tool(Arc<RegisteredTool>, Value),
    Service(Arc<dyn ServiceBackend>, ResolvedCall),
}

impl Action {
    pub(crate) fn input(&self) -> Value {
        match self {
            Self::Tool(_, input) => input.clone(),
            Self::Service(_, call) => to_json(call),
        }
    }

    fn spec(&self) -> &ToolSpec {
        match self {
            Self::Tool(registered, _) => &registered.spec,
            Self::Service(..) => &service::CALL_SERVICE_SPEC,
        }
    }

    /// The only place where a judged call gets its permit.
    async fn perform(
        self,
        origin: Arc<Origin>,
        policy: Arc<Policy>,
        accepted_sender: Option<CallAcceptedSender>,
    ) -> Result<Output, ToolError> {
        match self {
            Self::Tool(registered, input) => {
                registered.tool.call_for_output(Permit::new(input, origin, policy)).await
            }
            Self::Service(backend, call) => {
                backend.call(Permit::new(call, origin, policy), accepted_sender).await.map(Output::Service)
            }
        }
    }
}

/// One allowed call.
pub(crate) struct Dispatch {
    action: Action,
    origin: Arc<Origin>,
    policy: Arc<Policy>,
    needs_intent: bool,
    /// Tells a run that Home Assistant has accepted the call. `Some` only for a run's own step.
    accepted_sender: Option<CallAcceptedSender>,
    recorder: ResultRecorder,
}

impl Dispatch {
    /// `judgement` is `None` for a call that the policy does not judge, such as a notice.
    pub(crate) fn new(
        store: &Store,
        origin: Arc<Origin>,
        policy: Arc<Policy>,
        action: Action,
        judgement: Option<Judgement>,
    ) -> Self {
        let ToolSpec { name, effect, .. } = action.spec();
        let call = Call {
            attribution: origin.attribution(),
            tool: name.clone(),
            input: action.input(),
            judgement: Some(judgement),
        };
        let recorder = ResultRecorder {
            store: store.clone(),
            effect: *effect,
            row: CallEnded::new(call),
            intent: None,
            stage: Stage::NotStarted,
            started_at: Instant::now(),
        };
        Self {
            needs_intent: *effect == Effect::Acts,
            action,
            origin,
            policy,
            accepted_sender: None,
            recorder,
        }
    }

    pub(crate) fn with_service_fields(mut self, fields: ServiceCallFields) -> Self {
        self.recorder.row.service = Some(fields);
        self
    }

    pub(crate) fn with_accepted_sender(self, accepted_sender: Option<CallAcceptedSender>) -> Self {
        Self { accepted_sender, ..self }
    }

    pub(crate) fn without_intent(self) -> Self {
        Self { needs_intent: false, ..self }
    }

    /// Runs in an actor of `pool`, so that an action finishes even if its caller stops waiting.
    pub(crate) async fn run(mut self, pool: &Pool) -> Result<CallResult, ToolError> {
        let (_caller_guard, mut caller_dropped) = oneshot::channel::<()>();
        let work = async move {
            if self.needs_intent {
                self.open_intent().await?;
                if caller_dropped.try_recv() != Err(TryRecvError::Empty) {
                    return Err(ToolErrorKind::Offline.because("nothing was done, because its caller left"));
                }
            }
            self.perform().await
        };
        pool.run_detached(work.in_current_span()).await?
    }

    /// Settles the approval in the same commit as the intent row, so that a crash cannot leave a call
    /// approved and unrecorded. Only one of two approvers gets past that commit.
    pub(crate) async fn run_approved(
        mut self,
        approval: SettleApproval,
    ) -> Result<CallResult, ApprovalError> {
        // Until the approval is settled, there is no call to record.
        self.recorder.stage = Stage::NothingToRecord;
        let ResultRecorder { store, row: CallEnded { call, .. }, .. } = &self.recorder;
        if self.needs_intent {
            self.recorder.intent =
                Some(store.open_intent(approval, &call.attribution, &call.tool, &call.input).await??);
        } else {
            store.write(approval).await??;
        }
        self.perform().await.map_err(|error| ApprovalError::ApprovedCallFailed(error.into()))
    }

    async fn open_intent(&mut self) -> Result<(), ToolError> {
        let ResultRecorder { store, row: CallEnded { call, .. }, .. } = &self.recorder;
        let mark = MarkCallSent(self.origin.decision_id.run().cloned().zip(self.origin.call_number));
        let written = store.open_intent(mark, &call.attribution, &call.tool, &call.input).await;
        self.recorder.intent = Some(written.map_err(unrecorded_error)?.map_err(unrecorded_error)?);
        Ok(())
    }

    async fn perform(self) -> Result<CallResult, ToolError> {
        let Self { action, origin, policy, accepted_sender, mut recorder, .. } = self;
        let is_run_step = accepted_sender.is_some();
        recorder.stage = Stage::Started;
        // A chat's own final row follows shortly, and the row of a read can share its commit.
        let is_in_chat = matches!(origin.source, Source::Chat | Source::OpenAi | Source::Ollama);
        let result = action
            .perform(origin, policy, accepted_sender)
            .await
            .map_err(|error| recorder.explain_unknown_outcome(error));
        let rows = recorder.result_rows(result.as_ref());
        let mut audit_log_id = None;
        match recorder.intent.take() {
            Some(intent) if is_run_step => recorder.store.close_intent_with_next_commit(intent, rows),
            // The action has happened, so a row that fails must not make it look as if it had not.
            Some(intent) => audit_log_id = recorder.store.close_intent(intent, rows).await.ok(),
            None if is_in_chat || is_run_step => recorder.store.record_with_next_commit(rows),
            None => recorder.store.record_later(rows),
        }
        Ok(CallResult { output: result?, audit_log_id })
    }
}

fn unrecorded_error(error: impl std::fmt::Display) -> ToolError {
    ToolErrorKind::IntentNotRecorded
        .because(format!("nothing was done, because it could not be recorded: {error}"))
}

/// Writes a call's one result row, even if the call is dropped. If it is not known whether the call took
/// effect, a `tool.outcome_unknown` row is written first.
struct ResultRecorder {
    store: Store,
    effect: Effect,
    row: CallEnded,
    intent: Option<Intent>,
    stage: Stage,
    started_at: Instant,
}

/// How far the call has got, which decides the row that is written if it is dropped.
enum Stage {
    NotStarted,
    Started,
    /// No row is to be written on drop: the result rows are made, or the approval is not yet settled.
    NothingToRecord,
}

impl ResultRecorder {
    /// A read that got no answer has simply failed. An action may have happened.
    fn explain_unknown_outcome(&self, error: ToolError) -> ToolError {
        match (error.kind, self.effect) {
            (ToolErrorKind::OutcomeUnknown, Effect::Reads) => ToolErrorKind::Failed.because(error),
            (ToolErrorKind::OutcomeUnknown, Effect::Acts) => ToolErrorKind::OutcomeUnknown
                .because(format!("{error}; it may have taken effect, so check before trying again")),
            _ => error,
        }
    }

    fn result_rows(&mut self, result: Result<&Output, &ToolError>) -> Vec<NewAuditRow> {
        self.stage = Stage::NothingToRecord;
        let outcome = result.map_or_else(ToolError::outcome, Output::outcome);
        let row = CallEnded {
            success: Some(result.is_ok()),
            outcome: Some(outcome),
            duration_ms: Some(self.started_at.elapsed().as_millis() as u64),
            result: result.ok().map(Output::to_json),
            error: result.err().map(ToString::to_string),
            ..self.row.clone()
        };
        let label = match outcome {
            Outcome::Unknown => "unknown",
            Outcome::Failed => "error",
            _ => "ok",
        };
        TOOL_CALLS_METRIC.with_label_values(&[row.call.tool.as_str(), label]).inc();
        tracing::debug!(tool = row.call.tool, outcome = label, "called a tool");

        let mut events = Vec::new();
        if outcome == Outcome::Unknown {
            events
                .push(Event::ToolOutcomeUnknown(CallOutcomeUnknown { ended: row.clone(), abandoned: None }));
        }
        events.push(if row.service.is_some() { Event::ServiceCalled(row) } else { Event::ToolCalled(row) });
        events.into_iter().map(NewAuditRow::new).collect()
    }
}

impl Drop for ResultRecorder {
    fn drop(&mut self) {
        let error = match self.stage {
            Stage::NothingToRecord => return,
            Stage::Started => self
                .explain_unknown_outcome(ToolErrorKind::OutcomeUnknown.because("the call was interrupted")),
            Stage::NotStarted => {
                // `service.called` is only for what was sent.
                self.row.service = None;
                ToolErrorKind::Offline.because("the call was never made")
            }
        };
        let rows = self.result_rows(Err(&error));
        match self.intent.take() {
            Some(intent) => self.store.close_intent_later(intent, rows),
            None => self.store.record_later(rows),
        }
    }
}
