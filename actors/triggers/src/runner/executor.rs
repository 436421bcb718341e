//! Makes a step's call through the gate, and tells the engine what came of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use caesar_automation::{
    Call, CallId, CallOutcome, CallRequest, CallUpdate, DelegatedRequest, FinishedCall, Input,
};
use caesar_brain::{Brain, BrainError};
use caesar_channels::Channels;
use caesar_config::template::{LonePlaceholder, fill};
use caesar_config::triggers::Action;
use caesar_gate::{CallResult, Gate, GateError, Origin, Output, ToolErrorKind, outcome_of};
use caesar_goals::Goals;
use caesar_home::Home;
use caesar_store::Store;
use caesar_types::event::RunReport;
use caesar_types::{CALL_SERVICE, EntityOutcome, FIRE_EVENT, Outcome, ServiceReport, to_json};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::timeout;
use tracing::Instrument;

/// Each kind of step has its own concurrency limit, so a slow model or plugin cannot delay a service call.
const MAX_CONCURRENT_SERVICE_CALLS: usize = 128;
const MAX_CONCURRENT_TOOL_CALLS: usize = 128;
const MAX_CONCURRENT_MODEL_STEPS: usize = 16;
const MAX_CONCURRENT_HOME_QUERIES: usize = 16;

/// The subsystems that carry out steps.
#[derive(Clone)]
pub struct StepHandles {
    pub gate: Gate,
    pub brain: Brain,
    pub goals: Goals,
    pub channels: Channels,
}

#[derive(Clone)]
pub(super) struct StepExecutor(Arc<ExecutorState>);

pub(super) struct ExecutorState {
    pub(super) step_handles: StepHandles,
    pub(super) store: Store,
    pub(super) home: Option<Home>,
    engine_inputs: mpsc::Sender<Input>,
    service_semaphore: Semaphore,
    tool_semaphore: Semaphore,
    pub(super) model_semaphore: Semaphore,
    home_query_semaphore: Semaphore,
}

/// What a job's action gave, for the model that comes after it.
#[derive(Serialize)]
struct ActionResult<'a> {
    tool: &'a str,
    #[serde(flatten)]
    output: ActionOutput,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ActionOutput {
    Result(Value),
    /// The call awaits a person's approval. Holds the message that says so.
    #[serde(rename = "waiting")]
    AwaitsApproval(String),
    Error(String),
}

/// Whether a call will probably ask for a commit straight away.
pub(super) fn writes_intent_at_once(request: &CallRequest) -> bool {
    match &request.call {
        Call::Service(_) => true,
        Call::JobAction { action, .. } => action.tool == CALL_SERVICE,
        _ => false,
    }
}

impl StepExecutor {
    pub(super) fn new(
        step_handles: StepHandles,
        store: Store,
        home: Option<Home>,
        engine_inputs: mpsc::Sender<Input>,
    ) -> Self {
        Self(Arc::new(ExecutorState {
            step_handles,
            store,
            home,
            engine_inputs,
            service_semaphore: Semaphore::new(MAX_CONCURRENT_SERVICE_CALLS),
            tool_semaphore: Semaphore::new(MAX_CONCURRENT_TOOL_CALLS),
            model_semaphore: Semaphore::new(MAX_CONCURRENT_MODEL_STEPS),
            home_query_semaphore: Semaphore::new(MAX_CONCURRENT_HOME_QUERIES),
        }))
    }

    pub(super) async fn execute(self, request: CallRequest) {
        let (id, span) = (request.id.clone(), tracing::info_span!("run", decision_id = %request.id.run));
        // Boxed, because thousands of calls may be waiting for a slot.
        let finished_call = Box::pin(self.0.call(request)).instrument(span).await;
        self.0.send_call_update(&id, CallUpdate::Ended(finished_call.into())).await;
    }

    pub(super) async fn resume_approval(self, id: CallId, approval_id: String, waits_for_script: bool) {
        let result = self.0.step_handles.gate.approval_answers().wait_for(&approval_id).await;
        self.0.send_call_update(&id, outcome_of_approval(result, waits_for_script).into()).await;
    }

    pub(super) async fn resume_button_wait(self, id: CallId, approval_id: Option<String>) {
        let waits_for_script = false;
        let send_outcome = match approval_id {
            Some(approval_id) => outcome_of_approval(
                self.0.step_handles.gate.approval_answers().wait_for(&approval_id).await,
                waits_for_script,
            ),
            None => CallOutcome::Unknown("CAESAR stopped".into()),
        };
        self.0.send_call_update(&id, self.0.wait_for_button_answer(&id, send_outcome).await.into()).await;
    }

