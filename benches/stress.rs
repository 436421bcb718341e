//! Wear on the disk, an unknown name in a huge house, and a flood of huge turns.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::figures::{bytes_written, mebibytes, milliseconds, report};
use crate::support::{Daemon, House, Step, notifying};

pub(crate) async fn run(scale: usize) {
    wear().await;
    unknown_name(50_000 * scale).await;
    huge_turns(32 * scale).await;
}

/// The turns are apart, so that none shares another's commit.
async fn wear() {
    const TURNS: u64 = 300;
    let daemon = notifying().await.start().await;
    for (what, tool, input) in
        [("reads", "calculator", json!({"expression": "6*7"})), ("acts", "notify", json!({"message": "hi"}))]
    {
        let cue = daemon.model.cue([Step::call(tool, input), Step::Echo]);
        let before = bytes_written(&daemon);
        for _ in 0..TURNS {
            assert_eq!(daemon.chat(&cue).await.status, 200);
            sleep(Duration::from_millis(20)).await;
        }
        report(
            &format!("written for a turn that {what}"),
            ((bytes_written(&daemon) - before) / TURNS) as f64 / 1e3,
            "KB",
        );
    }
}

async fn unknown_name(entities: usize) {
    let house = House::start().await;
    (0..entities).for_each(|n| house.put(&format!("light.room_{n}_ceiling"), "off"));
    house.put("sensor.door", "0");
    let trigger = "{id: door, entity_id: sensor.door, actions: [{tool: call_service, input: {domain: siren, service: sound}}]}";
    let daemon = Daemon::new().await.at(&house).policy("allowed_services: [siren.sound, light.turn_on]");
    let daemon = daemon.triggers(&[trigger]).start().await;
    daemon.actor("home.link", "running").await;
    sleep(Duration::from_secs(2)).await;

    let p99 = async |round: usize| {
        let (mut calls, mut delays) = (house.calls.subscribe(), Vec::new());
        for n in 1..=1000 {
            let began = Instant::now();
            house.put("sensor.door", &format!("{round}.{n}"));
            delays.push(timeout(Duration::from_secs(30), calls.recv()).await.unwrap().unwrap() - began);
            sleep(Duration::from_millis(10)).await;
        }
        milliseconds(delays, 99)
    };
    let misspell = async {
        loop {
            let call =
                json!({"domain": "light", "service": "turn_on", "entity_id": "light.rooom_77_cieling"});
            assert_eq!(daemon.post("/v1/devices/services", call).await.status, 404);
        }
    };
    let quiet = p99(1).await;
    let busy = tokio::select! {
        busy = p99(2) => busy,
        never = misspell => never,
    };
    report(&format!("event to action among {entities} entities, p99"), quiet, "ms");
    report("  added by calls with an unknown name, without pause", busy - quiet, "ms");
}

async fn huge_turns(connections: usize) {
    let daemon = Daemon::new().await.callers(&[("guest", "guest")]).start().await;
    let turn = |text: &str| json!({"messages": [{"role": "user", "content": text}]}).to_string();
    let (huge, end) =
        (axum::body::Bytes::from(turn(&"word ".repeat(200_000))), Instant::now() + Duration::from_secs(15));
    let flood = async || {
        while Instant::now() < end {
            let _ = daemon.by("guest", Method::POST, "/v1/chat").body(huge.clone()).send().await;
        }
    };
    let owner = async {
        let mut times = Vec::new();
        while Instant::now() < end {
            let began = Instant::now();
            let answer =
                daemon.by("owner", Method::POST, "/v1/chat").body(turn("hello")).send().await.unwrap();
            assert_eq!(answer.status(), 200);
            times.push(began.elapsed());
            sleep(Duration::from_millis(100)).await;
        }
        times
    };
    let (_, times) = tokio::join!(join_all((0..connections).map(|_| flood())), owner);
    report(
        &format!("peak memory under 1 MB turns on {connections} connections"),
        mebibytes(&daemon, "VmHWM"),
        "MiB",
    );
    report("  the owner's turn meanwhile, worst", milliseconds(times, 100), "ms");
}
