use serde_json::{Value, json};

use crate::support::{Daemon, HOOK_TOKEN, House, Step};

const BOTH: &str = "{allowed_tools: [calculator], allowed_services: [siren.sound]}";

fn sum(expression: &str) -> Step {
    Step::call("calculator", json!({"expression": expression}))
}

fn siren() -> Step {
    Step::call("call_service", json!({"domain": "siren", "service": "sound", "data": {"volume": 5}}))
}

async fn decide(daemon: &Daemon, text: &str) -> String {
    daemon.chat(text).await.json["decision_id"].as_str().unwrap().to_owned()
}

async fn report(daemon: &Daemon, line: &[&str]) -> Value {
    let (code, printed) = daemon.cli(&[line, &["--json"]].concat()).await;
    assert_eq!(code, 0, "{printed}");
    serde_json::from_str(&printed).unwrap()
}

fn verdicts(calls: &Value) -> Vec<String> {
    calls
        .as_array()
        .unwrap()
        .iter()
        .map(|call| format!("{} {}", call["was"], call["now"]).replace('"', ""))
        .collect()
}

#[tokio::test]
async fn a_replay_does_nothing_and_shows_what_a_policy_or_a_model_changes() {
    let house = House::start().await;
    let (daemon, sent) = (Daemon::new().await.at(&house).policy(BOTH).start().await, house.calls.subscribe());
    let cue = daemon.model.cue([siren(), sum("6 * 7"), Step::Echo]);
    let id = decide(&daemon, &cue).await;
    let (rows, asked) = (daemon.sql("SELECT count(*) FROM audit_log").await, daemon.model.requests());

    let same = report(&daemon, &["replay", &id]).await;
    assert_eq!((&same["diverged"], &same["inexact"]), (&json!(false), &json!([])));
    assert!(same["reply"] == same["recorded_reply"] && same["reply"].as_str().unwrap().contains("42"));
    daemon.write(
        "quiet.yaml",
        "{allowed_tools: [calculator], allowed_services: [{service: siren.sound, data: {volume: {max: 3}}}]}",
    );
    let strict = report(&daemon, &["replay", &id, "--policy", "quiet.yaml"]).await;
    assert_eq!(verdicts(&strict["calls"]), ["allow deny", "allow allow"]);
    assert_eq!((&strict["diverged"], daemon.model.requests().len()), (&json!(true), 3));

    assert_eq!(report(&daemon, &["replay", &id, "--model", "other"]).await["diverged"], false);
    let again = &daemon.model.requests()[3];
    assert_eq!((&again["messages"], &again["tools"]), (&asked[0]["messages"], &asked[0]["tools"]));
    assert_eq!(again["model"], "other");
    daemon.model.recue(&cue, [siren(), sum("7 * 7"), Step::Echo]);
    let other = report(&daemon, &["replay", &id, "--model", "other"]).await;
    assert_eq!(verdicts(&other["calls"]), ["allow allow", "null allow", "allow null"]);

    assert_eq!((sent.len(), daemon.sql("SELECT count(*) FROM audit_log").await), (1, rows));
    assert_eq!(daemon.cli(&["replay", "nothing"]).await.0, 1);
}

#[tokio::test]
async fn a_prompt_is_stored_once_and_a_clamped_replay_says_so() {
    let daemon = Daemon::new().await.policy(BOTH).set("MEMORY__AUDIT_MAX_STRING_CHARS", 200).start().await;
    let (short, long) = (decide(&daemon, "hello").await, decide(&daemon, &"hello ".repeat(50)).await);
    assert_eq!(daemon.sql("SELECT count(*) FROM prompts WHERE text LIKE 'These rules%'").await, 1);
    assert_eq!(report(&daemon, &["replay", &short]).await["inexact"], json!([]));
    assert!(daemon.cli(&["replay", &long]).await.1.contains("inexact: some of its text was cut"));
}

#[tokio::test]
async fn a_policy_is_tried_on_history_with_each_runs_own_limits() {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]");
    let cue = daemon.model.cue([Step::call("schedule", json!({"action": "list"})), Step::Echo]);
    let trigger = json!({
        "id": "hook", "bearer_token": HOOK_TOKEN, "prompt": cue, "tools": ["calculator"],
        "actions": [{"tool": "calculator", "input": {"expression": "1"}}],
    });
    let daemon = daemon.triggers(&[&trigger.to_string()]).start().await;
    let run = daemon.hook("hook", json!({})).await.json["decision_id"].take();
    daemon.await_rows("trigger.completed", 1).await;
    for text in [&cue, &cue, &daemon.model.cue([sum("2"), Step::Echo])] {
        daemon.chat(text).await;
    }
    daemon.sql("UPDATE audit_log SET ts = datetime('now', '-40 days') WHERE id <= (SELECT min(id) FROM audit_log WHERE event_type = 'tool.called')").await;
    daemon.write("new.yaml", "allowed_tools: [schedule]");

    let survey = report(&daemon, &["policy", "test", "--policy", "new.yaml", "--since", "30d"]).await;
    assert_eq!([&survey["calls"], &survey["changed"], &survey["changes"][0]["count"]], [4, 3, 2]);
    assert_eq!(verdicts(&survey["changes"]), ["deny allow", "allow deny"]);
    let replayed = report(&daemon, &["replay", run.as_str().unwrap(), "--policy", "new.yaml"]).await;
    assert_eq!(verdicts(&replayed["calls"]), ["allow deny", "deny deny"]);
}
