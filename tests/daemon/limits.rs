//! One step past each limit on what comes in gets a clear no. Those that belong to a feature are tested with it.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{DASHBOARD_TOKEN, Daemon, House, Step, request, serve, until};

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
    for (policy, complaint) in [
        ("#".repeat((4 << 20) + 1), "larger than 4 MiB"),
        (nested, "policy.yaml, line 1"),
        (format!("allowed_tools: [{}]", "a,".repeat(400_001)), "policy.yaml, line 1"),
    ] {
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
    assert_eq!((readers.len(), readers[64].status().as_u16()), (65, 429));

    let held = daemon.model.cue([Step::Echo.held()]);
    let turn = json!({"messages": [{"role": "user", "content": held}], "session_id": "one"});
    let mut turns: FuturesUnordered<_> = (0..65).map(|_| daemon.post("/v1/chat", turn.clone())).collect();
    assert_eq!(turns.next().await.unwrap().status, 429);

    let goal = json!({"plugin": "gridworld", "goal": daemon.model.cue([Step::Echo.held()])});
    let start = |_| tokio::spawn(daemon.http(Method::POST, "/v1/goals").json(&goal).send());
    let _waiting: Vec<_> = (0..64).map(start).collect();
    let depth = "caesar_actor_mailbox_depth{actor=\"goals.run\"}";
    until("all have begun", async || daemon.metric(depth).await.filter(|&goals| goals == 64.0)).await;
    assert_eq!(daemon.post("/v1/goals", goal).await.status, 503);
}

#[tokio::test]
async fn a_model_that_says_too_much_is_an_error() {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]").start().await;
    let calls = vec![("calculator".to_owned(), json!({"expression": "1"})); 65];
    for step in [Step::Call(calls), Step::Say("x".repeat(16 << 20))] {
        assert_eq!(daemon.chat(&daemon.model.cue([step])).await.status, 502);
    }
    assert!(daemon.rows("tool").await.is_empty());
}

#[tokio::test]
async fn a_server_that_says_too_much_is_an_error() {
    let endless = async || {
        let chunk = axum::body::Bytes::from(vec![b' '; 1 << 20]);
        axum::body::Body::from_stream(futures_util::stream::repeat(chunk).map(Ok::<_, std::io::Error>))
    };
    let url = serve(axum::Router::new().fallback(endless)).await;
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [web_search, semantic_recall]")
        .set("TOOLS__WEB_SEARCH__SEARXNG_URL", &url)
        .set("SEMANTIC__ENABLED", true)
        .set("SEMANTIC__VOYAGE_API_KEY", "key")
        .set("SEMANTIC__VOYAGE_BASE_URL", &url)
        .start()
        .await;
    for (tool, limit) in [("web_search", 8 << 20), ("semantic_recall", 32 << 20)] {
        let answer = daemon.call(tool, json!({"query": "anything"})).await.to_string();
        assert!(answer.contains(&format!("larger than {limit} bytes")), "{answer}");
    }
}

#[tokio::test]
async fn a_message_too_large_from_the_house_drops_the_link_until_it_is_mended() {
    let house = House::start().await;
    house.put("sensor.huge", &"x".repeat(128 << 20));
    let daemon = Daemon::new().await.at(&house).set("HA__TIMEOUT_SECONDS", 60).start().await;
    let is_explained = async || {
        daemon.actor("home.link", "waiting").await.to_string().contains("Message too long").then_some(())
    };
    until("the link says why it dropped", is_explained).await;
    house.put("sensor.huge", "0");
    daemon.actor("home.link", "running").await;
}

#[tokio::test]
async fn too_many_one_time_runs_are_refused() {
    let daemon = Daemon::new().await.policy("allowed_tools: [schedule]").start().await;
    let schedule = |prompt: String| daemon.call("schedule", json!({"prompt": prompt, "in_seconds": 3600}));
    assert!(schedule("x".repeat(2001)).await.is_string());
    for n in 0..=100 {
        assert_eq!(schedule(n.to_string()).await.is_object(), n < 100);
    }
}

#[tokio::test]
async fn a_client_that_stalls_is_cut_off() {
    let daemon = Daemon::new().await.start().await;
    let stall = async |beginning: &str| {
        let mut stream = tokio::net::TcpStream::connect(&daemon.url["http://".len()..]).await.unwrap();
        stream.write_all(beginning.as_bytes()).await.unwrap();
        let mut answer = String::new();
        let closed =
            tokio::time::timeout(std::time::Duration::from_secs(120), stream.read_to_string(&mut answer));
        closed.await.unwrap().unwrap();
        answer
    };
    let (in_headers, in_body) = tokio::join!(
        stall("POST /v1/chat HTTP/1.1\r\n"),
        stall("POST /v1/chat HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{"),
    );
    assert!(in_headers.is_empty() && in_body.starts_with("HTTP/1.1 408"), "{in_headers}{in_body}");
}

#[tokio::test]
async fn headers_may_have_64_kib_and_no_more() {
    let daemon = Daemon::new().await.start().await;
    for (bytes, status) in [(65_000, 200), (66_000, 431), (70_000, 431)] {
        let sent = daemon.http(Method::GET, "/healthz").header("x-padding", "x".repeat(bytes)).send().await;
        // The refusal may come as a closed connection.
        assert_eq!(sent.map_or(431, |response| response.status().as_u16()), status, "{bytes}");
    }
}

#[tokio::test]
async fn a_log_that_nobody_reads_loses_lines_and_stops_nothing() {
    let daemon = Daemon::new().await;
    let mut command = tokio::process::Command::from(daemon.command(&["praetor", "serve"]));
    let _process = command.stderr(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    crate::support::until("it answers", async || daemon.http(Method::GET, "/healthz").send().await.ok())
        .await;
    // Each of these logs a line.
    for _ in 0..3000 {
        assert_eq!(daemon.post("/v1/actors/triggers.tally/restart", json!({})).await.status, 202);
    }
    assert!(daemon.metric("caesar_log_lines_dropped_total").await.unwrap() > 0.0);
}