    pub(super) async fn evaluate_in_home_assistant(self, id: CallId, request: DelegatedRequest) {
        let answer = match &self.0.home {
            None => Some(Err("it needs Home Assistant, which is not set up".into())),
            Some(home) => {
                let _slot = self.0.home_query_semaphore.acquire().await;
                home.until_link_takes_commands().await;
                match home.evaluate_delegated(request).await {
                    Err(error) if error.was_not_sent() || !home.is_connected() => None,
                    answer => Some(answer.map_err(|error| error.message)),
                }
            }
        };
        let _ = self.0.engine_inputs.send(Input::DelegatedResult(id, answer)).await;
    }
}

impl ExecutorState {
    async fn send_call_update(&self, id: &CallId, update: CallUpdate) {
        let _ = self.engine_inputs.send(Input::CallUpdate(id.clone(), update)).await;
    }

    async fn call(&self, CallRequest { id, definition, call, time_limit }: CallRequest) -> FinishedCall {
        let options = &definition.options;
        let mut origin = match self
            .step_handles
            .brain
            .origin_of_run(
                &id.run,
                options.limits.clone(),
                options.caller.as_deref(),
                options.agent.as_deref(),
            )
            .await
        {
            Ok(origin) => origin,
            Err(BrainError::Store(_)) => return CallOutcome::NotSent.into(),
            Err(error) => return CallOutcome::Misconfigured(error.to_string()).into(),
        };
        origin.call_number = Some(id.number);
        let time_limit = time_limit.unwrap_or(super::model_steps::DEFAULT_STEP_TIME_LIMIT);
        let waits_for_script = call.waits_for_script();
        match call {
            Call::Service(input) => {
                self.call_tool_step(&id, origin, CALL_SERVICE, input, waits_for_script).await.into()
            }
            Call::Tool { tool, input } => {
                self.call_tool_step(&id, origin, &tool, input, waits_for_script).await.into()
            }
            Call::AskPerson(input) => {
                let send_outcome = self.call_tool_step(&id, origin, "notify", input, waits_for_script).await;
                Box::pin(self.wait_for_button_answer(&id, send_outcome)).await.into()
            }
            Call::JobAction { action, event } => self.job_action(origin, &action, &event, time_limit).await,
            Call::AskModel(ask) => Box::pin(self.ask_model(origin, *ask, &definition)).await,
            Call::Goal(goal) => Box::pin(self.goal(origin, *goal)).await,
            Call::JobGoal(goal) => Box::pin(self.job_goal(origin, *goal, time_limit)).await,
            Call::JobTimerAlert(timer_alert) => {
                Box::pin(self.timer_alert(origin, &definition.job.clone().unwrap_or_default(), &timer_alert))
                    .await
            }
            Call::JobPrompt { prompt, event, results } => {
                let job = definition.job.clone().unwrap_or_default();
                Box::pin(self.job_prompt(origin, &job, prompt, event, results, time_limit)).await
            }
        }
    }

    fn semaphore_for(&self, tool: &str) -> &Semaphore {
        if tool == CALL_SERVICE { &self.service_semaphore } else { &self.tool_semaphore }
    }

    /// An automation's own call. It waits for an approval, and is tried again if Home Assistant was away.
    async fn call_tool_step(
        &self,
        id: &CallId,
        mut origin: Origin,
        tool: &str,
        input: Value,
        waits_for_script: bool,
    ) -> CallOutcome {
        origin.is_automation_step = true;
        let (gate, origin, slot) =
            (&self.step_handles.gate, Arc::new(origin), self.semaphore_for(tool).acquire().await);
        let home = self.home.as_ref().filter(|_| tool == CALL_SERVICE || tool == FIRE_EVENT);
        if let Some(home) = home {
            home.until_link_takes_commands().await;
        }
        let (approvals, (accepted_sender, accepted)) = (gate.approval_answers(), oneshot::channel());
        let mut call = Box::pin(gate.call_for_step(&origin, tool, input, accepted_sender));
        let result = tokio::select! {
            biased;
            Ok(response) = accepted => {
                drop(slot);
                self.send_call_update(id, CallUpdate::Accepted(response.into())).await;
                call.await
            }
            result = &mut call => {
                drop(slot);
                result
            }
        };
        match result {
            Err(GateError::AwaitsApproval { approval_id, .. }) => {
                self.send_call_update(id, CallUpdate::AwaitsApproval(approval_id.clone())).await;
                outcome_of_approval(approvals.wait_for(&approval_id).await, waits_for_script)
            }
            Err(GateError::Tool(error))
                if error.kind == ToolErrorKind::IntentNotRecorded
                    || (error.was_not_sent() && home.is_some()) =>
            {
                CallOutcome::NotSent
            }
            result => to_call_outcome(result, waits_for_script),
        }
    }

