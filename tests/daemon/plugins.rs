use std::path::Path;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Daemon, PROGRAM, request, until};

const SETTINGS: &str = "[env]\nBROKER = 'me:{{ settings.password }}@box'\n\
                        [settings.properties]\nport = {type = 'integer', default = 1}\npassword = {type = 'string'}";

async fn with_plugin(mode: &str, more: &str) -> Daemon {
    let daemon = Daemon::new().await.policy("allowed_tools: [ping, undeclared, calculator]");
    daemon.set("PLUGINS__PING__PASSWORD", "hunter22").plugin("ping", mode, more)
}

async fn ping(daemon: &Daemon, action: &str) -> Value {
    daemon.call("ping", json!({"do": action})).await
}

async fn is_gone(pid: &Value, even_as_zombie: bool) {
    let is_there = |stat: String| even_as_zombie || !stat.contains(") Z ");
    let stat = format!("/proc/{}/stat", pid.as_u64().unwrap());
    until("the process is gone", async || {
        (!std::fs::read_to_string(&stat).is_ok_and(is_there)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_plugin_has_600_requests_a_minute() {
    let daemon = Daemon::new().await.plugin("ping", "", "").policy("allowed_tools: [ping]").start().await;
    daemon.call("ping", json!({"do": "env"})).await;
    let token = daemon.read("plugins/ping/env.json").parse::<Value>().unwrap()["CAESAR_PLUGIN_TOKEN"].take();
    let ask = async || {
        request(daemon.http(Method::GET, "/plugin/settings").bearer_auth(token.as_str().unwrap()))
            .await
            .status
    };
    for _ in 0..600 {
        assert_eq!(ask().await, 200);
    }
    assert_eq!(ask().await, 429);
}

#[tokio::test]
async fn a_plugin_serves_from_the_first_request_with_only_what_it_declared() {
    let daemon = with_plugin("junk", SETTINGS).await.set("SERVER__MAX_CHATS", 9).start().await;
    assert_eq!(
        daemon.call("ping", json!({"do": [1]})).await,
        "error: do is not of type \"string\"",
        "its schema is not known yet, but counts"
    );
    assert!(ping(&daemon, "junk").await["pid"].is_u64() && ping(&daemon, "env").await["pid"].is_u64());
    assert!(daemon.call("undeclared", json!({})).await.as_str().unwrap().contains("not set up"));
    assert_eq!(ping(&daemon, "blurt").await["said"], "me:[REDACTED]@box");

    let env: Value = serde_json::from_str(&daemon.read("plugins/ping/env.json")).unwrap();
    let names: Vec<_> = env.as_object().unwrap().keys().collect();
    assert_eq!(
        names,
        [
            "BROKER",
            "CAESAR_PLUGIN_INSTANCE",
            "CAESAR_PLUGIN_SETTINGS",
            "CAESAR_PLUGIN_TOKEN",
            "CAESAR_PLUGIN_URL",
            "PATH"
        ]
    );
    assert_eq!(env["CAESAR_PLUGIN_SETTINGS"], r#"{"port":1,"password":"hunter22"}"#);
    assert_eq!(daemon.rows("plugin.load").await.len(), 1);
}

#[tokio::test]
async fn every_fault_in_a_call_costs_that_call_and_one_restart() {
    let daemon = with_plugin("", "call_timeout_seconds = 2\nmemory_limit_mib = 200").await.start().await;
    for (restarts, fault) in (1..).zip(["abort", "hang", "flood", "leak"]) {
        let before = ping(&daemon, "fork").await;
        assert!(ping(&daemon, fault).await.as_str().unwrap().contains("may have taken effect"), "{fault}");
        assert_ne!(ping(&daemon, "").await["pid"].as_u64().unwrap(), before["pid"]);
        assert_eq!(daemon.actor("legion.ping", "running").await["restarts"], restarts);
        is_gone(&before["pid"], true).await;
        is_gone(&before["child"], false).await;
    }
    assert_eq!(daemon.rows("tool.outcome_unknown").await.len(), 4);
}

#[tokio::test]
async fn waiting_behind_other_calls_is_not_a_hang() {
    let daemon = with_plugin("", "call_timeout_seconds = 1.5").await.start().await;
    let answers = futures_util::future::join_all([(); 5].map(|()| ping(&daemon, "slower"))).await;
    assert!(answers.iter().all(Value::is_object), "{answers:?}");
}

#[tokio::test]
async fn no_process_outlives_the_daemon() {
    for (signal, how) in
        [(Signal::TERM, "fork"), (Signal::KILL, "fork"), (Signal::TERM, "detach"), (Signal::KILL, "detach")]
    {
        let daemon = with_plugin("", "").await.start().await;
        let pids = ping(&daemon, how).await;
        daemon.stop(signal).await;
        is_gone(&pids["pid"], false).await;
        is_gone(&pids["child"], false).await;
    }
}

#[tokio::test]
async fn plugins_that_cannot_start_are_explained_and_disturb_nothing() {
    let daemon = with_plugin("exit", SETTINGS)
        .await
        .plugin("stuck", "hang", "")
        .plugin("lost", "", "")
        .plugin("liar", "", "");
    daemon.write(
        "plugins/lost/plugin.toml",
        &daemon.read("plugins/lost/plugin.toml").replace("faulty-plugin", "nothing"),
    );
    daemon.write(
        "plugins/liar/plugin.toml",
        &daemon.read("plugins/liar/plugin.toml").replace("[]", "['other']"),
    );
    let daemon = daemon.set("SUPERVISION__BACKOFF_INITIAL_MS", 1).start().await;
    let error = daemon.actor("legion.ping", "quarantined").await["last_error"].take();
    assert_eq!(error, "factory_error: it ended with exit status: 3; it said: no broker at me:[REDACTED]@box");
    for (name, reason) in [("legion.lost", "import_error"), ("legion.liar", "identity_mismatch")] {
        assert!(daemon.actor(name, "parked").await["last_error"].as_str().unwrap().starts_with(reason));
    }
    daemon.actor("legion.stuck", "starting").await;
    assert_eq!(daemon.call("calculator", json!({"expression": "1"})).await["value"], 1);
    assert_eq!(daemon.rows("plugin.load.rejected").await.len(), 6 + 2);
    assert!(!daemon.read("log").contains("hunter22"));
}

#[tokio::test]
async fn a_plugin_that_stops_listening_is_restarted_and_one_that_chatters_is_muffled() {
    let daemon =
        with_plugin("chatter", "").await.plugin("deaf", "deaf", "call_timeout_seconds = 0.2").start().await;
    assert!(daemon.await_rows("actor.restarted", 1).await[0]["error"].as_str().unwrap().contains("ping"));
    assert!(ping(&daemon, "").await["pid"].is_u64());
    assert_eq!(daemon.read("log").matches("chatter").count(), 200);
}

#[tokio::test]
async fn the_context_is_for_one_plugin_and_goes_through_the_gate() {
    let daemon = with_plugin("", SETTINGS).await.start().await;
    ping(&daemon, "env").await;
    let env: Value = serde_json::from_str(&daemon.read("plugins/ping/env.json")).unwrap();
    assert_eq!(env["CAESAR_PLUGIN_URL"], format!("{}/plugin", daemon.url));
    let ask = async |method, path: &str, body: Value| {
        request(
            daemon.http(method, path).bearer_auth(env["CAESAR_PLUGIN_TOKEN"].as_str().unwrap()).json(&body),
        )
        .await
    };
    assert_eq!(ask(Method::GET, "/plugin/settings", json!({})).await.json["settings"], json!({"port": 1}));
    assert_eq!(ask(Method::POST, "/plugin/llm", json!({"prompt": "hi"})).await.json["text"], "Hello.");
    assert_eq!(
        ask(Method::POST, "/plugin/tools/calculator", json!({"expression": "2"})).await.json["result"]["value"],
        2
    );
    assert_eq!(ask(Method::POST, "/plugin/tools/notify", json!({})).await.status, 403);
    ask(Method::POST, "/plugin/audit", json!({"event_type": "tool.called", "payload": {"n": 1}})).await;
    assert_eq!(daemon.rows("plugin.ping.tool.called").await, [json!({"n": 1})]);
    assert_eq!(daemon.metric("caesar_audit_events_total{event_type=\"plugin.ping\"}").await, Some(1.0));
    assert_eq!(daemon.get("/plugin/settings").await.status, 401);

    daemon.kill("legion.ping").await;
    assert_eq!(
        ask(Method::GET, "/plugin/settings", json!({})).await.status,
        401,
        "a token ends with its process"
    );
}

#[tokio::test]
async fn plugins_come_and_go_with_a_reload() {
    let daemon = Daemon::new().await.policy("allowed_tools: [ping]").start().await;
    let ok = async |line: &[&str]| {
        let (code, said) = daemon.cli(line).await;
        assert_eq!(code, 0, "{line:?}: {said}");
        said
    };
    daemon.write(".env", "CAESAR_PLUGINS__SERVER__BROKER=added-later");
    assert!(
        ok(&["plugin", "add", "server", "--env", "BROKER", "--", PROGRAM.to_str().unwrap()])
            .await
            .contains("allowed_tools in your policy:\n\n  - ping")
    );
    ok(&["reload"]).await;
    let first = ping(&daemon, "blurt").await;
    ok(&["reload"]).await;
    assert_eq!((&first["said"], &ping(&daemon, "").await["pid"]), (&json!("[REDACTED]"), &first["pid"]));

    std::fs::rename(daemon.path("plugins/server"), daemon.path("source")).unwrap();
    for (how, source) in [(["link", "--from"], "link"), (["install", "--path"], "install")] {
        ok(&["plugin", how[0], how[1], "source"]).await;
        assert_eq!(daemon.cli(&["plugin", how[0], how[1], "source"]).await.0, 1, "it is already there");
        let info: Value = serde_json::from_str(&ok(&["plugin", "info", "server", "--json"]).await).unwrap();
        assert_eq!(info["source"], source);
        ok(&["reload"]).await;
        assert!(ping(&daemon, "").await["pid"].is_u64());
        ok(&["plugin", "uninstall", "server"]).await;
    }
    ok(&["reload"]).await;
    assert!(ping(&daemon, "").await.as_str().unwrap().contains("not set up"));
    assert!(
        Path::exists(&daemon.path("source/plugin.toml"))
            && !daemon.get("/metrics").await.text.contains("legion.server")
    );
    assert_eq!(daemon.cli(&["plugin", "uninstall", "../source"]).await.0, 2);
}

#[tokio::test]
async fn a_new_plugin_cannot_put_out_one_that_works() {
    let daemon = Daemon::new().await.plugin("ping", "", "");
    for (line, complaint) in [
        (&["plugin", "new", "Ping"][..], "ping already has that name"),
        (
            &["plugin", "add", "another", "--", PROGRAM.to_str().unwrap()],
            "ping already has a tool named ping",
        ),
    ] {
        let (code, said) = daemon.cli(line).await;
        assert!(code == 1 && said.contains(complaint), "{said}");
    }
    daemon.write("plugins/ping - Copy/plugin.toml", "");
    assert_eq!(daemon.cli(&["plugin", "uninstall", "ping - Copy"]).await.0, 0);
    assert_eq!(daemon.cli(&["check"]).await.0, 0);
}

#[tokio::test]
async fn a_child_that_left_the_group_ends_when_its_plugin_is_restarted() {
    let daemon = with_plugin("", "").await.start().await;
    let pids = ping(&daemon, "detach").await;
    daemon.kill("legion.ping").await;
    is_gone(&pids["child"], false).await;
}

#[tokio::test]
async fn a_server_without_initialize_works_and_a_refusal_is_shown() {
    let daemon = with_plugin("stateless", "").await.plugin("unwilling", "refuses", "").start().await;
    daemon.actor("legion.ping", "running").await;
    assert!(ping(&daemon, "").await["pid"].is_number());
    let rejected = daemon.await_rows("plugin.load.rejected", 1).await.remove(0);
    assert!(rejected["detail"].as_str().unwrap().contains("the licence has run out"), "{rejected}");
}
