use reqwest::{Method, Response};
use serde_json::json;

use crate::support::{Daemon, Step, read_until};

async fn stream(daemon: &Daemon, steps: impl IntoIterator<Item = Step>) -> Response {
    let body = json!({
        "messages": [{"role": "user", "content": daemon.model.cue(steps)}],
        "stream": true,
        "session_id": "s",
    });
    daemon.http(Method::POST, "/v1/chat").json(&body).send().await.unwrap()
}

#[tokio::test]
async fn progress_and_text_arrive_before_the_model_has_finished() {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]").start().await;
    let steps = [Step::call("calculator", json!({"expression": "6 * 7"})), Step::Trickle("It is", " 42.")];
    let mut response = stream(&daemon, steps).await;
    let early = read_until(&mut response, "It is").await;
    daemon.model.release();
    let all = early + &response.text().await.unwrap();
    let names: Vec<_> = all.lines().filter_map(|line| line.strip_prefix("event: ")).collect();
    assert_eq!(names, ["tool_call", "tool_result", "text", "text", "done"]);
    assert!(all.contains(r#""content":"It is 42.""#), "{all}");
}

#[tokio::test]
async fn a_client_that_leaves_cancels_the_model() {
    let daemon = Daemon::new().await.start().await;
    read_until(&mut stream(&daemon, [Step::Trickle("Once", "")]).await, "Once").await;
    assert!(daemon.await_rows("chat.failed", 1).await[0]["error"].as_str().unwrap().contains("cut short"));
    tokio::time::timeout(std::time::Duration::from_secs(60), daemon.model.hung_up.cancelled()).await.unwrap();
}

#[tokio::test]
async fn a_client_that_leaves_does_not_stop_an_action() {
    let daemon = Daemon::new().await.policy("allowed_tools: [ping]").plugin("ping", "", "").start().await;
    daemon.actor("legion.ping", "running").await;
    let response = stream(&daemon, [Step::call("ping", json!({"do": "slower"})), Step::Echo]).await;
    daemon.await_rows("tool.intent", 1).await;
    drop(response);
    assert_eq!(daemon.await_rows("tool.called", 1).await[0]["success"], true);
    daemon.await_rows("chat.failed", 1).await;
    stream(&daemon, [Step::say("Next.")]).await;
    assert!(daemon.model.requests().pop().unwrap().to_string().contains("may or may not have been made"));
}

#[tokio::test]
async fn a_failure_has_its_own_status_until_the_stream_begins_and_is_an_event_after() {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]").start().await;
    assert_eq!(stream(&daemon, [Step::Fail(400)]).await.status(), 502);
    let late = stream(&daemon, [Step::call("calculator", json!({"expression": "1"})), Step::Fail(400)]).await;
    assert!(late.text().await.unwrap().contains("event: error\ndata: {\"status\":502"));
}