    /// One that fails does not stop the rest: if the valve will not close, the alert must still go.
    async fn job_action(
        &self,
        origin: Origin,
        action: &Action,
        event: &Value,
        time_limit: Duration,
    ) -> FinishedCall {
        let (tool, _slot) = (&action.tool, self.semaphore_for(&action.tool).acquire().await);
        if let Some(home) = &self.home {
            home.until_link_takes_commands().await;
        }
        let (origin, started_at) = (Arc::new(origin), Instant::now());
        let (accepted_sender, _) = oneshot::channel();
        let input = self.input_for(action, event);
        let call = self.step_handles.gate.call_for_step(&origin, tool, input, accepted_sender);
        let Ok(gate_result) = timeout(time_limit, Box::pin(call)).await else {
            return CallOutcome::TimedOut.into();
        };
        let (outcome, mut report) = (outcome_of(&gate_result), RunReport::default());
        let output = match gate_result {
            Err(GateError::Tool(error)) if error.kind == ToolErrorKind::IntentNotRecorded => {
                return CallOutcome::NotSent.into();
            }
            Ok(call_result) => ActionOutput::Result(call_result.output.to_json()),
            Err(waiting) if outcome == Outcome::AwaitsApproval => {
                ActionOutput::AwaitsApproval(waiting.to_string())
            }
            Err(error) => ActionOutput::Error(error.to_string()),
        };
        match &output {
            ActionOutput::Result(result) if outcome.is_failure() => {
                report.add_error(format!("{tool} was not confirmed: {result}"))
            }
            ActionOutput::Error(error) => report.add_error(format!("{tool}: {error}")),
            _ => {}
        }
        FinishedCall {
            outcome: CallOutcome::Done(to_json(ActionResult { tool, output })),
            report,
            elapsed: started_at.elapsed(),
        }
    }

    /// An action's input, with its placeholders filled from the event.
    fn input_for(&self, action: &Action, event: &Value) -> Value {
        let (tool, variables) =
            (self.step_handles.gate.catalogue().get(&action.tool), BTreeMap::from([("event", event)]));
        let filled = action.input.iter().map(|(field, template)| {
            let is_string_field =
                tool.as_ref().is_some_and(|tool| tool.spec.input_schema.is_string_field(field));
            let lone_placeholder =
                if is_string_field { LonePlaceholder::BecomesText } else { LonePlaceholder::KeepsType };
            (field.clone(), fill(template, &variables, lone_placeholder))
        });
        filled.collect()
    }
}

/// If Home Assistant was away when the call was approved, the step waits for it and then asks again.
fn outcome_of_approval(result: Result<CallResult, GateError>, waits_for_script: bool) -> CallOutcome {
    match result {
        Err(GateError::Tool(error)) if error.was_not_sent() => CallOutcome::NotSent,
        result => to_call_outcome(result, waits_for_script),
    }
}

/// What a call's result means for an automation. `waits_for_script` is true for `script.NAME`.
fn to_call_outcome(result: Result<CallResult, GateError>, waits_for_script: bool) -> CallOutcome {
    match result {
        Ok(CallResult { output: Output::Service(report), .. }) => service_outcome(report, waits_for_script),
        Ok(CallResult { output: result, .. }) => CallOutcome::Done(result.into()),
        Err(GateError::Tool(error)) => match error.kind {
            ToolErrorKind::TargetUnavailable => CallOutcome::NoTarget(error.message),
            ToolErrorKind::NotFound => CallOutcome::Misconfigured(error.message),
            ToolErrorKind::OutcomeUnknown => CallOutcome::Unknown(error.message),
            _ => CallOutcome::Failed(error.message),
        },
        Err(refusal) => CallOutcome::Failed(refusal.to_string()),
    }
}

fn service_outcome(report: ServiceReport, waits_for_script: bool) -> CallOutcome {
    let describe_entities_with = |wanted: &[EntityOutcome]| {
        let entities = report.entities.iter().filter(|entity| wanted.contains(&entity.outcome)).take(5);
        entities
            .map(|entity| format!("{} is {}", entity.entity_id, entity.state))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let (unconfirmed, unavailable_or_unsupported) = (
        describe_entities_with(&[EntityOutcome::NotConfirmed]),
        describe_entities_with(&[EntityOutcome::Unavailable, EntityOutcome::Unsupported]),
    );
    match report.entities.iter().find(|entity| entity.outcome == EntityOutcome::Started) {
        Some(script) if waits_for_script => CallOutcome::ScriptRunning(script.entity_id.clone()),
        _ if !unconfirmed.is_empty() => {
            CallOutcome::NotConfirmed { response: report.response.into(), why: unconfirmed }
        }
        _ if !unavailable_or_unsupported.is_empty() && report.response.is_empty() => {
            CallOutcome::NoTarget(unavailable_or_unsupported)
        }
        _ => CallOutcome::Done(report.response.into()),
    }
}
