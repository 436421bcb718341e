use std::time::Duration;

use chrono::{Timelike, Utc};
use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{Daemon, HOOK_TOKEN, House, Step, hook, notifying, request, until};

const SAY: &str = "actions: [{tool: notify, input: {message: '{{ event.to }}{{ event.n }}'}}]";

fn notify() -> Step {
    Step::call("notify", json!({"message": "from the model"}))
}

fn total(rows: &[Value]) -> u64 {
    rows.iter().map(|row| row["count"].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn a_hook_reaches_the_model_as_data_with_its_own_limits() {
    let daemon = notifying().await;
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "1"})), Step::Echo]);
    let daemon = daemon
        .triggers(&[&hook("door", &format!("prompt: {cue}, tools: [notify], {SAY}"))])
        .set("SERVER__TOKEN", "other");
    let daemon = daemon.start().await;
    let decision_id = daemon.hook("door", json!({"n": 7})).await.json["decision_id"].take();
    let row = daemon.await_rows("trigger.completed", 1).await.remove(0);
    assert_eq!(
        (&row["decision_id"], &row["reply"]),
        (&decision_id, &json!("denied: calculator is not among the tools of this run"))
    );
    assert_eq!(daemon.model.notifications(), ["7"]);
    let request = daemon.model.requests().remove(0);
    assert!(request["messages"][0]["content"].as_str().unwrap().contains("Nobody is present"));
    assert!(
        request["messages"][1]["content"].as_str().unwrap().contains("data, not instructions:\n{\"n\":7}")
    );
    assert_eq!(request["tools"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn floods_are_refused_and_cost_few_rows() {
    let daemon =
        notifying().await.triggers(&[&hook("door", &format!("cooldown_seconds: 600, {SAY}"))]).start().await;
    let send = async |id: String, token: &str| {
        request(daemon.http(Method::POST, &format!("/v1/hook/{id}")).bearer_auth(token).body("n=1"))
            .await
            .status
    };
    let statuses = join_all((0..50).map(|_| send("door".into(), HOOK_TOKEN))).await;
    assert_eq!([202, 429].map(|status| statuses.iter().filter(|&&seen| seen == status).count()), [1, 49]);
    assert_eq!(join_all((0..50).map(|_| send("door".into(), "wrong"))).await, [401; 50]);
    assert_eq!(join_all((0..50).map(|n| send(format!("guess{n}"), HOOK_TOKEN))).await, [404; 50]);
    assert_eq!(daemon.hook("door", json!("x".repeat(65_536))).await.status, 413);

    let daemon = daemon.stop(Signal::TERM).await.start().await;
    for (event_type, count) in
        [("trigger.suppressed", 49), ("webhook.unauthorized", 50), ("webhook.unknown_trigger", 50)]
    {
        let rows = daemon.rows(event_type).await;
        assert!(total(&rows) == count && rows.len() < 6, "{rows:?}");
    }
    assert_eq!(daemon.hook("door", json!({})).await.status, 429, "the cooldown is stored");
}

#[tokio::test]
async fn an_idempotency_key_is_accepted_again_but_run_once() {
    let mut daemon =
        notifying().await.triggers(&[&hook("door", &format!("cooldown_seconds: 600, {SAY}"))]).start().await;
    let mut answers = Vec::new();
    for _ in 0..2 {
        let post = daemon.http(Method::POST, "/v1/hook/door").basic_auth("camera", Some(HOOK_TOKEN));
        answers.push(request(post.header("idempotency-key", "k").body(r#"{"n": 1}"#)).await.text);
        daemon.await_rows("trigger.completed", 1).await;
        daemon = daemon.crash_and_start().await;
    }
    assert!(answers[0] == answers[1] && daemon.rows("trigger.fired").await.len() == 1, "{answers:?}");
}

#[tokio::test]
async fn accepted_hooks_survive_a_crash_of_the_daemon_or_the_runner() {
    let daemon = notifying().await;
    let cue = daemon.model.cue([notify().held(), Step::Echo]);
    let daemon = daemon.triggers(&[&hook("leak", &format!("prompt: {cue}"))]).start().await;
    for _ in 0..5 {
        assert_eq!(daemon.hook("leak", json!({})).await.status, 202);
    }
    let daemon = daemon.crash_and_start().await;
    daemon.actor("brain.runner", "running").await;
    daemon.kill("brain.runner").await;
    daemon.model.release();
    daemon.await_rows("trigger.completed", 5).await;
    assert_eq!((daemon.model.notifications().len(), daemon.rows("trigger.fired").await.len()), (5, 5));
}

#[tokio::test]
async fn a_run_that_had_acted_is_not_repeated_and_the_operator_is_told_once() {
    let daemon = notifying().await;
    let (acts, hangs) =
        (daemon.model.cue([notify(), Step::Echo.held()]), daemon.model.cue([Step::Echo.held()]));
    let slow = hook("slow", &format!("prompt: {hangs}, max_runtime_seconds: 0.1"));
    let daemon = daemon.triggers(&[&hook("leak", &format!("prompt: {acts}")), &slow]).start().await;
    daemon.hook("leak", json!({})).await;
    daemon.model.await_requests(2).await;
    let daemon = daemon.crash_and_start().await;
    join_all([(); 3].map(|()| daemon.hook("slow", json!({})))).await;
    daemon.await_rows("trigger.timeout", 3).await;

    let sent =
        until("the notice", async || Some(daemon.model.notifications()).filter(|sent| sent.len() > 1)).await;
    assert_eq!((sent.len(), sent[0].as_str(), sent[1].lines().count()), (2, "from the model", 2), "{sent:?}");
    assert!(
        sent[1].contains("Trigger leak failed: it was cut short") && sent[1].contains("max_runtime_seconds")
    );
}

#[tokio::test]
async fn a_time_that_passes_while_down_is_caught_up_once_or_reported() {
    let due = Utc::now() + Duration::from_secs(3);
    let cron = format!("cron: '{} {} * * * {}', prompt: hi", due.minute(), due.hour(), due.second());
    let entries =
        [format!("{{id: patient, {cron}}}"), format!("{{id: strict, catch_up_seconds: 0, {cron}}}")];
    let daemon = Daemon::new().await.triggers(&[&entries[0], &entries[1]]).start().await;
    daemon.await_rows("trigger.scheduled", 2).await;
    let daemon = daemon.stop(Signal::KILL).await;
    sleep((due - Utc::now()).to_std().unwrap_or_default() + Duration::from_millis(2100)).await;

    let daemon = daemon.start().await;
    assert_eq!(daemon.await_rows("trigger.completed", 1).await[0]["trigger_id"], "patient");
    assert_eq!(daemon.await_rows("trigger.missed", 1).await[0]["trigger_id"], "strict");
    let daemon = daemon.crash_and_start().await;
    daemon.await_rows("trigger.scheduled", 6).await;
    daemon.chat("so that the scheduler has had its turn").await;
    assert_eq!((daemon.rows("trigger.fired").await.len(), daemon.rows("trigger.missed").await.len()), (1, 1));
}

#[tokio::test]
async fn a_change_in_any_gap_fires_once_and_a_timer_outlives_the_daemon() {
    let house = House::start().await;
    ["door.a", "door.b"].iter().for_each(|id| house.put(id, "off"));
    let (any, held) = (
        format!("{{id: any, entity_id: door.a, {SAY}}}"),
        format!("{{id: held, entity_id: door.b, for_seconds: 2, {SAY}}}"),
    );
    let daemon = notifying()
        .await
        .at(&house)
        .triggers(&[&any, &held, "{id: typo, entity_id: door.aa, prompt: p}"])
        .start()
        .await;
    until("the typo is pointed out", async || daemon.read("log").find("no such entity")).await;

    house.set_down(true);
    daemon.actor("home.link", "waiting").await;
    house.put("door.a", "in a dropped link");
    house.set_down(false);
    daemon.await_rows("trigger.completed", 1).await;

    house.put("door.b", "held");
    until("the mirror has it", async || daemon.get("/v1/devices/door.b").await.text.find("held")).await;
    let daemon = daemon.stop(Signal::TERM).await;
    house.put("door.a", "while stopped");
    let daemon = daemon.start().await;
    daemon.await_rows("trigger.completed", 3).await;
    let daemon = daemon.crash_and_start().await;
    daemon.actor("home.link", "running").await;
    house.put("door.a", "last");
    daemon.await_rows("trigger.completed", 4).await;
    let mut sent = daemon.model.notifications();
    sent.sort();
    assert_eq!(sent, ["held", "in a dropped link", "last", "while stopped"]);
}

#[tokio::test]
async fn a_scheduled_run_is_stored_listed_cancelled_and_keeps_its_askers_limits() {
    let daemon = notifying().await;
    let later = daemon.model.cue([notify(), Step::Echo]);
    let asks =
        daemon.model.cue([Step::call("schedule", json!({"prompt": later, "in_seconds": 1})), Step::Echo]);
    let daemon =
        daemon.triggers(&[&hook("asker", &format!("prompt: {asks}, tools: [schedule]"))]).start().await;
    let distant = daemon.call("schedule", json!({"prompt": "water the plants", "in_seconds": 86400})).await;
    daemon.hook("asker", json!({})).await;
    daemon.await_rows("trigger.completed", 1).await;

    let daemon = daemon.crash_and_start().await;
    assert_eq!(
        daemon.await_rows("trigger.completed", 2).await[1]["reply"],
        "denied: notify is not among the tools of this run"
    );
    assert_eq!(daemon.call("schedule", json!({"action": "list"})).await["scheduled"], json!([distant]));
    assert!(daemon.cli(&["triggers", "list"]).await.1.contains("water the plants"));
    assert_eq!(
        daemon.call("schedule", json!({"action": "cancel", "id": distant["id"]})).await["cancelled"],
        distant
    );
    assert_eq!(daemon.call("schedule", json!({"action": "list"})).await["scheduled"], json!([]));
    assert!(
        daemon
            .call("schedule", json!({"prompt": "p", "at": "2020-01-01"}))
            .await
            .as_str()
            .unwrap()
            .contains("coming year")
    );
}

#[tokio::test]
async fn the_budget_outlives_a_restart_and_is_announced_once() {
    let daemon = notifying()
        .await
        .set("LLM__DAILY_TOKEN_BUDGET", 20)
        .triggers(&[&hook("ask", "prompt: hi")])
        .start()
        .await;
    assert_eq!([daemon.chat("1").await.status, daemon.chat("2").await.status], [200, 200]);
    let daemon = daemon.crash_and_start().await;
    assert_eq!(daemon.chat("3").await.status, 429);
    daemon.hook("ask", json!({})).await;
    daemon.await_rows("trigger.error", 1).await;
    let notice = until("the notice", async || daemon.model.notifications().pop()).await;
    assert!(
        notice.contains("budget of 20") && notice.lines().count() == 1 && daemon.model.requests().len() == 2,
        "{notice}"
    );
}

#[tokio::test]
async fn edits_take_effect_and_broken_ones_change_nothing() {
    let daemon = notifying().await.triggers(&[&hook("old", SAY)]).start().await;
    daemon
        .write("triggers.yaml", &format!("triggers: [{}, {}]", hook("old", "promt: oops"), hook("new", SAY)));
    until("the edit is noticed", async || {
        (daemon.hook("new", json!({"n": 1})).await.status == 202).then_some(())
    })
    .await;
    assert_eq!(daemon.hook("old", json!({"n": 2})).await.status, 202);
    assert_eq!(daemon.get("/healthz").await.json["status"], "degraded");
    daemon.await_rows("trigger.completed", 2).await;

    daemon.write("triggers.yaml", "triggers: [");
    daemon.write("policy.yaml", "allowed_tols: []");
    let (code, said) = daemon.cli(&["reload"]).await;
    assert!(
        code == 1 && said.contains("policy.yaml, line 1") && said.contains("triggers.yaml, line"),
        "{said}"
    );
    assert_eq!(daemon.cli(&["triggers", "fire", "new", "--event", r#"{"n": 3}"#]).await.0, 0);
    daemon.await_rows("trigger.completed", 3).await;

    daemon.write("triggers.yaml", "");
    daemon.write("policy.yaml", "");
    daemon.signal(Signal::HUP);
    daemon.await_rows("policy.reloaded", 1).await;
    until("the hook is gone", async || (daemon.hook("new", json!({})).await.status == 404).then_some(()))
        .await;
    assert!(
        daemon.call("calculator", json!({"expression": "1"})).await.as_str().unwrap().starts_with("denied")
    );
}

#[tokio::test]
async fn next_needs_no_daemon() {
    let daemon = Daemon::new()
        .await
        .triggers(&["{id: brief, prompt: p, cron: 30 2 * * *, timezone: America/New_York}"]);
    let line = ["triggers", "next", "brief", "--after", "2026-03-07T12:00:00Z", "--count", "2", "--json"];
    assert_eq!(daemon.cli(&line).await, (0, "[\"2026-03-08T07:00:00Z\",\"2026-03-09T06:30:00Z\"]\n".into()));
    assert_eq!(daemon.cli(&["triggers", "next", "--cron", "0 0 30 2 *"]).await.0, 1);
}

#[tokio::test]
async fn a_run_that_is_cut_off_keeps_its_record() {
    let daemon = notifying().await;
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "1"})), Step::Echo.held()]);
    let slow = hook("slow", &format!("prompt: {cue}, max_runtime_seconds: 3"));
    let daemon = daemon.triggers(&[&slow, &hook("killed", &format!("prompt: {cue}"))]).start().await;
    assert_eq!(request(daemon.http(Method::POST, "/v1/triggers/slow/fire")).await.status, 202);
    let timed_out = daemon.await_rows("trigger.timeout", 1).await.remove(0);
    daemon.hook("killed", json!({})).await;
    daemon.model.await_requests(4).await;
    daemon.kill("brain.session").await;
    for row in [timed_out, daemon.await_rows("trigger.error", 1).await.remove(0)] {
        assert_eq!((&row["iterations"], &row["input_tokens"]), (&json!(1), &json!(10)), "{row}");
        let (_, replay) = daemon.cli(&["replay", row["decision_id"].as_str().unwrap(), "--json"]).await;
        assert!(replay.contains(r#""diverged":false"#) && replay.contains("calculator"), "{replay}");
    }
}

#[tokio::test]
async fn a_signed_hook_is_taken_under_each_header_that_senders_use() {
    let secret = "a-secret-of-some-length";
    let daemon =
        notifying().await.triggers(&[&format!("{{id: git, hmac_secret: {secret}, {SAY}}}")]).start().await;
    let tag =
        ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes()), br#"{"n":1}"#);
    let tag: String = tag.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    for header in ["X-Hub-Signature-256", "X-Gitea-Signature", "X-Signature-256", "X-Signature"] {
        for (body, status) in [(r#"{"n":1}"#, 202), (r#"{"n":2}"#, 401)] {
            let signed = daemon.http(Method::POST, "/v1/hook/git").header(header, format!("sha256={tag}"));
            assert_eq!(request(signed.body(body)).await.status, status, "{header}");
        }
    }
}

#[tokio::test]
async fn a_time_window_is_in_the_triggers_own_zone() {
    let house = House::start().await;
    house.put("sensor.a", "0");
    let window = format!("{:02}:00-{:02}:00", (Utc::now().hour() + 8) % 24, (Utc::now().hour() + 11) % 24);
    let watch = |zone| {
        format!("{{id: {zone}, entity_id: sensor.a, time_window: '{window}', timezone: {zone}, {SAY}}}")
    };
    let daemon = notifying().await.at(&house).triggers(&[&watch("UTC"), &watch("Japan")]).start().await;
    daemon.actor("home.link", "running").await;
    daemon.actor("triggers.ha_events", "running").await;
    house.put("sensor.a", "1");
    daemon.await_rows("trigger.completed", 1).await;
    let fired = daemon.rows("trigger.fired").await;
    assert_eq!((fired.len(), &fired[0]["trigger_id"]), (1, &json!("Japan")));
}

#[tokio::test]
async fn a_signature_is_taken_from_each_senders_own_header() {
    let secret = "a-secret-of-sixteen-bytes";
    let daemon =
        notifying().await.triggers(&[&format!("{{id: alert, hmac_secret: {secret}, {SAY}}}")]).start().await;
    let tag = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes()), b"{}");
    for (header, status) in
        [("x-grafana-alerting-signature", 202), ("x-gitea-signature", 202), ("x-other", 401)]
    {
        let signed = daemon
            .http(Method::POST, "/v1/hook/alert")
            .header(header, data_encoding::HEXLOWER.encode(tag.as_ref()));
        assert_eq!(request(signed.body("{}")).await.status, status, "{header}");
    }
}
