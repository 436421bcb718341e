use std::process::Command;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::provided;
use crate::server::Server;
use crate::support::{Daemon, Step, free_port, request, until};

async fn nats(port: u16, host: &Daemon, config: &str) -> Server {
    host.write("nats.conf", &format!("listen: 127.0.0.1:{port}\n{config}"));
    Server::listening(port, Command::new("nats-server").arg("-c").arg(host.path("nats.conf"))).await
}

async fn on_bus(port: u16) -> Daemon {
    let daemon =
        Daemon::new().await.set("BUS__ENABLED", true).set("BUS__URL", format!("nats://127.0.0.1:{port}"));
    let daemon = daemon.set("LEGION__INPROCESS_WORKERS", "[]").set("SUPERVISION__BACKOFF_MAX_SECONDS", 0.2);
    daemon.policy("allowed_tools: [ping, calculator, disk_space]")
}

async fn answers(daemon: &Daemon, tool: &str, input: Value) -> Value {
    until("the worker answers", async || {
        Some(daemon.call(tool, input.clone()).await).filter(Value::is_object)
    })
    .await
}

#[tokio::test]
async fn nats_may_be_absent_at_boot_and_go_away_later() {
    let port = free_port();
    let worker_machine = on_bus(port)
        .await
        .plugin("ping", "", "")
        .set("LEGION__INPROCESS_WORKERS", "calculator")
        .host_workers();
    let daemon = on_bus(port).await.start().await;
    for _ in 0..2 {
        assert_eq!(daemon.actor("legion.bus", "waiting").await["restarts"], 0);
        let _nats = nats(port, &daemon, "max_payload: 8192").await;
        assert_eq!(answers(&daemon, "calculator", json!({"expression": "6 * 7"})).await["value"], 42);
        answers(&daemon, "ping", json!({})).await;
        for (input, complaint) in
            [(json!({"text": "x".repeat(9000)}), "the input is"), (json!({"pad": 9000}), "the result is")]
        {
            let error = daemon.call("ping", input).await.to_string();
            assert!(error.contains(complaint) && error.contains("max_payload is 8192"), "{error}");
        }
    }
    let _nats = nats(port, &daemon, "").await;
    answers(&daemon, "ping", json!({})).await;
    let left_before = daemon.rows("legion.worker.left").await.len();
    assert!(worker_machine.stop(Signal::TERM).await.exited().await.success());
    daemon.await_rows("legion.worker.left", left_before + 2).await;
}

#[tokio::test]
async fn killing_one_of_two_replicas_fails_only_the_calls_that_it_held() {
    const CLIENTS: usize = 4;
    let port = free_port();
    let daemon = on_bus(port).await.set("BUS__REQUEST_TIMEOUT", 2).start().await;
    let _nats = nats(port, &daemon, "").await;
    let (doomed, _survivor) = (
        on_bus(port).await.plugin("ping", "", "").host_workers(),
        on_bus(port).await.plugin("ping", "", "").host_workers(),
    );
    let first = answers(&daemon, "ping", json!({})).await["pid"].take();
    until("both serve", async || {
        answers(&daemon, "ping", json!({})).await["pid"].as_u64().filter(|&pid| first != pid)
    })
    .await;

    let client = async || {
        let mut results = Vec::new();
        for _ in 0..40 {
            results.push(daemon.call("ping", json!({"do": "slow"})).await);
        }
        results
    };
    let kill = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        doomed.signal(Signal::KILL);
    };
    let results = tokio::join!(join_all((0..CLIENTS).map(|_| client())), kill).0;
    // Each client has one call out at a time, so the dead replica held at most one of each.
    let failures: Vec<_> =
        results.iter().map(|results| results.iter().filter(|result| result.is_string()).count()).collect();
    println!("failed calls of each client, out of 40: {failures:?}");
    assert!(failures.iter().all(|&count| count <= 1), "{results:?}");
    assert_eq!(daemon.rows("tool.outcome_unknown").await.len(), failures.iter().sum::<usize>());
}

