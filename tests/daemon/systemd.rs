use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use tokio::net::UnixDatagram;
use tokio::time::timeout;

use crate::support::Daemon;

#[tokio::test]
async fn systemd_is_told_of_readiness_and_is_fed_only_while_the_tree_can_serve() {
    let mut daemon = Daemon::new().await.set("SUPERVISION__MAX_RESTARTS", 0);
    let socket = UnixDatagram::bind(daemon.path("notify")).unwrap();
    daemon.env.insert("NOTIFY_SOCKET".into(), daemon.path("notify").display().to_string());
    daemon.env.insert("WATCHDOG_USEC".into(), "200000".into());
    let daemon = daemon.start().await;
    let next = async |patience| {
        let mut message = [0; 64];
        let length = timeout(Duration::from_secs(patience), socket.recv(&mut message)).await.ok()?.unwrap();
        Some(String::from_utf8_lossy(&message[..length]).trim().to_owned())
    };
    while next(60).await.unwrap() != "READY=1" {}
    assert_eq!(next(60).await.unwrap(), "WATCHDOG=1");

    let _ = daemon.http(reqwest::Method::POST, "/v1/actors/http/kill").json(&json!({})).send().await;
    timeout(Duration::from_secs(60), async { while next(1).await.is_some() {} }).await.unwrap();
    daemon.signal(Signal::TERM);
    assert_eq!(next(60).await.unwrap(), "STOPPING=1");
}
