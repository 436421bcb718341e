//! The loop: call the model, run its tools, and again until it has an answer.

use std::time::Instant;

use caesar_gate::{Done, Failure, GateError, without_codes};
use caesar_llm::{Completion, LlmError, Message, Request, Role, TextSink, ToolResult, ToolUse, Usage};
use caesar_store::{TokenUse, timestamp};
use chrono::Utc;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::progress::Feed;
use crate::setup::Setup;
use crate::{BrainError, Progress, history};

/// One result must not fill a small model's window.
const MAX_RESULT_CHARS: usize = 12_000;
const INTERRUPTED: &str =
    "the turn was cut short, and this call may or may not have been made; check before repeating it";
const CUT_OFF: &str = "[The answer was cut off. The owner can raise CAESAR_LLM__MAX_TOKENS.]";

/// What a session talks to: the real model and gate, or a recording of them.
pub(crate) trait World: Sync {
    fn complete(&self, request: Request<'_>) -> impl Future<Output = Result<Completion, LlmError>> + Send;

    fn call(&self, tool: &str, input: Value) -> impl Future<Output = Result<Done, GateError>> + Send;
}

/// One answer of the model's, as it stands in the `steps` of a decision's final row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    /// When it was asked for.
    pub at: String,
    pub ms: u64,
    pub task: String,
    pub model: String,
    pub usage: Usage,
    pub text: String,
    pub calls: Vec<ToolUse>,
    pub cut_off: bool,
}

impl Step {
    /// Asks a model, and makes a record of its answer.
    pub(crate) async fn take(world: &impl World, request: Request<'_>) -> Result<(Self, Message), LlmError> {
        let (at, began) = (timestamp(Utc::now()), Instant::now());
        let Completion { message, model, usage, cut_off, .. } = world.complete(request).await?;
        let mut calls = message.tool_uses.clone();
        calls.iter_mut().for_each(|call| call.input = without_codes(call.input.take()));
        let (ms, task, text) =
            (began.elapsed().as_millis() as u64, request.task.name().into(), message.content.clone());
        Ok((Self { at, ms, task, model, usage, text, calls, cut_off }, message))
    }
}

#[derive(Default)]
pub(crate) struct Session {
    /// What came before, and then this turn.
    messages: Vec<Message>,
    earlier: usize,
    feed: Option<Feed>,
    pub(crate) steps: Vec<Step>,
    pub(crate) has_acted: bool,
    /// The results of this turn's actions that were refused, failed or were not confirmed.
    setbacks: Vec<String>,
}

impl Session {
    pub(crate) fn new(history: Vec<Message>, given: &[Message], feed: Option<Feed>) -> Self {
        let (earlier, mut messages) = (history.len(), history);
        messages.extend(given.iter().filter(|message| message.role != Role::System).cloned());
        Self { messages, earlier, feed, ..Self::default() }
    }

