//! One step past each limit on what comes in gets a clear no. Those that belong to a feature are tested with it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{DASHBOARD_TOKEN, Daemon, House, Step, request, until};

#[tokio::test]
async fn too_large_or_too_deep_is_refused() {
    let house = House::start().await;
    let daemon = Daemon::new().await.at(&house).policy("allowed_services: [siren.sound]");
    let daemon = daemon.set("DASHBOARD__TOKEN", DASHBOARD_TOKEN).start().await;
    let (text, nested) = (|bytes| "x".repeat(bytes), (0..128).fold(json!(1), |inner, _| json!([inner])));
    let hello = json!([{"role": "user", "content": "hello"}]);
    for path in [
        "/v1/chat",
        "/v1/chat/completions",
        "/api/chat",
        "/mcp",
        "/v1/goals",
        "/v1/facts",
        "/v1/devices/services",
    ] {
        assert_eq!(daemon.post(path, json!({"goal": text(1 << 20)})).await.status, 413, "{path}");
        let deep = json!({"messages": [{"role": "user", "content": nested}]});
        assert_eq!(daemon.post(path, deep).await.status, 422, "{path}");
    }
    for (path, body) in [
        ("/v1/chat", json!({"messages": hello, "session_id": text(257)})),
        ("/v1/facts", json!({"key": text(129), "value": "a"})),
        ("/v1/facts", json!({"key": "a", "value": text(1001)})),
        (
            "/v1/devices/services",
            json!({"domain": "siren", "service": "sound", "entity_id": vec!["a.b"; 1001]}),
        ),
        ("/v1/goals", json!({"goal": text(16_001), "expect": "a.b=c"})),
        ("/v1/goals", json!({"goal": "a", "expect": vec!["a.b=c"; 201]})),
        ("/v1/goals", json!({"goal": "a", "expect": "a.b=c", "max_attempts": 21})),
        ("/v1/goals", json!({"goal": "a", "expect": "a.b=c", "max_seconds": 3601})),
    ] {
        assert_eq!(daemon.post(path, body.clone()).await.status, 422, "{path} {:.80}", body.to_string());
    }
    let batch: Value = (0..33).map(|id| json!({"id": id, "method": "ping"})).collect();
    assert_eq!(daemon.post("/mcp", batch).await.json["error"]["code"], -32600);
    assert_eq!(
        daemon.submit(&daemon.log_in().await, "settings", &[("prompt", &text(256 << 10))]).await.status,
        413
    );
    assert_eq!(request(daemon.http(Method::POST, "/dashboard/login").body(text(4097))).await.status, 413);
    let crowded = daemon.http(Method::GET, "/healthz").header("x-padding", text(128 << 10)).send().await;
    assert!(crowded.map_or(true, |response| response.status() == 431));
    assert!(daemon.model.requests().is_empty());
}

#[tokio::test]
async fn a_file_that_is_too_large_or_too_deep_is_refused() {
    let nested =
        format!("allowed_services: [{{service: a.b, data: {{a: {}{}}}}}]", "[".repeat(40), "]".repeat(40));
    for (policy, complaint) in
        [("#".repeat((4 << 20) + 1), "larger than 4 MiB"), (nested, "policy.yaml, line 1")]
    {
        let (code, printed) = Daemon::new().await.policy(&policy).cli(&["check"]).await;
        assert!(code == 1 && printed.contains(complaint), "{printed}");
    }
}

#[tokio::test]
async fn too_many_at_once_is_refused() {
    let daemon = Daemon::new()
        .await
        .set("DASHBOARD__TOKEN", DASHBOARD_TOKEN)
        .policy("allowed_tools: [gridworld_move]");
    let daemon = daemon.start().await;
    let (visitor, mut readers) = (daemon.log_in().await, Vec::new());
    while readers.last().is_none_or(|reader: &reqwest::Response| reader.status() == 200) {
        readers.push(daemon.browse(&visitor, Method::GET, "audit/stream").send().await.unwrap());
        assert!(readers.len() <= 65);
    }
    assert_eq!(readers.last().unwrap().status(), 429);

    let goal = json!({"plugin": "gridworld", "goal": daemon.model.cue([Step::Echo.held()])});
    let start = |_| tokio::spawn(daemon.http(Method::POST, "/v1/goals").json(&goal).send());
    let _waiting: Vec<_> = (0..64).map(start).collect();
    let depth = "caesar_actor_mailbox_depth{actor=\"goals.run\"}";
    until("all have begun", async || daemon.metric(depth).await.filter(|&goals| goals == 64.0)).await;
    assert_eq!(daemon.post("/v1/goals", goal).await.status, 503);
}
