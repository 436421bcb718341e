//! A database that is full or deleted is noticed, and the owner is told.

use serde_json::json;

use crate::support::{Daemon, notifying, until};

async fn causes(daemon: &Daemon) -> String {
    let health = daemon.get("/healthz").await.json;
    assert_eq!(health["status"], "degraded");
    assert_eq!(daemon.metric("caesar_database_up").await, Some(0.0));
    health["causes"].to_string()
}

#[tokio::test]
async fn a_deleted_database_takes_no_write_and_is_rescued() {
    let daemon = notifying().await.start().await;
    assert_eq!(daemon.post("/v1/facts", json!({"key": "dog", "value": "Rex"})).await.status, 200);
    for suffix in ["", "-wal", "-shm"] {
        std::fs::remove_file(daemon.path(&format!("var/caesar.sqlite3{suffix}"))).unwrap();
    }
    assert_eq!(daemon.post("/v1/facts", json!({"key": "cat", "value": "Tom"})).await.status, 502);
    assert!(causes(&daemon).await.contains("deleted"));
    daemon.await_notification("deleted").await;
    let rescued = until("it is rescued", async || {
        let mut files = daemon.path("var").read_dir().unwrap().map(|entry| entry.unwrap().path());
        files.find(|file| file.to_str().unwrap().contains(".rescued-"))
    })
    .await;

    let daemon = daemon.stop(rustix::process::Signal::TERM).await;
    let restored = daemon.cli(&["db", "restore", "--from", rescued.to_str().unwrap()]).await;
    assert_eq!(restored.0, 0, "{restored:?}");
    let facts = daemon.start().await.get("/v1/facts").await.json;
    assert_eq!(facts, json!([{"key": "dog", "value": "Rex", "confidence": 1.0}]));
}

#[tokio::test]
async fn a_full_disk_degrades_until_there_is_room() {
    let daemon = notifying().await.start().await;
    let set_fact = async || daemon.post("/v1/facts", json!({"key": "a", "value": "b"})).await.status;
    daemon
        .with_full_disk(async {
            assert_eq!(set_fact().await, 502);
            assert!(causes(&daemon).await.contains("database"));
            daemon.await_notification("database").await;
        })
        .await;
    assert_eq!(set_fact().await, 200);
    until("it is well", async || (daemon.get("/healthz").await.json["status"] == "ok").then_some(())).await;
}
