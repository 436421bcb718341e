//! The loop: call the model, run its tools, and again until it has an answer.

mod structured_answer;
#[cfg(test)]
mod tests;

use std::time::Instant;

use caesar_gate::{CallResult, GateError, Origin, Output, ServiceCall, TargetIds, ToolErrorKind, outcome_of};
use caesar_llm::{
    Completion, LlmError, Message, Request, Role, StopReason, TextSink, ToolResult, ToolUse, Usage,
};
use caesar_store::{DailyTokenUsage, timestamp};
use caesar_types::event::{ModelCall, StoredSetup, Transcript};
use caesar_types::{CALL_SERVICE, Outcome, Reasoning, redacted};
use chrono::Utc;
use futures_util::future::join_all;
use serde_json::Value;

pub(crate) use self::structured_answer::answer_instruction;
use crate::progress::ProgressQueue;
use crate::setup::ModelSetup;
use crate::{BrainError, Progress, history, shorten_result};

const INTERRUPTED_ERROR: &str =
    "the turn was cut short, and this call may or may not have been made; check before repeating it";
const TOKEN_LIMIT_NOTE: &str = "[The answer was cut off. The owner can raise CAESAR_LLM__MAX_TOKENS.]";
const REFUSED_NOTE: &str = "[The model declined to answer.]";

