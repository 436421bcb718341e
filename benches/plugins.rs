//! What a plugin costs when it works, when it is broken, and when it keeps crashing.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::chat::{boot, turns};
use crate::figures::{milliseconds, report};
use crate::support::{Daemon, Step};

async fn calculating() -> Daemon {
    Daemon::new().await.policy("allowed_tools: [calculator, ping]")
}

pub(crate) async fn run(scale: usize) {
    call(scale).await;
    recovery(100 * scale).await;
    let (_, plain) = boot(calculating().await, 21).await;
    let (_, laden) = boot(
        (0..50 * scale).fold(calculating().await, |daemon, n| daemon.plugin(&format!("p{n}"), "exit", "")),
        21,
    )
    .await;
    report(&format!("boot with {} broken plugins, over boot with none", 50 * scale), laden - plain, "ms");
    crash_loop(scale).await;
}

async fn call(scale: usize) {
    let daemon = calculating().await.plugin("ping", "reads", "").start().await;
    let cues = [
        Step::call("calculator", json!({"expression": "1"})),
        Step::call("ping", json!({"pad": 100 * scale})),
    ]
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

async fn recovery(count: usize) {
    let daemon = calculating().await.set("SUPERVISION__WINDOW_SECONDS", 0.001).start().await;
    let mut times = Vec::new();
    for kills in 1..=count {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let began = Instant::now();
        daemon.post("/v1/actors/legion.calculator/kill", json!({})).await;
        while daemon.actor("legion.calculator", "running").await["restarts"] != kills {}
        times.push(began.elapsed());
    }
    report(
        &format!("kill to running again, two requests included, worst of {count}"),
        milliseconds(times, 100),
        "ms",
    );
}

/// Quarantine is put out of reach, so the loop goes on at the first step of the backoff.
async fn crash_loop(plugins: usize) {
    let looping = (0..plugins)
        .fold(calculating().await, |daemon, n| daemon.plugin(&format!("p{n}"), "exit", ""))
        .set("SUPERVISION__MAX_RESTARTS", 1_000_000);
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
    report(&format!("chat p99 beside {plugins} plugins that crash ten times a second"), troubled, "ms");
}
