use rustix::process::Signal;
use serde_json::json;

use crate::support::{Daemon, Step};

#[tokio::test]
async fn any_actor_can_be_killed_and_comes_back_counted() {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]").start().await;
    let actors = daemon.get("/v1/actors").await.json;
    let names = actors.as_array().unwrap().iter().map(|actor| actor["name"].as_str().unwrap());
    // The root is the process, and a killed `http` cannot answer the request that killed it.
    let names: Vec<_> = names.filter(|name| !["praetor", "http"].contains(name)).collect();
    for name in &names {
        daemon.actor(name, "running").await;
        daemon.kill(name).await;
        assert_eq!(
            daemon.call("calculator", json!({"expression": "2 + 2"})).await["value"],
            4,
            "after {name}"
        );
    }
    let rows = daemon.await_rows("actor.restarted", names.len()).await;
    assert_eq!(rows.iter().map(|row| row["actor"].as_str().unwrap()).collect::<Vec<_>>(), names);
}

#[tokio::test]
async fn a_quarantine_is_shown_explained_and_lifted() {
    let daemon = Daemon::new()
        .await
        .policy("allowed_tools: [calculator]")
        .set("SUPERVISION__MAX_RESTARTS", 0)
        .start()
        .await;
    daemon.actor("legion.calculator", "running").await;
    daemon.post("/v1/actors/legion.calculator/kill", json!({})).await;
    daemon.await_rows("actor.quarantined", 1).await;
    assert_eq!(daemon.metric("caesar_actor_quarantined{actor=\"legion.calculator\"}").await, Some(1.0));
    let sum = async || daemon.call("calculator", json!({"expression": "1"})).await;
    assert_eq!(sum().await, "error: legion.calculator is quarantined: it was killed");

    daemon.post("/v1/actors/legion.calculator/restart", json!({})).await;
    daemon.actor("legion.calculator", "running").await;
    assert_eq!(sum().await["value"], 1);
}

#[tokio::test]
async fn a_quarantined_writer_ends_the_process() {
    let mut daemon = Daemon::new().await.set("SUPERVISION__MAX_RESTARTS", 0).start().await;
    daemon.chat("hi").await;
    daemon.post("/v1/actors/store.writer/kill", json!({})).await;
    assert_eq!(daemon.exited().await.code(), Some(1));
    assert!(daemon.read("log").contains("store.writer keeps crashing"));
}

#[tokio::test]
async fn kill_exists_only_with_drills() {
    let daemon = Daemon::new().await.set("SUPERVISION__DRILLS", false).start().await;
    assert_eq!(daemon.post("/v1/actors/legion/kill", json!({})).await.status, 404);
}

#[tokio::test]
async fn sigterm_lets_a_chat_finish_and_gives_up_on_one_that_hangs() {
    for (is_released, status, row) in [(true, 200, "chat.completed"), (false, 503, "chat.failed")] {
        let mut daemon = Daemon::new().await.start().await;
        let stop = async {
            daemon.model.await_requests(1).await;
            daemon.signal(Signal::TERM);
            crate::support::until("it is stopping", async || daemon.read("log").find("stopping")).await;
            if is_released {
                daemon.model.release();
            }
        };
        let cue = daemon.model.cue([Step::say("late").held()]);
        assert_eq!(tokio::join!(daemon.chat(&cue), stop).0.status, status);
        assert!(daemon.exited().await.success());
        assert_eq!(daemon.rows(row).await.len(), 1);
    }
}

#[tokio::test]
async fn a_second_daemon_and_a_broken_policy_are_refused() {
    let daemon = Daemon::new().await.start().await;
    let (code, said) = daemon.cli(&["praetor", "serve"]).await;
    assert!(code == 1 && said.contains("in use by another CAESAR"), "{said}");
    let (code, said) =
        Daemon::new().await.policy("version: 1\nallowed_servces: []").cli(&["praetor", "serve"]).await;
    assert!(code == 1 && said.contains("policy.yaml, line 2") && said.contains("allowed_servces"), "{said}");
}