#[tokio::test]
async fn the_printed_block_lets_a_worker_work_and_no_more() {
    let port = free_port();
    let daemon = on_bus(port).await;
    daemon.cli(&["init"]).await;
    let (_, block) = daemon
        .cli(&["legion", "new-worker", "--name", "shed", "--worker", "ping", "--worker", "disk_space"])
        .await;
    let _nats = nats(port, &daemon, &block).await;
    let (url, seed) = (format!("nats://127.0.0.1:{port}"), daemon.path("shed.nkey"));
    let daemon = daemon.set("BUS__AUTH__ENABLED", true).start().await;
    let _worker_machine = on_bus(port)
        .await
        .plugin("ping", "", "")
        .set("BUS__AUTH__NKEY_SEED_PATH", seed.display())
        .host_workers();
    let _python = Server::spawn(
        Command::new(provided("PYTHON")).arg("examples/remote_worker/disk_space.py").arg(&url).arg(&seed),
    );
    answers(&daemon, "ping", json!({})).await;
    assert!(answers(&daemon, "disk_space", json!({})).await["free_gb"].is_number());

    let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
    let options = async_nats::ConnectOptions::with_nkey(daemon.read("shed.nkey").trim().into());
    let options = options.event_callback(move |event| {
        let _ = sender.send(event.to_string());
        async {}
    });
    let worker = options.connect(&url).await.unwrap();
    let mut refusal = async || loop {
        let event = tokio::time::timeout(Duration::from_secs(10), events.recv()).await.unwrap().unwrap();
        if event.to_lowercase().contains("permissions violation") {
            break event;
        }
    };
    for subject in ["caesar.dispatch.other", "caesar.dispatch.*", "caesar.reply.>"] {
        let _subscription = worker.subscribe(subject).await.unwrap();
        assert!(refusal().await.contains(subject));
    }
    worker.publish("caesar.dispatch.ping", "{}".into()).await.unwrap();
    assert!(refusal().await.contains("caesar.dispatch.ping"));
    on_bus(port).await.start().await.actor("legion.bus", "parked").await;
}

#[tokio::test]
async fn a_worker_of_0_4_is_remembered_and_no_remote_worker_displaces_a_local_one() {
    let port = free_port();
    let daemon = on_bus(port).await.plugin("ping", "", "");
    let _nats = nats(port, &daemon, "").await;
    let daemon = daemon.start().await;
    daemon.actor("legion.bus", "running").await;
    let old = async_nats::connect(format!("127.0.0.1:{port}")).await.unwrap();
    let mut tasks = old.subscribe("legion.sums.dispatch").await.unwrap();
    for (subject, announcement) in [
        (
            "legion.registry.register",
            json!({"worker_id": "sums", "capabilities": ["tool.calculator", "memory.recall"], "version": "0.4.0"}),
        ),
        ("caesar.registry.hello", json!({"worker_id": "ping", "tools": [{"name": "disk_space"}]})),
        (
            "caesar.registry.hello",
            json!({"worker_id": "other", "tools": [{"name": "ping"}, {"name": "get_states"}]}),
        ),
    ] {
        old.publish(subject, announcement.to_string().into()).await.unwrap();
    }
    tokio::spawn(async move {
        while let Some(task) = tasks.next().await {
            let asked: Value = serde_json::from_slice(&task.payload).unwrap();
            let answer = json!({
                "task_id": asked["task_id"],
                "worker_id": "sums",
                "success": true,
                "result": asked,
                "error": null,
            });
            old.publish(task.reply.unwrap(), answer.to_string().into()).await.unwrap();
        }
    });
    let refused: Value = daemon
        .await_rows("legion.worker.joined", 3)
        .await
        .iter()
        .flat_map(|row| row["refused"].as_array().unwrap().clone())
        .collect();
    assert_eq!(refused, json!(["memory.recall", "disk_space", "ping", "get_states"]));
    assert!(daemon.call("ping", json!({})).await["pid"].is_u64());

    let daemon = daemon.crash_and_start().await;
    assert_eq!(
        answers(&daemon, "calculator", json!({"expression": "1"})).await["capability"],
        "tool.calculator"
    );
}

#[tokio::test]
async fn too_many_workers_or_tools_are_refused_in_the_log() {
    let port = free_port();
    let daemon = on_bus(port).await;
    let _nats = nats(port, &daemon, "").await;
    let daemon = daemon.start().await;
    daemon.actor("legion.bus", "running").await;
    let client = async_nats::connect(format!("127.0.0.1:{port}")).await.unwrap();
    let announce = async |worker_id: &str, tools: usize| {
        let tools: Value = (1..=tools).map(|n| json!({"name": format!("tool{n}")})).collect();
        let announcement = json!({"worker_id": worker_id, "tools": tools}).to_string();
        client.publish("caesar.registry.hello", announcement.into()).await.unwrap();
    };
    for n in 1..=258 {
        announce(&format!("worker{n}"), 0).await;
    }
    announce("worker1", 129).await;
    let joined = daemon.await_rows("legion.worker.joined", 257).await;
    assert_eq!(
        (&joined[256]["worker_id"], &joined[256]["refused"]),
        (&json!("worker1"), &json!(["tool129"]))
    );
    let refused = daemon.rows("legion.worker.refused").await;
    assert!(matches!(&refused[..], [row] if row.to_string().contains("worker257 must wait")), "{refused:?}");
}

