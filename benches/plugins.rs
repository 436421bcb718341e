//! What a plugin costs when it works, when it is broken, and when it keeps crashing.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::chat::{boot, turns};
use crate::figures::{milliseconds, report};
use crate::support::{Daemon, Step};

async fn calculating() -> Daemon {
    Daemon::new().await.policy("allowed_tools: [calculator, ping]")
}

pub(crate) async fn run() {
    call().await;
    recovery().await;
    let (_, plain) = boot(calculating().await).await;
    let (_, laden) =
        boot((0..50).fold(calculating().await, |daemon, n| daemon.plugin(&format!("p{n}"), "exit", "")))
            .await;
    report("boot with 50 broken plugins, over boot with none", laden - plain, "ms");
    crash_loop().await;
}

async fn call() {
    let daemon = calculating().await.plugin("ping", "reads", "").start().await;
    let cues = [Step::call("calculator", json!({"expression": "1"})), Step::call("ping", json!({}))]
        .map(|call| daemon.model.cue([call, Step::Echo]));
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..2000 {
        let began = Instant::now();
        assert!(!daemon.chat(&cues[round % 2]).await.text.contains("error"));
        times[round % 2].push(began.elapsed());
    }
    let [builtin, plugin] = times.map(|times| milliseconds(times, 50));
    report("a plugin call over a built-in's, median of 1,000", plugin - builtin, "ms");
}

async fn recovery() {
    let daemon = calculating().await.set("SUPERVISION__WINDOW_SECONDS", 0.001).start().await;
    let mut times = Vec::new();
    for kills in 1..=100 {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let began = Instant::now();
        daemon.post("/v1/actors/legion.calculator/kill", json!({})).await;
        while daemon.actor("legion.calculator", "running").await["restarts"] != kills {}
        times.push(began.elapsed());
    }
    report("kill to running again, two requests included, worst of 100", milliseconds(times, 100), "ms");
}

/// Quarantine is put out of reach, so the loop goes on at the first step of the backoff.
async fn crash_loop() {
    let looping = calculating().await.plugin("ping", "exit", "").set("SUPERVISION__MAX_RESTARTS", 1_000_000);
    let daemons = [
        calculating().await.start().await,
        looping.set("SUPERVISION__BACKOFF_MAX_SECONDS", 0.1).start().await,
    ];
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..40 {
        times[round % 2].extend(turns(&daemons[round % 2], 200).await);
    }
    let [normal, troubled] = times.map(|times| milliseconds(times, 99));
    report("chat p99 of 4,000", normal, "ms");
    report("chat p99 beside a plugin that crashes ten times a second", troubled, "ms");
}
