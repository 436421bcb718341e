//! Start-up, memory, and one audited turn: a model call, the calculator, and a second model call.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;
use tokio::time::sleep;

use crate::figures::{bytes_written, cpu, mebibytes, milliseconds, report};
use crate::support::{Daemon, House, Step};

const IDLE: Duration = Duration::from_secs(20);

pub(crate) async fn run(scale: usize) {
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator]");
    report("the binary", std::fs::metadata(&daemon.program[0]).unwrap().len() as f64 / 1e6, "MB");
    turn_costs(boot(daemon, 21).await, 16 * scale, 4000).await;
    idle(100 * scale).await;
}

/// It is slower, so it gets fewer starts and turns.
pub(crate) async fn baseline(scale: usize) {
    let python = std::env::var("RIG_BASELINE_PYTHON").expect("run this through benches/run");
    let mut daemon = Daemon::new().await;
    daemon.program = vec![python.into(), concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline.py").into()];
    turn_costs(boot(daemon, 3).await, 16 * scale, 640).await;
}

async fn turn_costs((daemon, start): (Daemon, f64), clients: usize, count: usize) {
    report("start to /healthz, median", start, "ms");
    sleep(Duration::from_secs(1)).await;
    report("idle memory", mebibytes(&daemon, "VmRSS"), "MiB");
    report("  of which it has allocated", mebibytes(&daemon, "RssAnon"), "MiB");
    report("a tool turn, median", milliseconds(turns(&daemon, count / 8).await, 50), "ms");
    let before = cpu(&daemon);
    join_all((0..clients).map(|_| turns(&daemon, count / clients))).await;
    report(
        &format!("CPU a turn, {clients} clients"),
        (cpu(&daemon) - before).as_secs_f64() * 1e3 / count as f64,
        "ms",
    );
    report(&format!("peak memory, {clients} clients"), mebibytes(&daemon, "VmHWM"), "MiB");
}

async fn idle(entities: usize) {
    let house = House::start().await;
    (0..entities).for_each(|n| house.put(&format!("sensor.s{n}"), "0"));
    let daemon = Daemon::new().await.at(&house).policy("allowed_tools: [calculator]");
    let daemon = daemon.triggers(&["{id: new_year, cron: '@yearly', prompt: Hello.}"]).start().await;
    sleep(Duration::from_secs(5)).await;
    let before = (cpu(&daemon), bytes_written(&daemon));
    sleep(IDLE).await;
    report(
        &format!("idle CPU, with a schedule and {entities} entities"),
        100.0 * (cpu(&daemon) - before.0).div_duration_f64(IDLE),
        "%",
    );
    report("idle memory with them", mebibytes(&daemon, "VmRSS"), "MiB");
    report("written to disk in those 20 s", (bytes_written(&daemon) - before.1) as f64, "bytes");
}

/// Chats that all wait on a slow model. Past the daemon's limit they are turned away.
pub(crate) async fn crowd(scale: usize) {
    let (daemon, count) = (Daemon::new().await.start().await, 1000 * scale);
    let cue = daemon.model.cue([Step::After(Duration::from_secs(8), Step::say("At last.").into())]);
    let chats = (0..count).map(async |n| {
        sleep(Duration::from_micros(400 * n as u64)).await;
        daemon.chat(&cue).await.status
    });
    let statuses = join_all(chats).await;
    assert!(statuses.iter().all(|status| matches!(status, 200 | 429)));
    report(
        &format!("answered, of {count} chats at once"),
        statuses.iter().filter(|&&status| status == 200).count() as f64,
        "",
    );
    report("peak memory", mebibytes(&daemon, "VmHWM"), "MiB");
}

/// The running daemon, and its median start in milliseconds.
pub(crate) async fn boot(daemon: Daemon, times: usize) -> (Daemon, f64) {
    let (mut daemon, mut starts) = (daemon.start().await, Vec::new());
    for _ in 0..times {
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
