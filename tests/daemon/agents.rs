use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::{Daemon, HOOK_TOKEN, Reply, Step, request, until};

const BY_ROLE: &str = "
access: roles
agents:
  tutor: {description: Homework., tools: [calculator, recall_memory, semantic_recall, remember, schedule], model: small}
  butler: {description: Errands., protected: true, roles: [adult]}
  boiler: {description: Heating., protected: true}";
const BY_PLUGIN: &str = "
resolvers: {room: {}, mood: {default: calm}}
agents:
  butler: {prompts: {system: butler.md}}
  moody: {prompts: {system: moody.md}}
  boiler: {protected: true}";
const PROVIDES: &str = "call_timeout_seconds = 1\n[provides]\nresolvers = ['room', 'mood']\naccess = true";

async fn household() -> Daemon {
    let daemon = Daemon::new().await.agents(BY_ROLE).callers(&[("kid", "child"), ("gran", "Adult")]);
    daemon.policy("allowed_tools: [calculator, recall_memory, semantic_recall, remember, schedule, forget]")
}

fn chat(request: RequestBuilder, agent: &str, text: &str) -> RequestBuilder {
    request
        .json(&json!({"messages": [{"role": "user", "content": text}], "agent": agent, "session_id": "one"}))
}

async fn ask(daemon: &Daemon, caller: &str, agent: &str, text: &str) -> Reply {
    request(chat(daemon.by(caller, Method::POST, "/v1/chat"), agent, text)).await
}

