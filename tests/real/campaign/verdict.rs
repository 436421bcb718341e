//! What must hold when it is all over.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;

use super::stage::Stage;
use crate::house;
use crate::support::{request, until};

const FINAL: [&str; 5] =
    ["trigger.completed", "trigger.error", "trigger.timeout", "trigger.interrupted", "trigger.missed"];

fn counted<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, u32> {
    items.into_iter().fold(BTreeMap::new(), |mut counts, item| {
        *counts.entry(item).or_default() += 1;
        counts
    })
}

pub(super) async fn judge(stage: &Stage, accepted: Vec<String>) {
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
        "{} accepted; side effects in the house, the plugin and ntfy: {:?}",
        accepted.len(),
        far_sides.each_ref().map(Vec::len)
    );
    assert!(!accepted.is_empty() && far_sides.iter().all(|marks| !marks.is_empty()), "the load did nothing");

    let intents = daemon.rows("tool.intent").await;
    let marks = intents
        .iter()
        .flat_map(|row| [&row["input"]["message"], &row["input"]["mark"], &row["input"]["data"]["name"]]);
    let intended: HashSet<_> = marks.filter_map(|mark| mark.as_str()).collect();
    for (mark, count) in counted(far_sides.concat()) {
        assert_eq!(count, 1, "{mark} happened more than once");
        assert!(intended.contains(mark.as_str()), "{mark} happened with no intent row");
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
    heap_kib: usize,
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

    fn now(stage: &Stage) -> Self {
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
