//! Checks that the chat model can call a tool and use its result.

use caesar_config::settings::{Llm, ModelTask};
use caesar_llm::{
    Completion, Gateway, Message, Request, Role, StopReason, SystemPrompt, ToolDefinition, ToolResult,
};
use serde_json::json;

use crate::cli::findings::Findings;

const SUBJECT: &str = "tool turn";
const FAKE_TEMPERATURE: &str = "19";

pub(super) async fn check_tool_turn(settings: &Llm, findings: &mut Findings) {
    // A fallback would hide the fault.
    let mut without_fallback = settings.clone();
    without_fallback.fallback.clear();
    let gateway = Gateway::new(without_fallback);
    // A server that is down has been reported already.
    if gateway.probe(settings.model_choice(ModelTask::Chat)).await.is_err() {
        return;
    }
    match tool_turn(&gateway).await {
        Ok(Completion { model, .. }) => {
            findings.ok(SUBJECT, format!("{model} called a tool and used its result"))
        }
        Err(ToolTurnProblem::Failed(error)) => findings.fail(SUBJECT, error),
        Err(ToolTurnProblem::BadAnswer(advice)) => findings.warn(SUBJECT, advice),
    }
}

enum ToolTurnProblem {
    /// Every turn with tools would fail in the same way.
    Failed(String),
    /// The model answered, but not as it should have.
    BadAnswer(String),
}

async fn tool_turn(gateway: &Gateway) -> Result<Completion, ToolTurnProblem> {
    let mut messages = vec![Message::new(Role::User, "What is the temperature in the cellar?")];
    let Completion { message, model, .. } = ask(gateway, &messages).await?;
    if message.tool_uses.is_empty() {
        return Err(ToolTurnProblem::BadAnswer(format!(
            "{model} did not call the tool; set CAESAR_LLM__MODEL to a model that can, and see that its server has tool calls on"
        )));
    }
    let results = message.tool_uses.iter().map(|call| ToolResult {
        tool_use_id: call.id.clone(),
        content: format!("{FAKE_TEMPERATURE} °C"),
        is_error: false,
    });
    let results = Message::results(results.collect());
    messages.extend([message, results]);
    let answer = ask(gateway, &messages).await?;
    if !answer.message.content.contains(FAKE_TEMPERATURE) {
        return Err(ToolTurnProblem::BadAnswer(format!(
            "{model} called the tool, but did not use its result; set CAESAR_LLM__MODEL to a larger model"
        )));
    }
    Ok(answer)
}

async fn ask(gateway: &Gateway, messages: &[Message]) -> Result<Completion, ToolTurnProblem> {
    let schema = json!({"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]});
    let tools = [ToolDefinition {
        name: "get_temperature",
        description: "A room's temperature.",
        input_schema: &schema,
    }];
    let system = SystemPrompt {
        stable: "Use the tool to answer. Write numbers as digits.".into(),
        ..SystemPrompt::default()
    };
    let request = Request { tools: &tools, ..Request::new(ModelTask::Chat, &system, messages) };
    let answer =
        gateway.complete(request).await.map_err(|error| ToolTurnProblem::Failed(error.to_string()))?;
    match answer.stop_reason {
        StopReason::Complete => Ok(answer),
        StopReason::HitTokenLimit => Err(ToolTurnProblem::BadAnswer(format!(
            "{} ran out of tokens; raise CAESAR_LLM__MAX_TOKENS, or set CAESAR_LLM__THINKING=off",
            answer.model
        ))),
        StopReason::Refused => Err(ToolTurnProblem::BadAnswer(format!(
            "{} declined to answer; check its provider's content filter",
            answer.model
        ))),
    }
}
