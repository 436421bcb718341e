use rustix::process::Signal;
use serde_json::json;

use crate::support::{Daemon, until};

#[tokio::test]
async fn the_demo_needs_nothing_touches_nothing_and_leaves_nothing() {
    let daemon =
        Daemon::new().await.set("DB__URL", "sqlite:///real.sqlite3").set("HA__URL", "not even a URL");
    let daemon = daemon.start_as(&["up", "--demo"]).await;
    let tour =
        until("the tour is over", async || Some(daemon.read("out")).filter(|out| out.contains("Ctrl-C")))
            .await;
    for line in [
        "simulated",
        "Turned on Kitchen Lights.",
        "19.5 °C",
        "does not allow cover.open_cover",
        "needs approval",
    ] {
        assert!(tour.contains(line), "{tour}");
    }
    let id = daemon.get("/v1/approvals").await.json[0]["id"].take();
    daemon.actor("triggers.ha_events", "running").await;
    daemon.post(&format!("/v1/approvals/{}/approve", id.as_str().unwrap()), json!({})).await;
    until("the trigger runs", async || {
        (daemon.get("/v1/devices/light.hall").await.json["state"] == "on").then_some(())
    })
    .await;
    assert_eq!(
        daemon.chat("set the bedside lamp to 30%").await.json["message"]["content"],
        "Set Bedside Lamp to 30%."
    );
    until("the worker crashes", async || {
        (daemon.actor("legion.flaky", "running").await["restarts"] != 0).then_some(())
    })
    .await;

    let folder = std::fs::read_link(format!("/proc/{}/cwd", daemon.pid())).unwrap();
    let daemon = daemon.stop(Signal::INT).await;
    assert!(!folder.exists() && daemon.model.requests().is_empty());
}
