//! What must hold when it is all over.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;

use super::faults::CLOCK_JUMP_SECONDS;
use super::load::Promises;
use super::stage::{Stage, WAIT_SECONDS, set_house_automations};
use crate::house;
use crate::support::{KID_ID, request, until};

/// How long Home Assistant, or the daemon, may be away.
const MAX_OUTAGE_SECONDS: f64 = 60.0;
const FINAL: [&str; 6] = [
    "trigger.cancelled",
    "trigger.completed",
    "trigger.error",
    "trigger.timeout",
    "trigger.interrupted",
    "trigger.missed",
];

fn counted<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, u32> {
    items.into_iter().fold(BTreeMap::new(), |mut counts, item| {
        *counts.entry(item).or_default() += 1;
        counts
    })
}

pub(super) async fn judge(stage: &Stage, Promises { accepted, refused }: Promises) {
    let daemon = &stage.daemon;
    daemon.write("triggers.yaml", "");
    daemon.post("/v1/reload", json!({})).await;
    // A long queue takes its time, so only one that has stopped moving is a failure.
    let (runs, intents) = (
        "SELECT count(*) + (SELECT count(*) FROM run_states) FROM runs WHERE state != 'done'",
        "SELECT count(*) FROM open_intents",
    );
    while let waiting @ 1.. = daemon.sql(runs).await {
        until(&format!("fewer than {waiting} runs wait"), async || {
            (daemon.sql(runs).await < waiting).then_some(())
        })
        .await;
    }
    until("every intent has its result", async || (daemon.sql(intents).await == 0).then_some(())).await;

    check_messages(stage).await;
    check_waits(stage).await;
    check_one_engine_is_on(stage).await;
    set_house_automations(json!([])).await;
    let list = house::command(json!({"type": "shopping_list/items"})).await.remove(0)["result"].take();
    let in_house = list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap().to_owned());
    let far_sides = [
        in_house.collect(),
        daemon.read("plugins/ping/.notes").lines().map(Into::into).collect(),
        daemon
            .model
            .notifications()
            .into_iter()
            .filter(|message| message.starts_with("mark-"))
            .collect::<Vec<_>>(),
    ];
    for service in ["complete_all", "clear_completed_items"] {
        house::call(&format!("shopping_list.{service}"), json!({})).await;
    }
    request(house::rest(Method::DELETE, &format!("config/config_entries/entry/{}", stage.list_entry))).await;
    println!(
        "{} accepted, {} refused; side effects in the house, the plugin and ntfy: {:?}",
        accepted.len(),
        refused.len(),
        far_sides.each_ref().map(Vec::len)
    );
    assert!(!accepted.is_empty() && far_sides.iter().all(|marks| !marks.is_empty()), "the load did nothing");

    let intents = daemon.rows("tool.intent").await;
    let marks = intents.iter().flat_map(|row| {
        [
            &row["input"]["message"],
            &row["input"]["mark"],
            &row["input"]["data"]["name"],
            &row["input"]["data"]["item"],
        ]
    });
    let intended: HashSet<_> = marks.filter_map(|mark| mark.as_str()).collect();
    for (mark, count) in counted(far_sides.concat()) {
        assert_eq!(count, 1, "{mark} happened more than once");
        // Home Assistant makes these itself, while the automation is its own.
        assert!(
            intended.contains(mark.as_str()) || mark.starts_with("adopted-"),
            "{mark} happened with no intent row"
        );
        assert!(!refused.contains(&mark), "{mark} was refused, and happened");
    }
    assert!(intents.iter().all(|row| row["input"]["domain"] != "lock"), "a lie got past the policy");

    let ids = async |event_type| {
        daemon
            .rows(event_type)
            .await
            .into_iter()
            .filter_map(|row| Some(row["decision_id"].as_str()?.to_owned()))
    };
    let mut ended = Vec::new();
    for event_type in FINAL {
        ended.extend(ids(event_type).await);
    }
    let ended = counted(ended);
    for id in accepted.into_iter().chain(ids("trigger.fired").await) {
        assert_eq!(ended.get(&id), Some(&1), "{id} must end in exactly one row");
    }
    assert_eq!(
        daemon.sql("SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'").await,
        0
    );
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Resources {
    /// What the process has allocated. Its mapped code is the kernel's to keep or drop.
    pub(super) heap_kib: usize,
    threads: usize,
    descriptors: usize,
    children: usize,
}

