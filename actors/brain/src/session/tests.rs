use std::collections::VecDeque;
use std::sync::Arc;

use caesar_config::settings::ModelTask;
use caesar_gate::{Effect, Output, ToolSpec};
use caesar_llm::SystemPrompt;
use parking_lot::Mutex;
use serde_json::json;

use super::*;

/// A model that gives its answers in order, and tools that do as their input's `do` says.
struct Script {
    answers: Mutex<VecDeque<Message>>,
    /// `+name` when a call begins, and `-name` when it ends.
    calls: Mutex<Vec<String>>,
}

impl Backend for Script {
    async fn complete(&self, _: Request<'_>) -> Result<Completion, LlmError> {
        let message = self.answers.lock().pop_front().ok_or(LlmError::OverBudget(0))?;
        let (usage, cut_off) = (Usage { input_tokens: 10, output_tokens: 1 }, message.content.ends_with('…'));
        let stop_reason = if cut_off { StopReason::HitTokenLimit } else { StopReason::Complete };
        Ok(Completion { message, model: "m".into(), usage, stop_reason, is_fallback: false })
    }

    async fn call(&self, tool: &str, input: Value) -> Result<CallResult, GateError> {
        self.calls.lock().push(format!("+{tool}"));
        tokio::task::yield_now().await;
        self.calls.lock().push(format!("-{tool}"));
        match input.get("data").unwrap_or(&input)["do"].as_str().unwrap() {
            "work" => Ok(CallResult { output: Output::Tool(json!("ok")), audit_log_id: None }),
            "deny" => Err(GateError::Denied { reason: "no rule".into(), audit_log_id: None }),
            "wait" => Err(GateError::AwaitsApproval {
                approval_id: "a".into(),
                reason: "it is a door".into(),
                audit_log_id: Default::default(),
            }),
            "mistype" => Err(ToolErrorKind::Invalid.because("bad input").into()),
            _ => Err(ToolErrorKind::Failed.because("it jammed").into()),
        }
    }
}

fn says(text: &str) -> Message {
    Message::new(Role::Assistant, text)
}

/// Each word is `tool:do`. A tool whose name begins with `read` only reads, and `lock.x` locks that entity.
fn calls(words: &str) -> Message {
    let call = |word: &str| {
        let (name, action) = word.split_once(':').unwrap();
        if name.starts_with("lock.") {
            let input =
                json!({"domain": "lock", "service": "lock", "entity_id": name, "data": {"do": action}});
            return ToolUse { id: word.into(), name: CALL_SERVICE.into(), input };
        }
        ToolUse { id: word.into(), name: name.into(), input: json!({"do": action, "code": "1234"}) }
    };
    Message { tool_uses: words.split(' ').map(call).collect(), ..says("") }
}

async fn run(answers: impl IntoIterator<Item = Message>) -> (Result<Reply, BrainError>, Session, String) {
    let script = Script { answers: Mutex::new(answers.into_iter().collect()), calls: Mutex::default() };
    let tools = ["read1", "read2"].map(|name| Arc::new(ToolSpec::new(name, Effect::Reads, "", json!({}))));
    let setup = ModelSetup {
        task: ModelTask::Chat,
        model: None,
        system: SystemPrompt::default(),
        tools: tools.into(),
        max_iterations: 3,
        context_tokens: 100_000,
        answer_schema: None,
    };
    let mut session = Session::new(Vec::new(), &[Message::new(Role::User, "go")], None);
    let reply = session.run(&script, &setup).await;
    (reply, session, script.calls.into_inner().join(" "))
}

#[tokio::test]
async fn reads_run_together_and_an_action_runs_alone() {
    let (reply, session, order) = run([calls("read1:work read2:work a:work b:work"), says("Done.")]).await;
    assert!(order.starts_with("+read1 +read2 -read") && order.ends_with("+a -a +b -b"), "{order}");
    assert_eq!((reply.unwrap(), session.usage().total()), (Reply::finished("Done.".into()), 22));
}

#[tokio::test]
async fn the_step_limit_and_a_cut_off_answer_are_giving_up() {
    let (reply, _, order) = run(vec![calls("a:work"); 9]).await;
    assert!(reply.unwrap().gave_up && order.matches('+').count() == 3);
    assert!(run([says("It is…")]).await.0.unwrap().gave_up);
}

#[tokio::test]
async fn a_failed_action_counts_unless_it_is_made_up_for() {
    for (first, second, failed) in [
        ("a:fail", "read1:work", vec!["a"]),
        ("a:fail", "a:work", vec![]),
        ("a:fail", "b:work", vec!["a"]),
        ("a:fail", "a:deny", vec!["a"]),
        ("lock.front:fail", "lock.back:work", vec!["lock.lock"]),
        ("lock.front:fail", "lock.front:work", vec![]),
        ("a:mistype", "b:work", vec![]),
        ("a:deny", "a:wait", vec![]),
        ("read1:fail", "b:work", vec![]),
    ] {
        let (_, session, _) = run([calls(first), calls(second), says("Done.")]).await;
        let names: Vec<_> = session.failed_actions().into_iter().map(|(name, _)| name).collect();
        assert_eq!(names, failed, "{first} {second}");
    }
}

#[tokio::test]
async fn a_model_that_says_nothing_gets_a_reply_that_is_true() {
    assert!(matches!(run([says("")]).await.0, Err(BrainError::EmptyAnswer)));
    for (call, reply) in [
        ("a:work", "Done."),
        ("a:fail", "That was not confirmed"),
        ("a:wait", "That was not confirmed"),
        ("read1:work", "\"ok\""),
    ] {
        let text = run([calls(call), says("")]).await.0.unwrap().text;
        assert!(text.starts_with(reply), "{call}: {text}");
    }
}

#[tokio::test]
async fn a_models_error_says_whether_an_action_was_taken() {
    for (call, expected) in [("a:work", true), ("a:deny", false), ("read1:work", false)] {
        let error = run([calls(call)]).await.0.unwrap_err();
        assert!(matches!(error, BrainError::Model { has_acted, .. } if has_acted == expected), "{call}");
    }
}

#[tokio::test]
async fn a_stored_turn_has_no_secret_and_an_approval_is_no_error() {
    let turn = run([calls("a:wait b:deny"), says("Asked.")]).await.1.turn_messages("Asked.");
    assert_eq!(turn[1].tool_uses[0].input["code"], "[REDACTED]");
    assert_eq!(turn[2].tool_results.iter().map(|result| result.is_error).collect::<Vec<_>>(), [false, true]);
}
