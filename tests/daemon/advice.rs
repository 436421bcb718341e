//! What the commands say about the mistakes that people make.

use serde_json::json;

use crate::support::{Daemon, HOOK_TOKEN, House, free_port};

#[track_caller]
fn assert_says((_, said): &(i32, String), phrases: &[&str]) {
    for phrase in phrases {
        assert!(said.contains(phrase), "no {phrase:?} in\n{said}");
    }
}

fn acting(id: &str, tool: &str, input: &str) -> String {
    format!("{{id: {id}, bearer_token: {HOOK_TOKEN}, actions: [{{tool: {tool}, input: {{{input}}}}}]}}")
}

#[tokio::test]
async fn check_finds_triggers_that_cannot_work() {
    let daemon = Daemon::new().await.set("TOOLS__NOTIFY__TOPIC", "house");
    let daemon =
        daemon.policy("{allowed_services: [siren.sound], allowed_tools: [get_state, notify, web_search]}");
    let daemon = daemon.triggers(&[
        &acting("typo", "call_service", "domain: siren, servce: sound, data: {a: '{{ event.a }}'}"),
        &acting("leak", "call_service", "domain: valve, service: close_valve"),
        &acting("mute", "notify", "mesage: '{{ event.a }}'"),
        &acting("search", "web_search", "query: news"),
        &acting("fine", "call_service", "domain: siren, service: '{{ event.service }}'"),
        &acting("fine_too", "notify", "message: a, priority: '{{ event.n }}'"),
        "{id: door, entity_id: binary_sensor.door, to: open, prompt: a, tools: [notfy]}",
        "{id: parcel, bearer_token: replace-this-with-32-random-characters, prompt: a}",
        "{id: narrow, cron: '@daily', tools: [notify], actions: [{tool: call_service, input: {domain: siren, service: sound}}]}",
        "{id: broken, cron: never, prompt: a}",
    ]);
    let checked = daemon.cli(&["check"]).await;
    assert_says(
        &checked,
        &[
            "it allows get_state, which is no tool here; did you mean get_states?",
            "9 of 10 enabled",
            "narrow uses siren.sound, which its own tools and services leave out",
            "typo gives call_service an input that it will refuse",
            "leak calls valve.close_valve, which the policy does not allow",
            "mute gives notify an input that it will refuse",
            "search uses web_search, which is not set up",
            "door waits for the state open",
            "door names notfy",
            "parcel has the manual's own secret",
        ],
    );
    assert!(!checked.1.contains("fine"), "{checked:?}");

    let daemon = daemon.start().await;
    assert_says(&daemon.cli(&["status"]).await, &["degraded: a file was rejected; `caesar check` says why"]);
    assert_says(&daemon.cli(&["triggers", "fire", "broken"]).await, &["triggers.yaml, line"]);
}

#[tokio::test]
async fn doctor_asks_the_house_and_every_other_server() {
    let (house, away) = (House::start().await, format!("http://127.0.0.1:{}", free_port()));
    house.put("binary_sensor.front_door", "off");
    let mut daemon = Daemon::new().await.at(&house).policy("allowed_services: [siren.sond, siren.*]");
    daemon.env.insert("OTEL_EXPORTER_OTLP_ENDPOINT".into(), away.clone());
    let daemon = daemon
        .set("SEMANTIC__ENABLED", true)
        .set("SEMANTIC__PROVIDER", "openai")
        .set("LLM__MODEL", "scriptd");
    let daemon = daemon.triggers(&[
        "{id: door, entity_id: binary_sensor.frontdoor, prompt: a}",
        "{id: night, cron: '@daily', goal: {text: a, expect: [lock.frnt=locked]}}",
    ]);
    let manifest = format!(
        "worker_id = 'far'\nversion = '1'\nrequires_caesar = '>=2'\ncapabilities = []\nurl = '{away}'"
    );
    daemon.write("plugins/far/plugin.toml", &manifest);
    assert_says(
        &daemon.cli(&["doctor"]).await,
        &[
            "it names siren.sond, which Home Assistant does not have; did you mean siren.sound?",
            "door names binary_sensor.frontdoor, which Home Assistant does not have",
            "openai does not list scriptd",
            "FAIL  embedder",
            "FAIL  traces",
            "FAIL  plugins         far: factory_error: Connection refused",
            "night names lock.frnt",
        ],
    );

    let tls = daemon.model.url.replace("http:", "https:");
    let mistaken = Daemon::new().await.set("HA__URL", tls).set("HA__TOKEN", "x");
    assert_says(&mistaken.cli(&["doctor"]).await, &["try http://"]);
}

#[tokio::test]
async fn settings_that_have_no_effect_are_named() {
    let daemon = Daemon::new().await;
    daemon.write(".env.txt", "");
    assert_says(&daemon.cli(&["check"]).await, &["rename it to .env"]);
    daemon.write(".env", "HA__URL=http://ha\nCAESAR_DASHBOARD__TOKEN=replace-the-owners-token");
    assert_says(&daemon.cli(&["check"]).await, &["did you mean CAESAR_HA__URL?", "is an example's"]);
    assert_says(
        &daemon.cli(&["init"]).await,
        &["Add this line to your .env: CAESAR_POLICY__RULES_PATH=policy.yaml"],
    );

    let daemon = daemon.start().await;
    assert_eq!(daemon.post("/v1/reload", json!({})).await.json["notes"].as_array().unwrap().len(), 1);
    daemon.write(".env", "CAESAR_POLICY__RULES_PATH=policy.yaml");
    assert_says(&daemon.cli(&["reload"]).await, &["there is no policy", "needs a restart"]);
}

#[tokio::test]
async fn the_wrong_folder_is_named_and_left_clean() {
    let daemon = Daemon::new().await.set("SERVER__TOKEN", "the-owners-token").start().await;
    let elsewhere = Daemon::new().await.set("SERVER__PORT", &daemon.env["CAESAR_SERVER__PORT"]);
    for command in ["status", "doctor", "audit", "up"] {
        assert_says(&elsewhere.cli(&[command]).await, &["folder"]);
    }
    assert!(!elsewhere.path(".env").exists() && !elsewhere.path("var").exists());
}
