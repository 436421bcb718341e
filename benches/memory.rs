//! How well recall finds things, and how fast it is in a large database.
//!
//! `recall.tsv` pairs a remark with a question about it. The set is model-labelled.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::chat::boot;
use crate::figures::{mebibytes, milliseconds, report};
use crate::support::{Daemon, Step, until};

fn pairs() -> Vec<(&'static str, &'static str)> {
    include_str!("recall.tsv").lines().filter_map(|line| line.split_once('\t')).collect()
}

pub(crate) async fn run(scale: usize) {
    // Questions are chats too. With a long interval they are never indexed, and cannot find themselves.
    let restart = async |daemon: Daemon, is_semantic: bool| {
        let daemon = daemon.stop(Signal::TERM).await.set("SEMANTIC__INDEXER_INTERVAL_SECONDS", 9999);
        daemon.set("SEMANTIC__ENABLED", is_semantic).start().await
    };
    let daemon = Daemon::new().await.policy("allowed_tools: [calculator, recall_memory, semantic_recall]");
    let daemon = daemon.set("SEMANTIC__ENABLED", true).set("MEMORY__RETENTION_DAYS", 0).start().await;
    for (remark, _) in pairs() {
        daemon.chat(remark).await;
    }
    until("all are embedded", async || {
        (daemon.sql("SELECT count(*) FROM recall_vectors").await == 40).then_some(())
    })
    .await;
    let daemon = restart(daemon, false).await;
    report("recall@5 by words, 40 questions", found(&daemon).await, "%");
    let daemon = restart(daemon, true).await;
    report("recall@5 by both", found(&daemon).await, "%");
    daemon.sql("INSERT INTO recall_words (recall_words) VALUES ('delete-all')").await;
    report("recall@5 by vectors", found(&daemon).await, "%");

    let daemon = daemon.stop(Signal::TERM).await;
    fill(&daemon, 1_000_000 * scale).await;
    let daemon = daemon.start().await;
    let ask = |(_, question)| ("semantic_recall", json!({"query": question}));
    report(
        "the first search, which loads the model and the vectors",
        turns(&daemon, pairs().into_iter().take(1).map(ask)).await,
        "ms",
    );
    report(
        &format!("a turn with semantic_recall, {} vectors, p95 of 200", 100_000 * scale),
        turns(&daemon, pairs().repeat(5).into_iter().map(ask)).await,
        "ms",
    );
    report("memory with the model and those vectors", mebibytes(&daemon, "VmRSS"), "MiB");

    let (daemon, start) = boot(restart(daemon, false).await.stop(Signal::TERM).await, 21).await;
    report(&format!("start with {} audit rows", 1_000_000 * scale), start, "ms");
    tokio::time::sleep(Duration::from_secs(1)).await;
    report("idle memory with them, semantic memory off", mebibytes(&daemon, "VmRSS"), "MiB");
    let recent = ["", "chat.completed", "tool.denied"]
        .repeat(70)
        .into_iter()
        .map(|kind| ("recall_memory", json!({"event_type": kind})));
    report("a turn with recall_memory, p95 of 210", turns(&daemon, recent).await, "ms");
    let sums = std::iter::repeat_n(("calculator", json!({"expression": "1"})), 210);
    report("  and with the calculator in its place", turns(&daemon, sums).await, "ms");
}

async fn found(daemon: &Daemon) -> f64 {
    let mut hits = 0.0;
    for (remark, question) in pairs() {
        let answer = daemon.call("semantic_recall", json!({"query": question})).await;
        assert!(answer["note"].is_null(), "{answer}");
        hits += f64::from(
            answer["results"]
                .as_array()
                .unwrap()
                .iter()
                .any(|hit| hit["text"].as_str().unwrap().starts_with(remark)),
        );
    }
    100.0 * hits / pairs().len() as f64
}

/// The p95 of whole turns that each make one call.
async fn turns(daemon: &Daemon, calls: impl Iterator<Item = (&'static str, Value)>) -> f64 {
    let mut times = Vec::new();
    for (tool, input) in calls {
        let (cue, began) = (daemon.model.cue([Step::call(tool, input), Step::say("Done.")]), Instant::now());
        assert_eq!(daemon.chat(&cue).await.status, 200);
        times.push(began.elapsed());
    }
    milliseconds(times, 95)
}

/// Each text is two of the remarks, so every word of a question that occurs at all occurs thousands of times.
/// The vectors are random, which a scan does not care about.
async fn fill(daemon: &Daemon, rows: usize) {
    daemon
        .sql(&format!(
            "PRAGMA cache_size = -1000000; BEGIN;
             INSERT INTO recall_words (recall_words) VALUES ('rebuild');
             WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO audit_log (ts, event_type, payload)
             SELECT datetime('now'), iif(i % 10, 'tool.called', 'chat.completed'),
                    json_object('reply', hex(randomblob(60))) FROM n;
             INSERT INTO recall_chunks (audit_log_id, is_episode, text)
             SELECT row.id, 0, a.text || b.text FROM audit_log row
             CROSS JOIN recall_chunks a ON a.id = 1 + row.id / 10 % 40
             CROSS JOIN recall_chunks b ON b.id = 1 + row.id / 400 % 40
             WHERE row.event_type = 'chat.completed' AND row.id > 40;
             INSERT INTO recall_vectors SELECT id, 'local:all-MiniLM-L6-v2', randomblob(384)
              FROM recall_chunks WHERE id > 40;
             COMMIT"
        ))
        .await;
}
