//! The loop: call the model, run its tools, and again until it has an answer.

use std::sync::Arc;

use caesar_config::settings::Task;
use caesar_gate::{Done, Effect, Failure, GateError, Origin, ToolSpec};
use caesar_llm::{Message, Request, Role, ToolDefinition, ToolResult, ToolUse, Usage};
use futures_util::future::join_all;

use crate::{Brain, BrainError};

/// One result must not fill a small model's window.
const MAX_RESULT_CHARS: usize = 12_000;
const CUT_OFF: &str = "[The answer was cut off. The owner can raise CAESAR_LLM__MAX_TOKENS.]";

pub(crate) struct Session<'a> {
    brain: &'a Brain,
    origin: &'a Arc<Origin>,
    tools: Vec<Arc<ToolSpec>>,
    has_acted: bool,
    /// Every call in the last round worked, and was seen to.
    went_well: bool,
    pub(crate) model: String,
    pub(crate) usage: Usage,
    pub(crate) iterations: u32,
}

impl<'a> Session<'a> {
    pub(crate) fn new(brain: &'a Brain, origin: &'a Arc<Origin>) -> Self {
        let (tools, model, usage) = (brain.gate.offered(origin), String::new(), Usage::default());
        Self { brain, origin, tools, has_acted: false, went_well: false, model, usage, iterations: 0 }
    }

    /// Gives the reply.
    pub(crate) async fn run(
        &mut self,
        task: Task,
        model: Option<&str>,
        given: &[Message],
    ) -> Result<String, BrainError> {
        let system = self.brain.prompt(given).await;
        let mut messages: Vec<_> =
            given.iter().filter(|message| message.role != Role::System).cloned().collect();
        let specs = self.tools.clone();
        let tools = specs.iter().map(|spec| ToolDefinition {
            name: &spec.name,
            description: &spec.description,
            input_schema: spec.input.json(),
        });
        let tools: Vec<_> = tools.collect();

        while self.iterations < self.brain.llm.settings().max_iterations {
            let request = Request { model, tools: &tools, ..Request::new(task, &system, &messages) };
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
                return if answer.content.is_empty() {
                    self.speak_for_it(&messages)
                } else {
                    Ok(answer.content)
                };
            }
            let results = self.dispatch(&answer.tool_uses).await;
            messages.extend([answer, Message::results(results)]);
        }
        let steps = self.iterations;
        Ok(format!(
            "I reached my limit of {steps} steps and stopped before finishing. Anything I did until then stays done."
        ))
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
        self.has_acted |=
            calls.iter().zip(&outcomes).any(|(call, outcome)| !reads(call) && may_have_happened(outcome));
        self.went_well = outcomes
            .iter()
            .all(|outcome| outcome.as_ref().is_ok_and(|done| done.result["confirmed"] != false));
        calls.iter().zip(outcomes).map(|(call, outcome)| result_for(call, outcome)).collect()
    }

    /// Small models often fall silent once their call is made.
    fn speak_for_it(&self, messages: &[Message]) -> Result<String, BrainError> {
        let results =
            messages.last().filter(|_| self.iterations > 1).ok_or(BrainError::Silent)?.tool_results.iter();
        if self.has_acted && self.went_well {
            return Ok("Done.".to_owned());
        }
        Ok(results.map(|result| result.content.as_str()).collect::<Vec<_>>().join("\n"))
    }
}

fn may_have_happened(outcome: &Result<Done, GateError>) -> bool {
    outcome.is_ok() || matches!(outcome, Err(GateError::Tool(error)) if error.kind == Failure::Unknown)
}

fn result_for(call: &ToolUse, outcome: Result<Done, GateError>) -> ToolResult {
    let mut content = match &outcome {
        Ok(done) => done.result.to_string(),
        Err(GateError::Tool(error)) => format!("error: {error}"),
        Err(refusal) => refusal.to_string(),
    };
    if let Some((end, _)) = content.char_indices().nth(MAX_RESULT_CHARS) {
        content.replace_range(end.., "… [cut short; ask for less]");
    }
    ToolResult { tool_use_id: call.id.clone(), content, is_error: outcome.is_err() }
}
