//! The freeze drill.

use serde_json::{Value, json};

use crate::support::{Daemon, House, hook, notifying, until};

async fn all_running(daemon: &Daemon) -> Vec<Value> {
    until("every actor runs", async || {
        let reply = daemon.http(reqwest::Method::GET, "/v1/actors").send().await.ok()?;
        let actors: Vec<Value> = reply.json().await.ok()?;
        actors.iter().all(|actor| actor["state"] == "running").then_some(actors)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn each_child_that_is_frozen_is_restarted_and_counted() {
    let house = House::start().await;
    let daemon = notifying().await.at(&house).plugin("ping", "", "").triggers(&[&hook("door", "prompt: p")]);
    let daemon = daemon
        .set("SUPERVISION__HEARTBEAT_TIMEOUT_SECONDS", 1)
        .set("MEMORY__EPISODES__ENABLED", true)
        .set("MEMORY__FACTS_EXTRACT__ENABLED", true)
        .set("LEGION__INPROCESS_WORKERS", "calculator,notify,memory_recall,semantic_recall")
        .start()
        .await;
    daemon.actor("legion.ping", "running").await;
    let children = all_running(&daemon).await.into_iter().filter(|actor| !actor["parent"].is_null());
    let names: Vec<_> = children.map(|actor| actor["name"].as_str().unwrap().to_owned()).collect();
    assert!(names.len() >= 30, "{names:?}");
    for name in &names {
        let hangs = format!("caesar_actor_failures_total{{actor=\"{name}\",cause=\"hung\"}}");
        let read = async |series: &str| {
            let text = daemon.http(reqwest::Method::GET, "/metrics").send().await.ok()?.text().await.ok()?;
            text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<u64>().ok())
        };
        let before = read(&hangs).await.unwrap();
        assert_eq!(daemon.post(&format!("/v1/actors/{name}/freeze"), json!({})).await.status, 202, "{name}");
        until(&format!("{name} is counted as hung"), async || read(&hangs).await.filter(|&now| now > before))
            .await;
        all_running(&daemon).await;
    }
    let restarted = daemon.await_rows("actor.restarted", names.len()).await;
    for name in &names {
        assert!(restarted.iter().any(|row| row["actor"] == *name && row["cause"] == "hung"), "{name}");
    }
    assert_eq!(daemon.chat("hello").await.status, 200);
}
