use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Daemon, House, Model, free_port, request, until};

const SIREN: &str = "allowed_services: [{service: siren.sound, require_confirm: true}]";

async fn careful(house: &House) -> Daemon {
    Daemon::new().await.at(house).policy(SIREN)
}

/// Gives the approval's id.
async fn ask(daemon: &Daemon, data: Value) -> String {
    let reply = daemon
        .post("/v1/devices/services", json!({"domain": "siren", "service": "sound", "data": data}))
        .await;
    assert_eq!(reply.status, 202, "{reply:?}");
    reply.json["approval_id"].as_str().unwrap().to_owned()
}

async fn answer(daemon: &Daemon, id: &str, verb: &str) -> u16 {
    daemon.post(&format!("/v1/approvals/{id}/{verb}"), json!({})).await.status
}

#[tokio::test]
async fn an_approval_survives_a_crash_and_runs_once_however_many_say_yes() {
    let house = House::start().await;
    let (daemon, calls) = (careful(&house).await.start().await, house.calls.subscribe());
    let told = daemon
        .call("call_service", json!({"domain": "siren", "service": "sound", "data": {"code": "4711x"}}))
        .await;
    assert!(told.as_str().unwrap().starts_with("not done yet"), "{told}");
    let id = ask(&daemon, json!({"code": "4711x"})).await;

    daemon.cli(&["db", "backup", "--to", "copy"]).await;
    let daemon = daemon.crash_and_start().await;
    let (_, listed) = daemon.cli(&["approvals"]).await;
    assert!(listed.lines().count() == 2 && listed.contains(&id) && !listed.contains("4711x"), "{listed}");
    assert_eq!(calls.len(), 0);
    let mut statuses = join_all((0..5).map(|_| answer(&daemon, &id, "approve"))).await;
    statuses.sort();
    assert_eq!((statuses, calls.len()), (vec![200, 409, 409, 409, 409], 1));
    assert_eq!(
        daemon.rows("service.called").await[0]["decision_id"],
        daemon.rows("chat.completed").await[0]["decision_id"]
    );
    assert!(!json!(daemon.rows("approval").await).to_string().contains("4711x"));

    let daemon = daemon.stop(rustix::process::Signal::TERM).await;
    assert_eq!(daemon.cli(&["db", "restore", "--from", "copy", "--force"]).await.0, 0);
    assert_eq!(answer(&daemon.start().await, &id, "approve").await, 409, "not even after a restore");
}

#[tokio::test]
async fn a_call_that_is_denied_expired_or_no_longer_allowed_never_runs() {
    let house = House::start().await;
    let (daemon, calls) = (careful(&house).await.start().await, house.calls.subscribe());
    let (denied, outlawed) = (ask(&daemon, json!({"n": 1})).await, ask(&daemon, json!({"n": 2})).await);
    assert_eq!(daemon.cli(&["approvals", "deny", &denied]).await, (0, "Denied.\n".into()));
    daemon.write("policy.yaml", "");
    daemon.cli(&["reload"]).await;
    for (id, status) in [(denied.as_str(), 409), (&outlawed, 403), (&outlawed, 409), ("0", 404)] {
        assert_eq!(answer(&daemon, id, "approve").await, status);
    }

    let daemon = daemon.policy(SIREN).set("APPROVALS__TIMEOUT_SECONDS", 0.2).crash_and_start().await;
    let late = ask(&daemon, json!({})).await;
    daemon.await_rows("approval.expired", 1).await;
    assert_eq!((answer(&daemon, &late, "approve").await, calls.len()), (409, 0));
}

#[tokio::test]
async fn a_flood_of_requests_is_refused_and_no_plugin_can_answer_one() {
    let house = House::start().await;
    let daemon = careful(&house)
        .await
        .policy(&format!("{SIREN}\nallowed_tools: [ping]"))
        .plugin("ping", "", "")
        .start()
        .await;
    let ids = join_all((0..20).map(|n| ask(&daemon, json!({"n": n})))).await;
    let reply = daemon.post("/v1/devices/services", json!({"domain": "siren", "service": "sound"})).await;
    assert!(reply.text.contains("too many"), "{reply:?}");

    daemon.call("ping", json!({"do": "env"})).await;
    let env: Value = serde_json::from_str(&daemon.read("plugins/ping/env.json")).unwrap();
    let approve = daemon.http(Method::POST, &format!("/v1/approvals/{}/approve", ids[0]));
    assert_eq!(request(approve.bearer_auth(env["CAESAR_PLUGIN_TOKEN"].as_str().unwrap())).await.status, 403);
}

#[tokio::test]
async fn a_request_is_announced_when_ntfy_is_back() {
    let (house, port) = (House::start().await, free_port());
    let daemon = careful(&house).await.set("TOOLS__NOTIFY__TOPIC", "house");
    let daemon = daemon.set("TOOLS__NOTIFY__BASE_URL", format!("http://127.0.0.1:{port}")).start().await;
    let id = ask(&daemon, json!({})).await;
    assert!(daemon.await_rows("tool.called", 1).await[0]["result"]["warnings"].is_array());
    let ntfy = Model::start_on(port).await;
    assert!(until("it is announced", async || ntfy.notifications().pop()).await.contains(&id));
}
