//! The loop: call the model, run its tools, and again until it has an answer.

mod structured;
#[cfg(test)]
mod tests;

use std::time::Instant;

use caesar_gate::{CallResult, GateError, Origin, Output, ServiceCall, ToolErrorKind, outcome_of};
use caesar_llm::{
    Completion, LlmError, Message, Request, Role, StopReason, TextSink, ToolResult, ToolUse, Usage,
};
use caesar_store::{DailyTokenUsage, timestamp};
use caesar_types::event::{ModelCall, StoredSetup, Transcript};
use caesar_types::{CALL_SERVICE, Outcome, Reasoning, redacted};
use chrono::Utc;
use futures_util::future::join_all;
use serde_json::Value;

pub(crate) use self::structured::answer_instruction;
use crate::progress::ProgressQueue;
use crate::setup::ModelSetup;
use crate::{BrainError, Progress, history, shorten};

const INTERRUPTED_ERROR: &str =
    "the turn was cut short, and this call may or may not have been made; check before repeating it";
const CUT_OFF_NOTE: &str = "[The answer was cut off. The owner can raise CAESAR_LLM__MAX_TOKENS.]";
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
    let (at, began) = (timestamp(Utc::now()), Instant::now());
    let Completion { message, model, usage, stop_reason, .. } = backend.complete(request).await?;
    let step = ModelCall {
        at,
        ms: began.elapsed().as_millis() as u64,
        task: request.task.name().into(),
        model,
        usage,
        text: message.content.clone(),
        calls: message.tool_uses.clone(),
        hit_token_limit: stop_reason == StopReason::CutOff,
        refused: stop_reason == StopReason::Refused,
    };
    Ok((step, message))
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
    outcome: Outcome,
    /// Its input was not valid, or named something that does not exist.
    was_invalid: bool,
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
    pub(crate) steps: Vec<ModelCall>,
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
        let history_bytes =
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
                ..Request::new(*task, system, history::latest_turns(&self.messages, history_bytes))
            };
            let (step, answer) = ask_model(backend, request)
                .await
                .map_err(|error| BrainError::Model { error, has_acted: self.has_acted })?;
            let unfinished_note = match step {
                ModelCall { refused: true, .. } => Some(REFUSED_NOTE),
                ModelCall { hit_token_limit: true, .. } => Some(CUT_OFF_NOTE),
                _ => None,
            };
            self.steps.push(step);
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
        request_message: Message,
        is_read_only: impl Fn(&str) -> bool,
    ) -> Vec<Result<CallResult, GateError>> {
        if let Some(progress_queue) = &self.progress_queue {
            progress_queue.end_answer();
        }
        // Placeholder results, which the next turn sees if the session is cancelled before the calls finish.
        let unfinished = request_message
            .tool_uses
            .iter()
            .map(|call| result_for(call, &Err(ToolErrorKind::Unknown.because(INTERRUPTED_ERROR).into())));
        self.messages.extend([request_message.clone(), Message::results(unfinished.collect())]);
        let (mut outcomes, results_index) = (Vec::new(), self.messages.len() - 1);
        let batches: Vec<_> = request_message
            .tool_uses
            .chunk_by(|a, b| is_read_only(&a.name) && is_read_only(&b.name))
            .collect();
        for batch in batches {
            let (acts, had_acted) = (!is_read_only(&batch[0].name), self.has_acted);
            self.has_acted |= acts;
            for (returned, result) in join_all(batch.iter().map(|call| self.call(backend, call))).await {
                if acts {
                    let outcome = outcome_of(&returned);
                    self.has_acted = had_acted || outcome.may_have_taken_effect();
                    let was_invalid = match &returned {
                        Err(GateError::Tool(error)) => {
                            matches!(error.kind, ToolErrorKind::Invalid | ToolErrorKind::NotFound)
                        }
                        _ => false,
                    };
                    self.actions.push(ActionRecord {
                        name: action_name(&batch[0]),
                        outcome,
                        was_invalid,
                        result: result.content.clone(),
                    });
                }
                if let Ok(CallResult { result: Output::Picture { image, .. }, .. }) = &returned {
                    self.messages[results_index].images.push(image.clone());
                }
                self.messages[results_index].tool_results[outcomes.len()] = result;
                outcomes.push(returned);
            }
        }
        outcomes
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
        let outcome = backend.call(&call.name, call.input.clone()).await;
        let result = result_for(call, &outcome);
        if let Some(progress_queue) = &self.progress_queue {
            progress_queue.push(Progress::ToolCallFinished {
                tool: call.name.clone(),
                is_error: result.is_error,
                result: result.content.clone(),
            });
        }
        (outcome, result)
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
        self.steps.last().map_or("", |step| &step.model)
    }

    pub(crate) fn usage(&self) -> Usage {
        total_usage(&self.steps)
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
            iterations: self.steps.len(),
            model_calls: Some(self.steps.clone()),
        }
    }

    /// The tokens to add to the daily totals, by task and model.
    pub(crate) fn token_use(&self) -> Vec<DailyTokenUsage> {
        let groups = self.steps.chunk_by(|a, b| (&a.task, &a.model) == (&b.task, &b.model));
        let spent = |steps: &[ModelCall]| {
            let usage = total_usage(steps);
            DailyTokenUsage::today(&steps[0].task, &steps[0].model, usage.input_tokens, usage.output_tokens)
        };
        groups.map(spent).collect()
    }

    /// The name and result of each failed action that no later one supersedes. A retry of the same tool or
    /// service supersedes it. So does any action that worked, if the call was refused before it was sent.
    pub(crate) fn failed_actions(&self) -> Vec<(&str, &str)> {
        let mut failed = Vec::new();
        for (index, action) in self.actions.iter().enumerate() {
            let supersedes = |later: &ActionRecord| {
                later.name == action.name || (action.was_invalid && !later.outcome.is_failure())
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

fn total_usage(steps: &[ModelCall]) -> Usage {
    let mut usage = Usage::default();
    for step in steps {
        usage += step.usage;
    }
    usage
}

fn action_name(call: &ToolUse) -> String {
    match ServiceCall::parse(&call.input) {
        Ok(service) if call.name == CALL_SERVICE => service.name(),
        _ => call.name.clone(),
    }
}

fn result_for(call: &ToolUse, returned: &Result<CallResult, GateError>) -> ToolResult {
    let content = match returned {
        Ok(done) => shorten::json(done.result.to_json()),
        Err(GateError::Tool(error)) => shorten::text(format!("error: {error}")),
        Err(refusal) => shorten::text(refusal.to_string()),
    };
    // If a call that awaits approval were marked as an error, the model would try it again.
    let is_error = returned.is_err() && outcome_of(returned) != Outcome::AwaitsApproval;
    ToolResult { tool_use_id: call.id.clone(), content, is_error }
}