/// What the model is shown of one call's result.
async fn call(daemon: &Daemon, (caller, agent): (&str, &str), tool: &str, input: Value) -> String {
    let reply = ask(daemon, caller, agent, &daemon.model.cue([Step::call(tool, input), Step::Echo])).await;
    reply.json["message"]["content"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_caller_knows_only_of_the_agents_that_it_may_reach() {
    let daemon = household().await.start().await;
    for (caller, known) in
        [("kid", "caesar tutor"), ("gran", "caesar tutor butler"), ("owner", "caesar tutor butler boiler")]
    {
        for (path, list, key) in [("/v1/models", "data", "id"), ("/api/tags", "models", "name")] {
            let listed = request(daemon.by(caller, Method::GET, path)).await.json;
            let names: Vec<_> =
                listed[list].as_array().unwrap().iter().map(|model| model[key].as_str().unwrap()).collect();
            assert_eq!(names.join(" "), known);
        }
    }
    for path in ["/v1/chat", "/v1/chat/completions", "/api/chat", "/api/show"] {
        let answer = async |name| {
            let body =
                json!({"messages": [{"role": "user", "content": "hello"}], "agent": name, "model": name});
            let reply = request(daemon.by("gran", Method::POST, path).json(&body)).await;
            (reply.status, reply.text)
        };
        assert_eq!((answer("boiler").await.0, answer("boiler").await), (404, answer("nobody").await));
    }

    assert_eq!(ask(&daemon, "kid", "", "hello").await.json["agent"], "tutor");
    assert_eq!((daemon.model.requests().len(), &daemon.model.requests()[0]["model"]), (1, &json!("small")));
    for (choice, chosen) in [("boiler", "tutor"), ("The **Butler**.", "butler"), ("no idea", "butler")] {
        assert_eq!(
            ask(&daemon, "gran", "", &daemon.model.cue([Step::say(choice)])).await.json["agent"],
            chosen
        );
    }
    assert!(
        daemon.model.requests().iter().all(|request| !request["messages"][0].to_string().contains("boiler"))
    );
}

#[tokio::test]
async fn a_named_caller_may_only_chat() {
    let daemon = household().await.start().await;
    let description = daemon.get("/openapi.json").await.json;
    let for_members =
        ["/v1/chat", "/v1/chat/completions", "/v1/models", "/v1/hook/{trigger_id}", "/v1/buttons/{index}"];
    for (path, methods) in description["paths"].as_object().unwrap() {
        if (path.starts_with("/v1") || path == "/mcp") && !for_members.contains(&path.as_str()) {
            for method in methods.as_object().unwrap().keys().filter(|key| *key != "parameters") {
                let asked = daemon.by("gran", method.to_uppercase().parse().unwrap(), path).body("{}");
                assert_eq!(request(asked).await.status, 403, "{method} {path}");
            }
        }
    }
}

#[tokio::test]
async fn nothing_is_recalled_across_callers_or_out_of_a_protected_agent() {
    let daemon = household()
        .await
        .set("SEMANTIC__INDEXER_INTERVAL_SECONDS", 0.01)
        .set("MEMORY__EPISODES__ENABLED", true);
    let daemon = daemon
        .set("MEMORY__FACTS_EXTRACT__ENABLED", true)
        .set("MEMORY__FACTS_EXTRACT__INTERVAL_SECONDS", 0.01)
        .start()
        .await;
    let speakers = [("owner", "tutor"), ("owner", "boiler"), ("kid", "tutor"), ("gran", "butler")];
    let words = ["aardvark", "bobcat", "cheetah", "dingo"];
    for ((caller, agent), word) in speakers.into_iter().zip(words) {
        let fact = daemon.model.cue([Step::say(&json!([{"key": word, "value": word}]).to_string())]);
        ask(&daemon, caller, agent, &format!("my pet is a {word} {fact}")).await;
    }
    daemon.await_rows("memory.episode.added", 4).await;
    until("all are indexed", async || {
        (daemon.sql("SELECT count(*) FROM recall_chunks").await >= 8).then_some(())
    })
    .await;
    daemon.await_rows("memory.fact.added", 1).await;
    for (speaker, word) in speakers.into_iter().zip(words) {
        call(&daemon, speaker, "schedule", json!({"prompt": word, "in_seconds": 9999})).await;
    }

    for (speaker, may_know) in speakers.into_iter().zip([&words[..1], &words[..2], &words[2..3], &words[3..]])
    {
        for (tool, input) in [
            ("recall_memory", json!({"limit": 100, "event_type": "trigger.scheduled"})),
            ("semantic_recall", json!({"query": "pet"})),
            ("schedule", json!({"action": "list"})),
        ] {
            let shown = call(&daemon, speaker, tool, input).await;
            assert_eq!(
                words.into_iter().filter(|word| shown.contains(word)).collect::<Vec<_>>(),
                may_know,
                "{speaker:?} {shown}"
            );
        }
        let before = daemon.model.requests().len();
        call(&daemon, speaker, "recall_memory", json!({"limit": 100})).await;
        let sent = daemon
            .model
            .requests()
            .split_off(before)
            .into_iter()
            .filter(|request| request["tools"].is_array());
        let sent = sent.collect::<Value>().to_string();
        assert!(
            words.iter().all(|word| sent.contains(word) == may_know.contains(word)),
            "{speaker:?} {sent}"
        );
    }
    assert!(
        call(&daemon, speakers[2], "remember", json!({"key": "a", "value": "cheetah"}))
            .await
            .contains("only the owner")
    );
}

#[tokio::test]
async fn an_agents_limits_hold_in_chat_in_a_trigger_and_in_what_it_schedules() {
    let daemon = household().await;
    let forget = daemon.model.cue([Step::call("forget", json!({"key": "a"})), Step::Echo]);
    let hook = json!({
        "id": "hook",
        "bearer_token": HOOK_TOKEN,
        "agent": "tutor",
        "prompt": forget,
        "tools": ["forget"],
    });
    let daemon = daemon
        .triggers(&[&hook.to_string(), "{id: lost, cron: '@daily', prompt: a, agent: nobody}"])
        .start()
        .await;
    ask(&daemon, "owner", "tutor", &forget).await;
    daemon.hook("hook", json!({})).await;
    call(&daemon, ("kid", "tutor"), "schedule", json!({"prompt": forget, "in_seconds": 0})).await;
    daemon.await_rows("trigger.completed", 2).await;
    assert_eq!(daemon.rows("tool.denied").await.len(), 3);
    assert!(
        daemon.rows("trigger.rejected").await[0]["error"].as_str().unwrap().contains("no agent named nobody")
    );
}

async fn advised() -> Daemon {
    let daemon = Daemon::new().await.agents(BY_PLUGIN).plugin("house", "", PROVIDES);
    daemon.write("butler.md", "{{caller}} is in the {{room}} at {{time}}.");
    daemon.write("moody.md", "Be {{mood}}.");
    daemon
}

#[tokio::test]
async fn a_resolver_is_text_or_its_default_or_a_clear_error() {
    let daemon = advised().await.start().await;
    let turn = async |agent, (name, value): (&str, &str)| {
        request(chat(daemon.http(Method::POST, "/v1/chat").header(name, value), agent, "hello")).await
    };
    let prompt = || daemon.model.requests().last().unwrap()["messages"][0].to_string();
    turn("butler", ("x-value", "pantry {{time}}")).await;
    assert!(prompt().contains("owner is in the pantry {{time}} at "), "{}", prompt());
    let failed = turn("butler", ("x-other", "")).await;
    assert!(failed.status == 503 && failed.text.contains("the resolver room failed"), "{failed:?}");
    turn("moody", ("x-do", "abort")).await;
    assert!(prompt().contains("Be calm."));
}

#[tokio::test]
async fn only_a_plain_yes_from_the_access_plugin_lets_anyone_in() {
    let daemon = advised().await.start().await;
    for (answer, deed, status) in [
        ("true", "", 200),
        ("false", "", 404),
        ("\"true\"", "", 404),
        ("1", "", 404),
        ("true", "abort", 404),
        ("true", "hang", 404),
    ] {
        daemon.actor("legion.house", "running").await;
        let asked = daemon.http(Method::POST, "/v1/chat").header("x-allow", answer).header("x-do", deed);
        assert_eq!(request(chat(asked, "boiler", "hello")).await.status, status, "{answer} {deed}");
    }
}

#[tokio::test]
async fn an_unguarded_agent_stops_a_start_and_a_broken_file_changes_nothing() {
    let daemon = Daemon::new().await.agents("agents: {boiler: {protected: true}}");
    for command in [&["praetor", "serve"][..], &["check"]] {
        let (code, printed) = daemon.cli(command).await;
        assert!(code == 1 && printed.contains("protected agent boiler"), "{printed}");
    }
    let daemon = daemon.agents("agents: {first: {}}").start().await;
    for (file, code) in [("agents: {second: {}}", 0), ("agents: {third: {protected: true}}", 1)] {
        daemon.write("agents.yaml", file);
        assert_eq!(
            (daemon.cli(&["reload"]).await.0, daemon.chat("hello").await.json["agent"].take()),
            (code, json!("second"))
        );
    }
}

#[tokio::test]
async fn a_plugin_by_url_is_called_with_each_callers_own_headers() {
    // Another CAESAR is the MCP server. It takes its owner's token, and no other.
    let server = Daemon::new().await.callers(&[("kid", "child")]).plugin("ping", "", "");
    let server = server.policy("allowed_tools: [ping]").start().await;
    server.await_rows("plugin.load.succeeded", 1).await;
    let daemon = Daemon::new()
        .await
        .callers(&[("kid", "child"), ("nobody", ""), ("guest", "")])
        .policy("allowed_tools: [ping]");
    let manifest = "worker_id = 'far'\nversion = '1'\nrequires_caesar = '>=2'\ncapabilities = ['ping']";
    daemon.write("plugins/far/plugin.toml", &format!("{manifest}\nurl = '{}/mcp'", server.url));
    let daemon = daemon.plugin("house", "", "[provides]\nhooks = ['mcp_auth']").start().await;
    daemon.await_rows("plugin.load.succeeded", 2).await;
    for (caller, shown) in
        [("owner", "pid"), ("kid", "error:"), ("guest", "error:"), ("nobody", "far was not called")]
    {
        let result = call(&daemon, (caller, ""), "ping", json!({})).await;
        assert!(result.contains(shown) && !result.contains("token-of"), "{caller}: {result}");
    }
    assert_eq!(server.rows("tool.called").await.len(), 1);
}

#[tokio::test]
async fn a_typo_in_a_guards_manifest_denies() {
    let daemon = household().await.plugin("house", "", "[provides]\naccess = ture").start().await;
    assert_eq!(
        [
            ask(&daemon, "gran", "butler", "hello").await.status,
            ask(&daemon, "gran", "tutor", "hello").await.status
        ],
        [404, 200]
    );
}

#[tokio::test]
async fn a_scheduled_run_ends_with_its_callers_access() {
    let daemon = household().await.start().await;
    call(&daemon, ("gran", "butler"), "schedule", json!({"prompt": "later", "in_seconds": 600})).await;
    let daemon = daemon.set("SERVER__CALLERS__GRAN__ROLE", "guest").stop(rustix::process::Signal::TERM).await;
    daemon.sql("UPDATE runs SET due_at = 0").await;
    let daemon = daemon.start().await;
    assert!(
        daemon.await_rows("trigger.error", 1).await[0]["error"].as_str().unwrap().contains("no such agent")
    );
}

#[tokio::test]
async fn a_notice_of_an_approval_is_recalled_by_nobody() {
    let daemon =
        household().await.policy("allowed_tools: [recall_memory, {tool: calculator, require_confirm: true}]");
    let url = daemon.model.url.clone();
    let daemon = daemon.set("TOOLS__NOTIFY__BASE_URL", url).set("TOOLS__NOTIFY__TOPIC", "t").start().await;
    call(&daemon, ("gran", "butler"), "calculator", json!({"expression": "diary"})).await;
    daemon.await_rows("tool.called", 1).await;
    assert!(!call(&daemon, ("owner", "tutor"), "recall_memory", json!({})).await.contains("diary"));
}

#[tokio::test]
async fn another_model_is_replayed_within_the_agents_limits() {
    let daemon = household().await.start().await;
    let cue = daemon.model.cue([Step::say("No call.")]);
    let decision = ask(&daemon, "kid", "tutor", &cue).await.json["decision_id"].take();
    daemon.model.recue(&cue, [Step::call("forget", json!({"key": "a"})), Step::Echo]);
    let (_, printed) = daemon.cli(&["replay", decision.as_str().unwrap(), "--model", "other"]).await;
    assert!(printed.contains("not among the tools of this run"), "{printed}");
}