#[tokio::test]
async fn one_trace_follows_a_request_through_the_model_and_across_the_bus() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let (port, collector_port, folder) = (free_port(), free_port(), tempfile::tempdir().unwrap());
    let (file, mut collector) = (folder.path().join("spans"), Command::new(provided("PYTHON")));
    collector.arg("tests/fixtures/collector.py").arg(collector_port.to_string()).arg(&file);
    let _collector = Server::listening(collector_port, &mut collector).await;
    let traced = |daemon: Daemon, name: &str| {
        let endpoint = format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{collector_port}");
        daemon.write(
            ".env",
            &format!("{endpoint}\nOTEL_SERVICE_NAME={name}\nOTEL_EXPORTER_OTLP_HEADERS=x-key=a+b%20c="),
        );
        daemon
    };
    let daemon = traced(on_bus(port).await, "praetor").start().await;
    let _nats = nats(port, &daemon, "").await;
    let worker_machine =
        traced(on_bus(port).await, "outpost").set("LEGION__INPROCESS_WORKERS", "calculator").host_workers();
    answers(&daemon, "calculator", json!({"expression": "1"})).await;
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "6 * 7"})), Step::Echo]);
    let chat = daemon
        .http(reqwest::Method::POST, "/v1/chat")
        .json(&json!({"messages": [{"role": "user", "content": cue}]}));
    request(chat.header("traceparent", format!("00-{TRACE}-b7ad6b7169203331-01"))).await;
    let _ = (worker_machine.stop(Signal::TERM).await, daemon.stop(Signal::TERM).await);

    let text = std::fs::read_to_string(file).unwrap();
    let spans: Vec<Value> =
        text.lines().filter(|line| line.contains(TRACE)).map(|line| line.parse().unwrap()).collect();
    let ancestry = |name: &str| {
        let parent_of = |child: &&Value| spans.iter().find(|span| span["id"] == child["parent"]);
        std::iter::successors(spans.iter().find(|span| span["name"] == name), parent_of).collect::<Vec<_>>()
    };
    let (task, model) = (ancestry("process calculator"), ancestry("chat scripted"));
    let names: Vec<_> = task.iter().map(|span| &span["name"]).collect();
    assert_eq!(names, ["process calculator", "execute_tool calculator", "chat", "POST /v1/chat"], "{text}");
    assert_eq!(
        [&task[0]["service.name"], &task[0]["path"], &task[0]["key"]],
        ["outpost", "/v1/traces", "a+b c="]
    );
    assert_eq!((model.len(), &model[0]["gen_ai.usage.input_tokens"]), (3, &json!(10)));
    assert!(!text.contains("6 * 7") && !text.contains(&cue));
}

#[tokio::test]
async fn a_worker_that_falls_silent_is_dropped() {
    let port = free_port();
    let daemon = on_bus(port).await.start().await;
    let _nats = nats(port, &daemon, "").await;
    let worker_machine = on_bus(port).await.set("LEGION__INPROCESS_WORKERS", "calculator").host_workers();
    answers(&daemon, "calculator", json!({"expression": "1"})).await;
    worker_machine.stop(Signal::KILL).await;
    assert_eq!(daemon.await_rows("legion.worker.left", 1).await[0]["worker_id"], "calculator");
    assert!(daemon.call("calculator", json!({"expression": "1"})).await.to_string().contains("not set up"));
}

#[tokio::test]
async fn a_remote_notify_announces_an_approval() {
    let port = free_port();
    let daemon =
        on_bus(port).await.policy("allowed_tools: [notify, {tool: calculator, require_confirm: true}]");
    let daemon = daemon.set("LEGION__INPROCESS_WORKERS", "calculator").callers(&[]);
    let daemon = daemon.set("SERVER__PUBLIC_URL", "http://caesar.home").start().await;
    let _nats = nats(port, &daemon, "").await;
    let worker_machine =
        on_bus(port).await.set("LEGION__INPROCESS_WORKERS", "notify").set("TOOLS__NOTIFY__TOPIC", "t");
    let _worker_machine = worker_machine.set("TOOLS__NOTIFY__BASE_URL", &daemon.model.url).host_workers();
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "1"})), Step::Echo]);
    let chat = daemon.by("owner", reqwest::Method::POST, "/v1/chat");
    request(chat.json(&json!({"messages": [{"role": "user", "content": cue}]}))).await;
    let sent = until("it is announced", async || daemon.model.notifications().pop()).await;
    assert!(sent.contains("caesar approvals approve"), "{sent}");
}

#[tokio::test]
async fn a_password_in_the_url_is_decoded_and_remote_workers_are_listed() {
    let port = free_port();
    let with_password =
        async || on_bus(port).await.set("BUS__URL", format!("nats://me:p%40ss@127.0.0.1:{port}"));
    let daemon = with_password().await;
    let _nats = nats(port, &daemon, "authorization {user: me, password: 'p@ss'}").await;
    let (daemon, _worker) =
        (daemon.start().await, with_password().await.plugin("ping", "", "").host_workers());
    answers(&daemon, "ping", json!({})).await;
    for command in [&["status"][..], &["doctor"], &["plugin", "list"]] {
        let (_, said) = daemon.cli(command).await;
        assert!(said.to_lowercase().contains("remote") && said.contains("ping"), "{said}");
    }
}