    /// Gives the reply.
    pub(crate) async fn run(&mut self, world: &impl World, setup: &Setup) -> Result<String, BrainError> {
        let (Setup { task, system, .. }, tools, feed) = (setup, setup.definitions(), self.feed.clone());
        let taken = system.stable.len() + system.volatile.len() + setup.tools_json().len();
        let room = (setup.window as usize * history::BYTES_A_TOKEN).saturating_sub(taken);
        let show = feed.as_ref().map(|feed| |piece: &str| feed.text(piece));
        for iteration in 0..setup.max_iterations {
            let request = Request {
                model: setup.model.as_deref(),
                tools: &tools,
                sink: show.as_ref().map(|show| show as TextSink<'_>),
                ..Request::new(*task, system, history::latest(&self.messages, room))
            };
            let taken = Step::take(world, request).await;
            let (step, answer) =
                taken.map_err(|error| BrainError::Model { error, has_acted: self.has_acted })?;
            let cut_off = step.cut_off;
            self.steps.push(step);
            if cut_off {
                return Ok(format!("{} {CUT_OFF}", answer.content).trim_start().to_owned());
            }
            match (answer.tool_uses.is_empty(), answer.content.is_empty()) {
                (true, false) => return Ok(answer.content),
                (true, true) if iteration == 0 => return Err(BrainError::Silent),
                (true, true) => return Ok(self.speak_for_it()),
                (false, _) => _ = self.dispatch(world, answer, |tool| setup.only_reads(tool)).await,
            }
        }
        let steps = setup.max_iterations;
        Ok(format!(
            "I reached my limit of {steps} steps and stopped before finishing. Anything I did until then stays done."
        ))
    }

    /// Makes a message's calls. Reads that stand together run together. An action runs alone, after all
    /// that came before it.
    pub(crate) async fn dispatch(
        &mut self,
        world: &impl World,
        asking: Message,
        only_reads: impl Fn(&str) -> bool,
    ) -> Vec<Result<Done, GateError>> {
        self.feed.iter().for_each(Feed::end_answer);
        // If the session is killed part of the way through, this is what the next turn learns.
        let unfinished = asking
            .tool_uses
            .iter()
            .map(|call| result_for(call, &Err(Failure::Unknown.because(INTERRUPTED).into())));
        self.messages.extend([asking.clone(), Message::results(unfinished.collect())]);
        let (mut outcomes, results) = (Vec::new(), self.messages.len() - 1);
        let batches: Vec<_> =
            asking.tool_uses.chunk_by(|a, b| only_reads(&a.name) && only_reads(&b.name)).collect();
        for together in batches {
            let (acts, had_acted) = (!only_reads(&together[0].name), self.has_acted);
            self.has_acted |= acts;
            for (outcome, result) in join_all(together.iter().map(|call| self.call(world, call))).await {
                self.has_acted = had_acted || (acts && may_have_happened(&outcome));
                if acts && !outcome.as_ref().is_ok_and(|done| done.result["confirmed"] != false) {
                    self.setbacks.push(result.content.clone());
                }
                self.messages[results].tool_results[outcomes.len()] = result;
                outcomes.push(outcome);
            }
        }
        outcomes
    }

    async fn call(&self, world: &impl World, call: &ToolUse) -> (Result<Done, GateError>, ToolResult) {
        let tell = |progress: &dyn Fn(String) -> Progress| {
            self.feed.iter().for_each(|feed| feed.push(progress(call.name.clone())));
        };
        tell(&|tool| Progress::Calling { tool, input: without_codes(call.input.clone()) });
        let outcome = world.call(&call.name, call.input.clone()).await;
        let result = result_for(call, &outcome);
        tell(&|tool| Progress::Called { tool, is_error: result.is_error, result: result.content.clone() });
        (outcome, result)
    }

    /// This turn's messages as they may be stored, ending in `reply`.
    pub(crate) fn turn(&self, reply: &str) -> Vec<Message> {
        let mut turn = [&self.messages[self.earlier..], &[Message::new(Role::Assistant, reply)]].concat();
        for call in turn.iter_mut().flat_map(|message| &mut message.tool_uses) {
            call.input = without_codes(call.input.take());
        }
        turn
    }

    /// The one that spoke last.
    pub(crate) fn model(&self) -> &str {
        self.steps.last().map_or("", |step| &step.model)
    }

    pub(crate) fn usage(&self) -> Usage {
        total(&self.steps)
    }

    /// Adds the model's answers and their cost to a row's payload, and gives what to add to the day's totals.
    pub(crate) fn account(&self, payload: &mut Value) -> Vec<TokenUse> {
        payload["model"] = self.model().into();
        payload["input_tokens"] = self.usage().input_tokens.into();
        payload["output_tokens"] = self.usage().output_tokens.into();
        payload["iterations"] = self.steps.len().into();
        payload["steps"] = json!(self.steps);
        let alike = self.steps.chunk_by(|a, b| (&a.task, &a.model) == (&b.task, &b.model));
        let spent = |steps: &[Step]| {
            let usage = total(steps);
            TokenUse::today(&steps[0].task, &steps[0].model, usage.input_tokens, usage.output_tokens)
        };
        alike.map(spent).collect()
    }

    /// Small models often fall silent once their call is made.
    fn speak_for_it(&self) -> String {
        if !self.setbacks.is_empty() {
            return format!("That was not confirmed: {}", self.setbacks.join("; "));
        }
        if self.has_acted {
            return "Done.".to_owned();
        }
        let results = self.messages.last().into_iter().flat_map(|last| &last.tool_results);
        results.map(|result| result.content.as_str()).collect::<Vec<_>>().join("\n")
    }
}

fn total(steps: &[Step]) -> Usage {
    let mut usage = Usage::default();
    steps.iter().for_each(|step| usage += step.usage);
    usage
}

fn may_have_happened(outcome: &Result<Done, GateError>) -> bool {
    outcome.is_ok() || matches!(outcome, Err(GateError::Tool(error)) if error.kind == Failure::Unknown)
}

fn result_for(call: &ToolUse, outcome: &Result<Done, GateError>) -> ToolResult {
    let content = match outcome {
        Ok(done) => done.result.to_string(),
        Err(GateError::Tool(error)) => format!("error: {error}"),
        Err(refusal) => refusal.to_string(),
    };
    // Marked as an error, a call that is waiting would be tried again.
    let is_error = !matches!(outcome, Ok(_) | Err(GateError::Held { .. }));
    ToolResult { tool_use_id: call.id.clone(), content: shorten(content), is_error }
}

pub(crate) fn shorten(mut data: String) -> String {
    if let Some((end, _)) = data.char_indices().nth(MAX_RESULT_CHARS) {
        data.replace_range(end.., "… [cut short]");
    }
    data
}
