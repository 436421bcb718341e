//! The loop: call the model, run its tools, and again until it has an answer.

use std::sync::Arc;

use caesar_config::settings::Task;
use caesar_gate::{Done, Effect, Failure, GateError, Origin, ToolSpec, without_codes};
use caesar_llm::{Message, Request, Role, ToolDefinition, ToolResult, ToolUse, Usage};
use futures_util::future::join_all;
use serde_json::Value;

use crate::{Brain, BrainError, history};

/// One result must not fill a small model's window.
const MAX_RESULT_CHARS: usize = 12_000;
const CUT_OFF: &str = "[The answer was cut off. The owner can raise CAESAR_LLM__MAX_TOKENS.]";

pub(crate) struct Session<'a> {
    brain: &'a Brain,
    origin: &'a Arc<Origin>,
    tools: Vec<Arc<ToolSpec>>,
    /// What came before, and then this turn.
    messages: Vec<Message>,
    earlier: usize,
    pub(crate) has_acted: bool,
    /// The results of this turn's actions that were refused, failed or were not confirmed.
    setbacks: Vec<String>,
    pub(crate) model: String,
    pub(crate) usage: Usage,
    pub(crate) iterations: u32,
}

impl<'a> Session<'a> {
    pub(crate) fn new(brain: &'a Brain, origin: &'a Arc<Origin>, history: Vec<Message>) -> Self {
        let (tools, model, usage) = (brain.gate.offered(origin), String::new(), Usage::default());
        Self {
            brain,
            origin,
            tools,
            earlier: history.len(),
            messages: history,
            has_acted: false,
            setbacks: Vec::new(),
            model,
            usage,
            iterations: 0,
        }
    }

    /// Gives the reply.
    pub(crate) async fn run(
        &mut self,
        task: Task,
        model: Option<&str>,
        given: &[Message],
    ) -> Result<String, BrainError> {
        let system = self.brain.prompt(self.origin, given).await;
        self.messages.extend(given.iter().filter(|message| message.role != Role::System).cloned());
        let specs = self.tools.clone();
        let tools = specs.iter().map(|spec| ToolDefinition {
            name: &spec.name,
            description: &spec.description,
            input_schema: spec.input.json(),
        });
        let tools: Vec<_> = tools.collect();

        let defined = tools
            .iter()
            .map(|tool| tool.description.len() + tool.input_schema.to_string().len())
            .sum::<usize>();
        let window = self.brain.llm.settings().window(task) as usize * history::BYTES_A_TOKEN;
        let room = window.saturating_sub(system.stable.len() + system.volatile.len() + defined);

        while self.iterations < self.brain.llm.settings().max_iterations {
            let request = Request {
                model,
                tools: &tools,
                ..Request::new(task, &system, history::latest(&self.messages, room))
            };
            let completion = self.brain.llm.complete(request).await;
            let completion =
                completion.map_err(|error| BrainError::Model { error, has_acted: self.has_acted })?;
            self.iterations += 1;
            self.usage += completion.usage;
            self.model = completion.model;

            let answer = completion.message;
            if completion.cut_off {
                return Ok(format!("{} {CUT_OFF}", answer.content).trim_start().to_owned());
            }
            if answer.tool_uses.is_empty() {
                return if answer.content.is_empty() { self.speak_for_it() } else { Ok(answer.content) };
            }
            let results = self.dispatch(&answer.tool_uses).await;
            self.messages.extend([answer, Message::results(results)]);
        }
        let steps = self.iterations;
        Ok(format!(
            "I reached my limit of {steps} steps and stopped before finishing. Anything I did until then stays done."
        ))
    }

    /// This turn's messages as they may be stored, ending in `reply`.
    pub(crate) fn turn(&self, reply: &str) -> Vec<Message> {
        let mut turn = [&self.messages[self.earlier..], &[Message::new(Role::Assistant, reply)]].concat();
        for call in turn.iter_mut().flat_map(|message| &mut message.tool_uses) {
            call.input = without_codes(call.input.take());
        }
        turn
    }

    /// Adds what the session cost to a row's payload.
    pub(crate) fn account(&self, payload: &mut Value) {
        payload["model"] = self.model.as_str().into();
        payload["input_tokens"] = self.usage.input_tokens.into();
        payload["output_tokens"] = self.usage.output_tokens.into();
        payload["iterations"] = self.iterations.into();
    }

    /// Reads that stand together run together. An action runs alone, after all that came before it.
    async fn dispatch(&mut self, calls: &[ToolUse]) -> Vec<ToolResult> {
        let reads = |call: &ToolUse| {
            self.tools.iter().any(|spec| spec.name == call.name && spec.effect == Effect::Reads)
        };
        let mut outcomes = Vec::new();
        for together in calls.chunk_by(|a, b| reads(a) && reads(b)) {
            let running =
                together.iter().map(|call| self.brain.gate.call(self.origin, &call.name, call.input.clone()));
            outcomes.extend(join_all(running).await);
        }
        let mut results = Vec::new();
        for (call, outcome) in calls.iter().zip(outcomes) {
            let result = result_for(call, &outcome);
            if !reads(call) {
                self.has_acted |= may_have_happened(&outcome);
                if !outcome.is_ok_and(|done| done.result["confirmed"] != false) {
                    self.setbacks.push(result.content.clone());
                }
            }
            results.push(result);
        }
        results
    }

    /// Small models often fall silent once their call is made.
    fn speak_for_it(&self) -> Result<String, BrainError> {
        let results = self
            .messages
            .last()
            .filter(|_| self.iterations > 1)
            .ok_or(BrainError::Silent)?
            .tool_results
            .iter();
        if !self.setbacks.is_empty() {
            return Ok(format!("That was not confirmed: {}", self.setbacks.join("; ")));
        }
        if self.has_acted {
            return Ok("Done.".to_owned());
        }
        Ok(results.map(|result| result.content.as_str()).collect::<Vec<_>>().join("\n"))
    }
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
