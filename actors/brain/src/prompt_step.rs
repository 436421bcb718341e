//! The step of a run that asks a model: a trigger's `prompt`, or an automation's `caesar.ask`.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::settings::ModelTask;
use caesar_gate::Origin;
use caesar_llm::{LlmError, Message, Role};
use caesar_store::Store;
use caesar_types::event::{RunReport, StoredSetup};
use caesar_types::{CallLimits, Image, RunId, redacted};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::Instrument;

use crate::agents::with_agent;
use crate::live_model_and_gate::LiveBackend;
use crate::session::{Session, answer_instruction};
use crate::{Brain, BrainError, shorten_result};

/// How long a step that was cut off has to send its report.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

const REPLY_IS_SENT_NOTE: &str = "\n\nYour reply is sent to the person's phone, so write it to them.";
const REPLY_IS_UNREAD_NOTE: &str = "\n\nNobody will read your reply. To tell someone something, notify them.";

pub struct PromptStep {
    pub origin: Origin,
    /// With none, one is chosen.
    pub agent: Option<String>,
    pub prompt: String,
    /// What the model is given as data, each after a line that says what it is.
    pub labelled_data: Vec<(&'static str, Value)>,
    pub images: Vec<Image>,
    /// A JSON Schema that the answer must fit.
    pub answer_schema: Option<Value>,
    /// Whether its reply is sent to a person.
    pub is_reply_sent_to_person: bool,
    pub time_limit: Duration,
}

#[derive(Default)]
pub struct PromptResult {
    /// The step has failed if this has an error.
    pub report: RunReport,
    /// The answer as JSON, if a structure was asked for.
    pub structured_answer: Option<Value>,
    pub is_timed_out: bool,
}

/// Sends the step's result when it is dropped, so also if the step is killed.
struct ResultOnDrop {
    store: Store,
    result: PromptResult,
    started_session: Option<StartedSession>,
    sender: Option<oneshot::Sender<PromptResult>>,
}

struct StartedSession {
    session: Session,
    origin: Arc<Origin>,
    /// As it is recorded, with secrets blanked.
    message: Message,
    setup: StoredSetup,
}

impl Drop for ResultOnDrop {
    fn drop(&mut self) {
        if let Some(StartedSession { session, origin, message, setup }) = self.started_session.take() {
            self.store.record_with_next_commit(session.token_use());
            self.result.report.transcript = Some(session.transcript(&origin, vec![message], Some(setup)));
        }
        if let Some(sender) = self.sender.take() {
            let _ = sender.send(std::mem::take(&mut self.result));
        }
    }
}

impl Brain {
    /// On whose behalf a run acts. Fails if its caller is gone, or has lost access to its agent.
    pub async fn origin_of_run(
        &self,
        run: &RunId,
        limits: CallLimits,
        caller: Option<&str>,
        agent: Option<&str>,
    ) -> Result<Origin, BrainError> {
        let origin = self.origin_of_dry_run(run, limits, caller, agent).await?;
        self.memory.record_audience(&origin).await?;
        Ok(origin)
    }

    /// Like [`origin_of_run`](Self::origin_of_run), but it stores nothing.
    pub async fn origin_of_dry_run(
        &self,
        run: &RunId,
        limits: CallLimits,
        caller: Option<&str>,
        agent: Option<&str>,
    ) -> Result<Origin, BrainError> {
        let caller = self.authorize_run_caller(caller, agent).await?;
        let named_agent = if agent.is_some() { self.candidates_for_run(agent)?.pop() } else { None };
        let origin = Origin::unattended(run.clone().into(), caller, run.trigger_id().into(), limits);
        Ok(with_agent(origin, named_agent.as_deref()))
    }

    /// Runs the step in a session of its own.
    pub async fn run_prompt(&self, step: PromptStep) -> PromptResult {
        let (brain, time_limit, (sender, result)) = (self.clone(), step.time_limit, oneshot::channel());
        let work = async move {
            let mut result_on_drop = ResultOnDrop {
                store: brain.store.clone(),
                result: PromptResult::default(),
                started_session: None,
                sender: Some(sender),
            };
            if let Err(error) = brain.run_prompt_session(step, &mut result_on_drop).await {
                result_on_drop.result.report.is_over_token_budget =
                    Some(matches!(error, BrainError::Model { error: LlmError::OverBudget(_), .. }));
                result_on_drop.result.report.add_error(error);
            }
        };
        let ended = timeout(time_limit, self.sessions.run(work.in_current_span())).await;
        let mut result = timeout(REPORT_TIMEOUT, result).await.ok().and_then(Result::ok).unwrap_or_default();
        match ended {
            Ok(Ok(())) => {}
            Ok(Err(crash)) => result.report.add_error(crash),
            Err(_) => result.is_timed_out = true,
        }
        result
    }

    async fn run_prompt_session(
        &self,
        step: PromptStep,
        ResultOnDrop { result, started_session, .. }: &mut ResultOnDrop,
    ) -> Result<(), BrainError> {
        let candidates = self.candidates_for_run(step.agent.as_deref())?;
        let routing_backend = LiveBackend { brain: self, origin: Arc::new(step.origin.clone()) };
        let (agent, agent_choice_call) = routing_backend.choose_agent(&candidates, &step.prompt, None).await;
        let live_backend =
            LiveBackend { brain: self, origin: Arc::new(with_agent(step.origin.clone(), agent.as_deref())) };
        let new_messages = [Message { images: step.images.clone(), ..step.first_message(|data| data) }];
        let mut setup =
            live_backend.setup(ModelTask::Unattended, agent.as_deref(), None, &new_messages).await?;
        setup.system.volatile +=
            if step.is_reply_sent_to_person { REPLY_IS_SENT_NOTE } else { REPLY_IS_UNREAD_NOTE };
        let StartedSession { session, .. } = started_session.insert(StartedSession {
            session: Session::new(Vec::new(), &new_messages, None),
            origin: live_backend.origin.clone(),
            message: step.first_message(redacted),
            setup: setup.store(&self.store, &live_backend.origin),
        });
        session.model_calls.extend(agent_choice_call);
        let reply = match step.answer_schema {
            None => session.run(&live_backend, &setup).await?,
            Some(schema) => {
                let (reply, data) = session.run_structured(&live_backend, setup, schema).await?;
                match data {
                    Ok(data) => result.structured_answer = Some(data),
                    Err(_) if reply.gave_up => {}
                    Err(problem) => result.report.add_error(BrainError::SchemaMismatch(problem)),
                }
                reply
            }
        };
        if reply.gave_up {
            result.report.add_error(format!("the model did not finish: {}", reply.text));
        }
        for (action, error) in session.failed_actions() {
            result.report.add_error(format!("{action} failed: {error}"));
        }
        result.report.reply = Some(Some(reply.text));
        Ok(())
    }
}

impl PromptStep {
    /// Each piece of data goes in as one line of JSON, so nothing in it can pose as the end of the data.
    fn first_message(&self, transform_data: impl Fn(Value) -> Value) -> Message {
        let mut text = self.prompt.clone();
        let is_empty = |data: &Value| {
            data.as_object().is_some_and(|fields| fields.is_empty())
                || data.as_array().is_some_and(Vec::is_empty)
        };
        for (heading, data) in self.labelled_data.iter().filter(|(_, data)| !is_empty(data)) {
            text += &format!("\n\n{heading}\n{}", shorten_result::json(transform_data(data.clone())));
        }
        if let Some(structure) = &self.answer_schema {
            text += &format!("\n\n{}", answer_instruction(structure));
        }
        Message::new(Role::User, text)
    }
}
