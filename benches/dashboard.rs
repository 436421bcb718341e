//! Every page, with a long log and a large house.

use std::time::Instant;

use rustix::process::Signal;

use crate::figures::{milliseconds, report};
use crate::support::{DASHBOARD_TOKEN, Daemon, House, PAGES};

const FILTERED: [&str; 14] = [
    "audit?type=tool",
    "audit?type=actor",
    "audit?type=none",
    "audit?decision=d500",
    "decision?id=d500",
    "audit?word=nowhere",
    "audit?device=light.l499",
    "audit?caller=kid",
    "audit?date=2020-01-01",
    "activity?word=nowhere",
    "activity?device=light.l499&caller=kid",
    "automations?q=number+999",
    "automation?id=a999",
    "devices?q=l49",
];

pub(crate) async fn run(scale: usize) {
    let (house, rows) = (House::start().await, 1_000_000 * scale);
    (0..500 * scale).for_each(|n| house.put(&format!("light.l{n}"), "on"));
    let daemon = Daemon::new()
        .await
        .at(&house)
        .set("DASHBOARD__TOKEN", DASHBOARD_TOKEN)
        .set("LEGION__INPROCESS_WORKERS", "[]");
    let automation = |n| {
        format!(
            "- {{id: a{n}, alias: Number {n}, triggers: {{trigger: state, entity_id: light.l{}}}, actions: {{action: siren.sound}}}}\n",
            n % 500
        )
    };
    let daemon = daemon.automations(&(0..1000 * scale).map(automation).collect::<String>());
    let daemon = daemon.start().await.stop(Signal::TERM).await;
    let fill = format!(
        "PRAGMA cache_size = -1000000; BEGIN;
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
         INSERT INTO audit_log (ts, event_type, payload)
         SELECT datetime('now'), iif(i < 1000, 'actor.restarted', iif(i % 4, 'tool.called', 'chat.completed')),
                json_object('decision_id', 'd' || (i / 4), 'actor', 'http', 'reply', hex(randomblob(60))) FROM n;
         INSERT INTO conversation_turns (audit_log_id, session_id, messages)
         SELECT id, 's' || (id / 40), '[]' FROM audit_log WHERE event_type = 'chat.completed';
         COMMIT"
    );
    daemon.sql(&fill).await;
    let daemon = daemon.start().await;
    let (visitor, mut slowest) = (daemon.log_in().await, (0.0, ""));
    daemon.actor("home.link", "running").await;
    for page in PAGES.into_iter().chain(FILTERED) {
        let mut times = Vec::new();
        for _ in 0..20 {
            let began = Instant::now();
            assert_eq!(daemon.visit(&visitor, page).await.status, 200, "{page}");
            times.push(began.elapsed());
        }
        slowest = std::cmp::max_by(slowest, (milliseconds(times, 100), page), |a, b| a.0.total_cmp(&b.0));
    }
    report(&format!("the slowest page, worst of 20, {rows} rows: /{}", slowest.1), slowest.0, "ms");
}
