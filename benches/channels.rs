//! The outbox: how soon a message is sent, also beside a dead channel, and what an idle channel writes.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use crate::figures::{bytes_written, cpu, milliseconds, report};
use crate::support::{Daemon, Telegram, free_port, request, until};

const MESSAGES: usize = 200;
const IDLE: Duration = Duration::from_secs(60);

pub(crate) async fn run(scale: usize) {
    let (telegram, waiting) = (Telegram::start().await, 1000 * scale);
    // One person may have 2,000 waiting.
    let names: Vec<_> = (0..scale).map(|n| format!("guest{n}")).collect();
    let automations = json!([
        repeated("live", MESSAGES, json!(["owner"])),
        repeated("dead", waiting / scale, json!(names)),
    ]);
    let mut daemon = Daemon::new().await.policy("allowed_tools: [notify]").telegram(&telegram);
    daemon = daemon.automations(&automations.to_string());
    daemon = daemon.set("TOOLS__NOTIFY__BASE_URL", format!("http://127.0.0.1:{}", free_port()));
    for name in &names {
        let setting = format!("CHANNELS__NTFY__TOPICS__{}", name.to_uppercase());
        daemon = daemon.callers(&[(name, "guest")]).set(&setting, name);
    }
    let daemon = daemon.start().await;

    report("from queued to sent, median", median_delay(&daemon).await, "ms");
    sleep(Duration::from_secs(5)).await;
    let before = bytes_written(&daemon);
    sleep(IDLE).await;
    report("written to disk in an idle minute", (bytes_written(&daemon) - before) as f64, "bytes");

    run_to_its_end(&daemon, "dead").await;
    report(
        &format!("from queued to sent, beside {waiting} on a dead channel"),
        median_delay(&daemon).await,
        "ms",
    );
    let before = cpu(&daemon);
    sleep(IDLE / 6).await;
    report("idle CPU with those waiting", 100.0 * (cpu(&daemon) - before).div_duration_f64(IDLE / 6), "%");
}

fn repeated(id: &str, count: usize, to: serde_json::Value) -> serde_json::Value {
    let notify = json!({"action": "caesar.notify", "data": {"message": "The garage is open.", "to": to}});
    json!({"id": id, "triggers": [], "actions": [{"repeat": {"count": count, "sequence": [notify]}}]})
}

async fn run_to_its_end(daemon: &Daemon, id: &str) {
    let ended = "SELECT count(*) FROM audit_log WHERE event_type = 'trigger.completed'";
    let before = daemon.sql(ended).await;
    request(daemon.by("owner", Method::POST, &format!("/v1/automations/{id}/run"))).await;
    until("the run ends", async || {
        sleep(Duration::from_millis(500)).await;
        (daemon.sql(ended).await > before).then_some(())
    })
    .await;
}

/// From the message's making until the channel's answer is stored, by the daemon's own times.
async fn median_delay(daemon: &Daemon) -> f64 {
    run_to_its_end(daemon, "live").await;
    let delays = sqlx::query_scalar::<_, i64>(
        "SELECT settled_at - created_at FROM deliveries JOIN messages ON messages.id = message_id
         WHERE state = 'sent' ORDER BY deliveries.id DESC LIMIT ?",
    );
    let delays = delays.bind(MESSAGES as i64).fetch_all(&mut daemon.database().await).await.unwrap();
    assert_eq!(delays.len(), MESSAGES);
    milliseconds(delays.into_iter().map(|delay| Duration::from_millis(delay as u64)).collect(), 50)
}
