//! What is recorded and told is what happened.

use serde_json::json;

use crate::support::{Daemon, Step, hook, notifying};

#[tokio::test]
async fn a_run_that_gives_up_or_whose_action_fails_is_an_error_and_is_told() {
    let daemon = notifying().await;
    let endless = daemon.model.cue([Step::call("calculator", json!({"expression": "1"}))]);
    let failing = daemon.model.cue([Step::call("notify", json!({"priority": 99})), Step::say("Done!")]);
    let entries =
        [hook("endless", &format!("prompt: {endless}")), hook("failing", &format!("prompt: {failing}"))];
    let daemon = daemon.triggers(&[&entries[0], &entries[1]]).start().await;
    tokio::join!(daemon.hook("endless", json!({})), daemon.hook("failing", json!({})));
    let errors = json!(daemon.await_rows("trigger.error", 2).await).to_string();
    assert!(errors.contains("the model did not finish") && errors.contains("notify failed"), "{errors}");
    daemon.await_notification("Trigger ").await;
    assert!(daemon.rows("trigger.completed").await.is_empty());
}

#[tokio::test]
async fn every_row_of_a_decision_says_who_asked_and_holds_no_secret() {
    let entry = hook("keypad", "actions: [{tool: notify, input: {message: hi}}]");
    let daemon = notifying().await.triggers(&[&entry]).callers(&[("kid", "child")]).start().await;
    let cue = daemon.model.cue([
        Step::call("notify", json!({"message": "hi"})),
        Step::call("hidden", json!({"user_code": "771177"})),
        Step::say("Sent."),
    ]);
    let turn = json!({"messages": [{"role": "user", "content": cue}]});
    daemon.by("kid", reqwest::Method::POST, "/v1/chat").json(&turn).send().await.unwrap();
    daemon.hook("keypad", json!({"nested": [{"Alarm-PIN": "771177"}], "code": "771177"})).await;
    daemon.await_rows("trigger.completed", 1).await;

    let askers = |caller: &str, source: &str| {
        format!(
            "SELECT count(*) FROM audit_log WHERE payload ->> 'caller' IS {caller} AND payload ->> 'source' = '{source}'"
        )
    };
    let (kid, trigger) =
        (daemon.sql(&askers("'kid'", "chat")).await, daemon.sql(&askers("NULL", "trigger")).await);
    let all = daemon.sql("SELECT count(*) FROM audit_log WHERE payload ->> 'decision_id' IS NOT NULL").await;
    assert_eq!((kid, trigger, all), (5, 6, 11));
    assert_eq!(daemon.sql("SELECT count(*) FROM audit_log WHERE payload LIKE '%771177%'").await, 0);
}

#[tokio::test]
async fn a_message_that_grew_too_long_is_cut_and_sent() {
    let entry = hook("alert", "actions: [{tool: notify, input: {message: 'Leak: {{ event.text }}'}}]");
    let daemon = notifying().await.triggers(&[&entry]).start().await;
    daemon.hook("alert", json!({"text": "é".repeat(9000)})).await;
    let sent = daemon.await_notification("Leak: é").await;
    assert!(sent.len() <= 4096 && !sent.ends_with('é'), "{}", sent.len());
}

#[tokio::test]
async fn a_blank_argument_is_not_given_and_an_unknown_one_lists_the_real_ones() {
    let daemon = Daemon::new().await.policy("allowed_tools: [schedule, recall_memory]").start().await;
    let scheduled =
        daemon.call("schedule", json!({"prompt": "p", "in_seconds": 600, "at": "", "id": null})).await;
    assert!(scheduled["id"].is_string(), "{scheduled}");
    let refused = daemon.call("recall_memory", json!({"since": "today"})).await.to_string();
    assert!(["since", "from", "to", "limit"].iter().all(|word| refused.contains(word)), "{refused}");
    let count = async |span| daemon.call("recall_memory", span).await["events"].as_array().unwrap().len();
    assert_eq!(count(json!({"to": "2001-01-01"})).await, 0);
    assert!(count(json!({"from": "2001-01-01", "event_type": " "})).await > 0);
}

#[tokio::test]
async fn check_warns_of_a_state_that_never_comes_and_of_a_schedule_in_utc() {
    let daemon = Daemon::new().await.policy("allowed_tools: []").triggers(&[
        "{id: bell, entity_id: event.doorbell, to: ring, prompt: p}",
        "{id: morning, cron: 0 7 * * *, prompt: p}",
        "{id: zoned, cron: 0 7 * * *, timezone: UTC, prompt: p}",
        "{id: often, cron: '*/5 * * * *', prompt: p}",
    ]);
    let (status, said) = daemon.cli(&["check"]).await;
    assert!(
        said.contains("bell waits for the state ring") && said.contains("morning has no timezone"),
        "{said}"
    );
    assert!(status == 0 && !said.contains("zoned") && !said.contains("often"), "{said}");
}
