//! Importing many automations, and a backtest on a long history.

use std::time::Instant;

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::figures::{cpu, mebibytes, report};
use crate::support::{Daemon, House};

pub(crate) async fn run(scale: usize) {
    import(500 * scale).await;
    backtest(100_000 * scale).await;
}

fn automation(number: usize) -> serde_json::Value {
    json!({
        "id": format!("a{number}"),
        "triggers": [{"trigger": "numeric_state", "entity_id": "sensor.power", "above": 95}],
        "conditions": [{"condition": "time", "after": "06:00:00"}],
        "actions": [{"action": "light.turn_on", "target": {"entity_id": format!("light.l{number}")}}, {"delay": 60}],
    })
}

async fn import(count: usize) {
    let house = House::start().await;
    (0..count).for_each(|number| house.put_automation(&format!("automation.a{number}"), automation(number)));
    let (daemon, began) = (Daemon::new().await.at(&house), Instant::now());
    assert_eq!(daemon.cli(&["automations", "import", "--all"]).await.0, 0);
    report(&format!("importing {count} automations"), began.elapsed().as_secs_f64(), "s");
}

async fn backtest(changes: usize) {
    let (house, start) = (House::start().await, Utc::now() - TimeDelta::days(6));
    house.put("sensor.power", "0");
    for number in 0..changes as i32 {
        house.record(
            "sensor.power",
            start + TimeDelta::days(5) / changes as i32 * number,
            &(number % 100).to_string(),
        );
    }
    let daemon = Daemon::new().await.at(&house).automations(&automation(0).to_string()).start().await;
    daemon.actor("home.link", "running").await;
    let (began, cpu_before, peak_before) = (Instant::now(), cpu(&daemon), mebibytes(&daemon, "VmHWM"));
    let answer =
        daemon.post("/v1/automations/a0/backtest", json!({"since": start - TimeDelta::hours(1)})).await;
    assert_eq!(answer.json["change_count"], changes);
    report(
        &format!("a backtest of {changes} changes, with their fetching"),
        began.elapsed().as_secs_f64(),
        "s",
    );
    report("the daemon's CPU for it", (cpu(&daemon) - cpu_before).as_secs_f64(), "s");
    report("added to the peak memory", mebibytes(&daemon, "VmHWM") - peak_before, "MiB");
}
