//! What an earlier release left waiting is still carried out.

use serde_json::json;

use crate::support::{Daemon, House, notifying};

#[tokio::test]
async fn a_stored_approval_and_a_stored_run_of_schema_6_are_carried_out() {
    let house = House::start().await;
    let daemon = Daemon::new()
        .await
        .at(&house)
        .policy("allowed_services: [{service: siren.sound, require_confirm: true}]");
    let daemon = daemon.agents("agents: {tutor: {description: Teaches.}}");
    assert_eq!(daemon.cli(&["praetor", "migrate"]).await.0, 0);
    daemon.sql(include_str!("../fixtures/schema-6-queue.sql")).await;
    let (daemon, mut calls) = (daemon.start().await, house.calls.subscribe());

    let run = daemon.await_rows("trigger.completed", 1).await.remove(0);
    assert_eq!((&run["agent"], &run["reply"]), (&json!("tutor"), &json!("Hello.")));
    daemon.actor("home.link", "running").await;
    assert_eq!(daemon.post("/v1/approvals/a2f777a3be37/approve", json!({})).await.status, 200);
    assert!(calls.try_recv().is_ok());
    assert_eq!(daemon.rows("service.called").await[0]["source"], "api");
}

#[tokio::test]
async fn a_running_for_seconds_of_schema_6_fires() {
    let house = House::start().await;
    house.put("door.back", "open");
    let entry = "{id: ajar, entity_id: door.back, to: open, for_seconds: 3600, actions: [{tool: notify, \
        input: {message: 'was {{ event.from }}'}}]}";
    let daemon = notifying().await.at(&house).triggers(&[entry]);
    assert_eq!(daemon.cli(&["praetor", "migrate"]).await.0, 0);
    let watch = json!({"last": "open", "hold": {"from": "closed", "until": chrono::Utc::now()}});
    daemon.sql(&format!("INSERT INTO memos VALUES ('watch', 'ajar door.back', '{watch}')")).await;
    daemon.start().await.await_notification("was closed").await;
}
