//! A flood of events against many triggers, the delay to an action, and cron under load.

use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::json;
use tokio::time::{interval, sleep, timeout};

use crate::figures::{cpu, mebibytes, milliseconds, report};
use crate::support::{Daemon, HOOK_TOKEN, House, Step};

const PATIENCE: Duration = Duration::from_secs(30);
const SOUND: &str = "actions: [{tool: call_service, input: {domain: siren, service: sound}}]";

pub(crate) async fn run(scale: usize) {
    events(1000 * scale).await;
    cron(10 * scale).await;
}

async fn events(triggers: usize) {
    let house = House::start().await;
    (0..triggers).for_each(|n| house.put(&format!("sensor.s{n}"), "0"));
    let entries: Vec<_> = (0..triggers)
        .map(|n| format!("{{id: t{n}, entity_id: sensor.s{n}, above: 1000, {SOUND}}}"))
        .collect();
    let daemon = Daemon::new().await.at(&house).policy("allowed_services: [siren.sound]");
    let daemon = daemon.triggers(&entries.iter().map(String::as_str).collect::<Vec<_>>()).start().await;
    daemon.actor("home.link", "running").await;
    daemon.actor("triggers.ha_events", "running").await;

    let mut calls = house.calls.subscribe();
    let mut cross = async |n: usize| {
        let began = Instant::now();
        house.put(&format!("sensor.s{n}"), "2000");
        timeout(PATIENCE, calls.recv()).await.unwrap().unwrap() - began
    };
    let mut delays = Vec::new();
    for n in 0..1000 {
        delays.push(cross(n).await);
        sleep(Duration::from_millis(5)).await;
    }
    report("event to first action, median of 1,000", milliseconds(delays.clone(), 50), "ms");
    report("event to first action, p99", milliseconds(delays, 99), "ms");

    // Every event changes a watched state. The last one fires, which shows that all were read.
    let (began, cpu_before, mut ticks) = (Instant::now(), cpu(&daemon), interval(Duration::from_millis(5)));
    for tick in 0..4000 {
        ticks.tick().await;
        (tick * 100..(tick + 1) * 100)
            .for_each(|n| house.put(&format!("sensor.s{}", n % triggers), &(n / triggers).to_string()));
        if tick == 400 {
            report("memory 2 s into the flood", mebibytes(&daemon, "VmRSS"), "MiB");
        }
    }
    let behind = cross(0).await;
    report("events a second, 20,000 offered for 20 s", 400_000.0 / began.elapsed().as_secs_f64(), "/s");
    report("memory after the flood", mebibytes(&daemon, "VmRSS"), "MiB");
    report("CPU an event", (cpu(&daemon) - cpu_before).as_secs_f64() * 1e6 / 400_000.0, "µs");
    report("event to first action at the end of the flood", behind.as_secs_f64() * 1e3, "ms");
}

async fn cron(runs: usize) {
    let (house, daemon) = (House::start().await, Daemon::new().await);
    let slow = daemon.model.cue([Step::Echo.held()]);
    let mut entries: Vec<_> =
        (0..runs).map(|n| format!("{{id: slow{n}, bearer_token: {HOOK_TOKEN}, prompt: {slow}}}")).collect();
    entries.push(format!("{{id: tick, cron: '* * * * * *', {SOUND}}}"));
    let daemon = daemon.at(&house).policy("allowed_services: [siren.sound]");
    let daemon = daemon.triggers(&entries.iter().map(String::as_str).collect::<Vec<_>>()).start().await;
    for n in 0..runs {
        daemon.hook(&format!("slow{n}"), json!({})).await;
    }
    daemon.model.await_requests(runs.min(16)).await;

    let (mut calls, mut lateness) = (house.calls.subscribe(), Vec::new());
    for _ in 0..20 {
        timeout(PATIENCE, calls.recv()).await.unwrap().unwrap();
        lateness.push(Duration::from_nanos(Utc::now().timestamp_subsec_nanos().into()));
    }
    report(
        &format!("a cron time to its first action beside {runs} slow runs, worst of 20"),
        milliseconds(lateness, 100),
        "ms",
    );
}
