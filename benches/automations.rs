//! Many automations under a flood of events, many waiting runs, and what a run writes.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::time::{interval, sleep, timeout};

use crate::figures::{bytes_written, cpu, mebibytes, report};
use crate::support::{Daemon, House, until};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn run(scale: usize) {
    flood(5000 * scale).await;
    // Ten times as many would be past the limit on runs.
    waiting(10_000).await;
    writes().await;
}

/// Starts a daemon on a folder of automations, with 500 in each file.
async fn start(house: &House, automations: &[String]) -> Daemon {
    let daemon = Daemon::new().await.at(house).policy("allowed_services: [siren.sound]");
    for (number, file) in automations.chunks(500).enumerate() {
        daemon.write(&format!("automations/{number}.yaml"), &format!("- {}\n", file.join("\n- ")));
    }
    let daemon = daemon.set("PROACTIVE__AUTOMATIONS_PATH", "automations").start().await;
    daemon.actor("triggers.ha_events", "running").await;
    sleep(Duration::from_secs(2)).await;
    daemon
}

/// Sounds the siren when its sensor passes 100,000, by each of the three kinds of trigger in turn.
fn alarm(number: usize) -> String {
    let trigger = match number % 3 {
        0 => format!("numeric_state, entity_id: sensor.s{number}, above: 100000"),
        1 => format!("state, entity_id: sensor.s{number}, to: '200000'"),
        _ => format!("template, value_template: \"{{{{ states('sensor.s{number}') | int > 100000 }}}}\""),
    };
    format!("{{id: a{number}, triggers: {{trigger: {trigger}}}, actions: {{action: siren.sound}}}}")
}

async fn flood(count: usize) {
    let house = House::start().await;
    (0..count).for_each(|n| house.put(&format!("sensor.s{n}"), "0"));
    let daemon = start(&house, &(0..count).map(alarm).collect::<Vec<_>>()).await;
    let (began, cpu_before, mut ticks) = (Instant::now(), cpu(&daemon), interval(Duration::from_millis(5)));
    for tick in 0..4000 {
        ticks.tick().await;
        (tick * 100..(tick + 1) * 100)
            .for_each(|n| house.put(&format!("sensor.s{}", n % count), &(n / count + 1).to_string()));
        if tick == 400 {
            report(
                &format!("memory with {count} automations, 2 s into the flood"),
                mebibytes(&daemon, "VmRSS"),
                "MiB",
            );
        }
    }
    // The last event fires, which shows that all were read.
    let mut calls = house.calls.subscribe();
    house.put("sensor.s0", "200000");
    timeout(PATIENCE, calls.recv()).await.unwrap().unwrap();
    report("events a second, 20,000 offered for 20 s", 400_000.0 / began.elapsed().as_secs_f64(), "/s");
    report("memory after the flood", mebibytes(&daemon, "VmRSS"), "MiB");
    report("CPU an event", (cpu(&daemon) - cpu_before).as_secs_f64() * 1e6 / 400_000.0, "µs");
    let overruns =
        daemon.metric("caesar_automation_dropped_total{automation=\"a0\",reason=\"overrun\"}").await;
    report("times that it fell behind and skipped events", overruns.unwrap_or_default(), "");
}

async fn waiting(count: usize) {
    let house = House::start().await;
    house.put("sensor.go", "start");
    let automation = "{id: slow, mode: parallel, max: 99999, triggers: {trigger: state, entity_id: \
        sensor.go}, \
                      actions: [delay: 9999, action: siren.sound]}";
    let daemon = start(&house, &[automation.into()]).await;
    let until_waiting = async |daemon: &Daemon, count: usize| {
        let series = "caesar_automation_runs_waiting{automation=\"slow\"}";
        until("the runs wait", async || (daemon.metric(series).await == Some(count as f64)).then_some(()))
            .await;
    };
    let before = mebibytes(&daemon, "RssAnon");
    for hundreds in 1..=count / 100 {
        (0..100).for_each(|n| house.put("sensor.go", &format!("{hundreds}.{n}")));
        until_waiting(&daemon, hundreds * 100).await;
        sleep(Duration::from_millis(50)).await;
    }
    sleep(Duration::from_secs(2)).await;
    report(&format!("allocated for {count} waiting runs"), mebibytes(&daemon, "RssAnon") - before, "MiB");

    let daemon = daemon.stop(Signal::KILL).await;
    let began = Instant::now();
    let daemon = daemon.start().await;
    until_waiting(&daemon, count).await;
    report("from a start until all are resumed", began.elapsed().as_secs_f64() * 1e3, "ms");
    sleep(Duration::from_secs(2)).await;
    report("allocated for them after that start", mebibytes(&daemon, "RssAnon") - before, "MiB");
}

async fn writes() {
    let house = House::start().await;
    (0..3).for_each(|n| house.put(&format!("sensor.s{n}"), "0"));
    let daemon = start(&house, &(0..3).map(alarm).collect::<Vec<_>>()).await;
    let before = bytes_written(&daemon);
    sleep(Duration::from_secs(20)).await;
    report("written in 20 idle seconds", (bytes_written(&daemon) - before) as f64, "bytes");

    let before = bytes_written(&daemon);
    for second in 1..=60 {
        (0..3).for_each(|n| house.put(&format!("sensor.s{n}"), &second.to_string()));
        sleep(Duration::from_secs(1)).await;
    }
    report(
        "written in a minute in which 3 watched sensors change each second",
        (bytes_written(&daemon) - before) as f64,
        "bytes",
    );

    let before = bytes_written(&daemon);
    for _ in 0..200 {
        for state in ["200000", "0"] {
            house.put("sensor.s1", state);
            sleep(Duration::from_millis(25)).await;
        }
    }
    let runs = daemon.sql("SELECT count(*) FROM audit_log WHERE event_type = 'trigger.completed'").await;
    report(
        "written for a run of one step",
        (bytes_written(&daemon) - before) as f64 / runs as f64 / 1e3,
        "KB",
    );
}
