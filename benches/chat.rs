//! Start-up, memory, and one audited turn: a model call, the calculator, and a second model call.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::figures::{cpu, mebibytes, milliseconds, report};
use crate::support::{Daemon, Step};

pub(crate) async fn run() {
    let (daemon, start) = boot(Daemon::new().await.policy("allowed_tools: [calculator]")).await;
    report("start to /healthz, median of 21", start, "ms");
    tokio::time::sleep(Duration::from_secs(1)).await;
    report("idle memory", mebibytes(&daemon, "VmRSS"), "MiB");
    report("a tool turn, median of 500", milliseconds(turns(&daemon, 500).await, 50), "ms");

    let before = cpu(&daemon);
    join_all((0..16).map(|_| turns(&daemon, 250))).await;
    report("CPU a turn, 16 clients", (cpu(&daemon) - before).as_secs_f64() * 1e3 / 4000.0, "ms");
    report("peak memory, 16 clients", mebibytes(&daemon, "VmHWM"), "MiB");
}

/// The running daemon, and its median start in milliseconds.
pub(crate) async fn boot(daemon: Daemon) -> (Daemon, f64) {
    let (mut daemon, mut starts) = (daemon.start().await, Vec::new());
    for _ in 0..21 {
        daemon = daemon.stop(Signal::TERM).await;
        let began = Instant::now();
        daemon = daemon.start().await;
        starts.push(began.elapsed());
    }
    (daemon, milliseconds(starts, 50))
}

pub(crate) async fn turns(daemon: &Daemon, count: usize) -> Vec<Duration> {
    let cue = daemon.model.cue([Step::call("calculator", json!({"expression": "1234 * 5678"})), Step::Echo]);
    let mut times = Vec::new();
    for _ in 0..count {
        let began = Instant::now();
        assert!(daemon.chat(&cue).await.text.contains("7006652"));
        times.push(began.elapsed());
    }
    times
}