impl Resources {
    /// The least of each over a moment, since the schedule never stops.
    pub(super) async fn at_rest(stage: &Stage) -> Self {
        let mut least = Self::now(stage);
        for _ in 0..20 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let now = Self::now(stage);
            least = Self {
                threads: least.threads.min(now.threads),
                descriptors: least.descriptors.min(now.descriptors),
                ..now
            };
        }
        least
    }

    pub(super) fn now(stage: &Stage) -> Self {
        let process = std::path::PathBuf::from(format!("/proc/{}", stage.daemon.pid()));
        let entries = |name| std::fs::read_dir(process.join(name)).unwrap().flatten();
        let status = std::fs::read_to_string(process.join("status")).unwrap();
        let heap = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"))
            .unwrap()
            .trim()
            .trim_end_matches(" kB");
        let children =
            entries("task").filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
        Self {
            heap_kib: heap.parse().unwrap(),
            threads: entries("task").count(),
            descriptors: entries("fd").count(),
            children: children.map(|pids| pids.split_whitespace().count()).sum(),
        }
    }

    /// The margins are for pools that fill when they are first needed: readers, connections and page caches.
    pub(super) async fn await_return(self, stage: &Stage) {
        let began = Instant::now();
        loop {
            let now = Self::at_rest(stage).await;
            let is_back = now.children == self.children
                && now.threads <= self.threads + 1
                && now.descriptors <= self.descriptors + 4
                && now.heap_kib <= self.heap_kib + (12 << 10);
            if is_back {
                return println!("it began with {self:?}, and ended with {now:?}");
            }
            assert!(
                began.elapsed() < Duration::from_secs(150),
                "it began with {self:?}, and ended with {now:?}"
            );
        }
    }
}

/// Every message arrives once, or has a row that says it may not have.
async fn check_messages(stage: &Stage) {
    let daemon = &stage.daemon;
    until("the outbox is empty", async || {
        (daemon.sql("SELECT count(*) FROM deliveries WHERE settled_at IS NULL").await == 0).then_some(())
    })
    .await;
    let messages = sqlx::query_as::<_, (i64, String)>(
        "SELECT id, content ->> 'text' FROM messages WHERE content ->> 'text' LIKE 'mark-%'",
    );
    let (messages, arrived) = (
        messages.fetch_all(&mut daemon.database().await).await.unwrap(),
        counted(stage.telegram.texts(KID_ID)),
    );
    let reported: HashSet<_> =
        daemon.rows("message.failed").await.iter().filter_map(|row| row["message_id"].as_i64()).collect();
    for (id, text) in &messages {
        let count = arrived.get(text).copied().unwrap_or(0);
        assert!(count == 1 || (count == 0 && reported.contains(id)), "{text} arrived {count} times");
    }
    println!("{} messages, of which {} were reported as undelivered", messages.len(), reported.len());
    assert!(!messages.is_empty());
}

/// A run that waits acts on time, but for a jump of the clock or an outage.
async fn check_waits(stage: &Stage) {
    let lateness = sqlx::query_scalar::<_, f64>(
        "SELECT max(julianday(ts)) * 86400 - min(julianday(ts)) * 86400 - ? FROM audit_log
         WHERE event_type IN ('trigger.fired', 'tool.intent') AND payload ->> 'decision_id' LIKE '%waits%'
         GROUP BY payload ->> 'decision_id' HAVING count(*) > 1 ORDER BY 1",
    );
    let lateness = lateness.bind(WAIT_SECONDS).fetch_all(&mut stage.daemon.database().await).await.unwrap();
    let (least, median, most) = (lateness[0], lateness[lateness.len() / 2], lateness[lateness.len() - 1]);
    println!(
        "{} waits were late by {least:.2} s at least, {median:.2} s at the median and {most:.2} s at most",
        lateness.len()
    );
    // One slow restart of Home Assistant can take up most of a short campaign, so the median may be late.
    let on_time = lateness.iter().filter(|seconds| seconds.abs() < 1.0).count();
    assert!(on_time * 10 >= lateness.len(), "only {on_time} waits ended on time");
    assert!(most < 2.0 * CLOCK_JUMP_SECONDS as f64 + MAX_OUTAGE_SECONDS);
}

async fn check_one_engine_is_on(stage: &Stage) {
    until("exactly one engine runs the adopted automation", async || {
        let is_in_caesar = stage.daemon.get("/v1/automations/adopted").await.json["state"] == "armed";
        (is_in_caesar != (house::state("automation.adopted").await == "on")).then_some(())
    })
    .await;
}