/// What a session talks to: the real model and gate, or a recording of them.
pub(crate) trait Backend: Sync {
    fn complete(&self, request: Request<'_>) -> impl Future<Output = Result<Completion, LlmError>> + Send;

    fn call(&self, tool: &str, input: Value) -> impl Future<Output = Result<CallResult, GateError>> + Send;
}

/// Asks a model, and makes a record of its answer.
pub(crate) async fn ask_model(
    backend: &impl Backend,
    request: Request<'_>,
) -> Result<(ModelCall, Message), LlmError> {
    let (requested_at, began) = (timestamp(Utc::now()), Instant::now());
    let Completion { message, model, usage, stop_reason, .. } = backend.complete(request).await?;
    let model_call = ModelCall {
        requested_at,
        duration_ms: began.elapsed().as_millis() as u64,
        task: request.task.name().into(),
        model,
        usage,
        text: message.content.clone(),
        tool_calls: message.tool_uses.clone(),
        hit_token_limit: stop_reason == StopReason::HitTokenLimit,
        refused: stop_reason == StopReason::Refused,
    };
    Ok((model_call, message))
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reply {
    pub(crate) text: String,
    /// The model did not finish: it declined, or reached the limit of steps or of tokens. `text` says which.
    pub(crate) gave_up: bool,
}

impl Reply {
    fn finished(text: String) -> Self {
        Self { text, gave_up: false }
    }

    fn gave_up(text: String) -> Self {
        Self { text, gave_up: true }
    }
}

/// One call of a tool that acts.
struct ActionRecord {
    /// The tool's name, or the service's.
    name: String,
    /// Empty unless it called a service.
    target: TargetIds,
    outcome: Outcome,
    /// Its input was not valid, or named something that does not exist.
    had_invalid_input: bool,
    /// The result text that the model was shown.
    result: String,
}

#[derive(Default)]
pub(crate) struct Session {
    /// The conversation's history, followed by this turn's messages.
    messages: Vec<Message>,
    history_len: usize,
    progress_queue: Option<ProgressQueue>,
    /// One for each answer from a model.
    pub(crate) model_calls: Vec<ModelCall>,
    /// Whether a call that acts may have taken effect.
    pub(crate) has_acted: bool,
    actions: Vec<ActionRecord>,
    /// What the model thought before its reply.
    reply_reasoning: Option<Box<Reasoning>>,
}

impl Session {
    pub(crate) fn new(
        history: Vec<Message>,
        new_messages: &[Message],
        progress_queue: Option<ProgressQueue>,
    ) -> Self {
        let (history_len, mut messages) = (history.len(), history);
        let new_messages = new_messages.iter().filter(|message| message.role != Role::System);
        // Reasoning goes into a provider's request as it is, so a client may not supply any.
        messages.extend(new_messages.map(|message| Message { reasoning: None, ..message.clone() }));
        Self { messages, history_len, progress_queue, ..Self::default() }
    }

    pub(crate) async fn run(
        &mut self,
        backend: &impl Backend,
        setup: &ModelSetup,
    ) -> Result<Reply, BrainError> {
        let (ModelSetup { task, system, .. }, tools, progress_queue) =
            (setup, setup.tool_definitions(), self.progress_queue.clone());
        let prompt_bytes = system.stable.len() + system.volatile.len() + setup.tools_json().len();
        let max_history_bytes =
            (setup.context_tokens as usize * history::BYTES_PER_TOKEN).saturating_sub(prompt_bytes);
        let stream_text =
            progress_queue.as_ref().map(|progress_queue| |piece: &str| progress_queue.push_text(piece));
        for iteration in 0..setup.max_iterations {
            history::drop_older_images(&mut self.messages);
            let request = Request {
                model: setup.model.as_deref(),
                tools: &tools,
                // A server that holds the answer to a schema leaves the model no way to call a tool.
                answer_schema: if tools.is_empty() { setup.answer_schema.as_ref() } else { None },
                sink: stream_text.as_ref().map(|stream_text| stream_text as TextSink<'_>),
                ..Request::new(*task, system, history::latest_turns(&self.messages, max_history_bytes))
            };
            let (model_call, answer) = ask_model(backend, request)
                .await
                .map_err(|error| BrainError::Model { error, has_acted: self.has_acted })?;
            let unfinished_note = match model_call {
                ModelCall { refused: true, .. } => Some(REFUSED_NOTE),
                ModelCall { hit_token_limit: true, .. } => Some(TOKEN_LIMIT_NOTE),
                _ => None,
            };
            self.model_calls.push(model_call);
            if let Some(note) = unfinished_note {
                return Ok(Reply::gave_up(format!("{} {note}", answer.content).trim_start().to_owned()));
            }
            if !answer.tool_uses.is_empty() {
                self.call_tools(backend, answer, |tool| setup.is_read_only(tool)).await;
            } else if !answer.content.is_empty() {
                self.reply_reasoning = answer.reasoning;
                return Ok(Reply::finished(answer.content));
            } else if iteration == 0 {
                return Err(BrainError::EmptyAnswer);
            } else {
                return Ok(Reply::finished(self.fallback_reply()));
            }
        }
        let steps = setup.max_iterations;
        Ok(Reply::gave_up(format!(
            "I reached my limit of {steps} steps and stopped before finishing. \
             Anything I did until then stays done."
        )))
    }

    /// Makes a message's tool calls. Consecutive reads run concurrently. An action runs alone, after all
    /// earlier calls have finished.
    pub(crate) async fn call_tools(
        &mut self,
        backend: &impl Backend,
        tool_use_message: Message,
        is_read_only: impl Fn(&str) -> bool,
    ) -> Vec<Result<CallResult, GateError>> {
        if let Some(progress_queue) = &self.progress_queue {
            progress_queue.end_answer();
        }
        // Placeholder results, which the next turn sees if the session is cancelled before the calls finish.
        let placeholder_results = tool_use_message.tool_uses.iter().map(|call| {
            result_for(call, &Err(ToolErrorKind::OutcomeUnknown.because(INTERRUPTED_ERROR).into()))
        });
        self.messages.extend([tool_use_message.clone(), Message::results(placeholder_results.collect())]);
        let (mut call_results, results_index) = (Vec::new(), self.messages.len() - 1);
        let batches: Vec<_> = tool_use_message
            .tool_uses
            .chunk_by(|a, b| is_read_only(&a.name) && is_read_only(&b.name))
            .collect();
        for batch in batches {
            let (is_action, had_acted) = (!is_read_only(&batch[0].name), self.has_acted);
            self.has_acted |= is_action;
            for (call_result, result) in join_all(batch.iter().map(|call| self.call(backend, call))).await {
                if is_action {
                    let outcome = outcome_of(&call_result);
                    self.has_acted = had_acted || outcome.may_have_taken_effect();
                    let had_invalid_input = match &call_result {
                        Err(GateError::Tool(error)) => {
                            matches!(error.kind, ToolErrorKind::Invalid | ToolErrorKind::NotFound)
                        }
                        _ => false,
                    };
                    let (name, target) = action_name_and_target(&batch[0]);
                    self.actions.push(ActionRecord {
                        name,
                        target,
                        outcome,
                        had_invalid_input,
                        result: result.content.clone(),
                    });
                }
                if let Ok(CallResult { output: Output::Picture { image, .. }, .. }) = &call_result {
                    self.messages[results_index].images.push(image.clone());
                }
                self.messages[results_index].tool_results[call_results.len()] = result;
                call_results.push(call_result);
            }
        }
        call_results
    }

    async fn call(
        &self,
        backend: &impl Backend,
        call: &ToolUse,
    ) -> (Result<CallResult, GateError>, ToolResult) {
        if let Some(progress_queue) = &self.progress_queue {
            progress_queue.push(Progress::ToolCallStarted {
                tool: call.name.clone(),
                input: redacted(call.input.clone()),
            });
        }
        let call_result = backend.call(&call.name, call.input.clone()).await;
        let result = result_for(call, &call_result);
        if let Some(progress_queue) = &self.progress_queue {
            progress_queue.push(Progress::ToolCallFinished {
                tool: call.name.clone(),
                is_error: result.is_error,
                result: result.content.clone(),
            });
        }
        (call_result, result)
    }

    /// This turn's messages with secrets redacted, ending in `reply`.
    pub(crate) fn turn_messages(&self, reply: &str) -> Vec<Message> {
        let reply =
            Message { reasoning: self.reply_reasoning.clone(), ..Message::new(Role::Assistant, reply) };
        let mut turn = [&self.messages[self.history_len..], &[reply]].concat();
        for call in turn.iter_mut().flat_map(|message| &mut message.tool_uses) {
            call.input = redacted(call.input.take());
        }
        turn
    }

    /// The model that answered last.
    pub(crate) fn model(&self) -> &str {
        self.model_calls.last().map_or("", |model_call| &model_call.model)
    }

    pub(crate) fn usage(&self) -> Usage {
        total_usage(&self.model_calls)
    }

    /// For the decision's final row. `messages` are the ones that this turn was given.
    pub(crate) fn transcript(
        &self,
        origin: &Origin,
        messages: Vec<Message>,
        setup: Option<StoredSetup>,
    ) -> Transcript {
        let Usage { input_tokens, output_tokens } = self.usage();
        Transcript {
            agent: origin.agent.clone(),
            messages,
            setup,
            model: self.model().to_owned(),
            input_tokens,
            output_tokens,
            iterations: self.model_calls.len(),
            model_calls: Some(self.model_calls.clone()),
        }
    }

    /// The tokens to add to the daily totals, by task and model.
    pub(crate) fn token_use(&self) -> Vec<DailyTokenUsage> {
        let groups = self.model_calls.chunk_by(|a, b| (&a.task, &a.model) == (&b.task, &b.model));
        let to_daily_usage = |model_calls: &[ModelCall]| {
            let usage = total_usage(model_calls);
            DailyTokenUsage::today(
                &model_calls[0].task,
                &model_calls[0].model,
                usage.input_tokens,
                usage.output_tokens,
            )
        };
        groups.map(to_daily_usage).collect()
    }

    /// The name and result of each failed action that no later one supersedes. A retry on the same target
    /// supersedes it, unless that is denied. So does any action that worked, if its input was not valid.
    pub(crate) fn failed_actions(&self) -> Vec<(&str, &str)> {
        let mut failed = Vec::new();
        for (index, action) in self.actions.iter().enumerate() {
            let supersedes = |later: &ActionRecord| {
                let is_retry =
                    later.name == action.name && (later.target == action.target || action.had_invalid_input);
                (is_retry && later.outcome != Outcome::Denied)
                    || (action.had_invalid_input && !later.outcome.is_failure())
            };
            if action.outcome.is_failure()
                && action.outcome != Outcome::Denied
                && !self.actions[index + 1..].iter().any(supersedes)
            {
                failed.push((&*action.name, &*action.result));
            }
        }
        failed
    }

    /// The reply when the model says nothing after its calls, as small models often do.
    fn fallback_reply(&self) -> String {
        let unconfirmed =
            self.actions.iter().filter(|action| !matches!(action.outcome, Outcome::Done | Outcome::Sent));
        let unconfirmed: Vec<_> = unconfirmed.map(|action| &*action.result).collect();
        if !unconfirmed.is_empty() {
            return format!("That was not confirmed: {}", unconfirmed.join("; "));
        }
        if self.actions.iter().any(|action| action.outcome == Outcome::Sent) {
            return "Sent.".to_owned();
        }
        if self.has_acted {
            return "Done.".to_owned();
        }
        let results = self.messages.last().into_iter().flat_map(|last| &last.tool_results);
        results.map(|result| result.content.as_str()).collect::<Vec<_>>().join("\n")
    }
}

fn total_usage(model_calls: &[ModelCall]) -> Usage {
    let mut usage = Usage::default();
    for model_call in model_calls {
        usage += model_call.usage;
    }
    usage
}

fn action_name_and_target(call: &ToolUse) -> (String, TargetIds) {
    match ServiceCall::parse(&call.input) {
        Ok(service) if call.name == CALL_SERVICE => (service.name(), service.target),
        _ => (call.name.clone(), TargetIds::default()),
    }
}

fn result_for(call: &ToolUse, call_result: &Result<CallResult, GateError>) -> ToolResult {
    let content = match call_result {
        Ok(done) => shorten_result::json(done.output.to_json()),
        Err(GateError::Tool(error)) => shorten_result::text(format!("error: {error}")),
        Err(refusal) => shorten_result::text(refusal.to_string()),
    };
    // If a call that awaits approval were marked as an error, the model would try it again.
    let is_error = call_result.is_err() && outcome_of(call_result) != Outcome::AwaitsApproval;
    ToolResult { tool_use_id: call.id.clone(), content, is_error }
}
