//! `evolve` on many copies of a real episode of three attempts.

use std::time::Instant;

use serde_json::json;

use crate::figures::report;
use crate::support::{Daemon, Step};

pub(crate) async fn run(scale: usize) {
    let daemon = Daemon::new().await.policy("allowed_tools: [gridworld_move]").start().await;
    let cue = daemon.model.cue([Step::call("gridworld_move", json!({"moves": ["down"]})), Step::Echo]);
    let (mut episode, count) =
        (daemon.post("/v1/goals", json!({"plugin": "gridworld", "goal": cue})).await.json, 10_000 * scale);
    for n in 1..count {
        episode["strategy"]["model"] = format!("model{}", n % 20).into();
        daemon.write(&format!("var/episodes/{n}.json"), &format!("{episode:#}"));
    }
    let began = Instant::now();
    assert!(daemon.cli(&["evolve", "--json"]).await.1.starts_with(&format!("{{\"episodes\":{count},")));
    report(&format!("evolve on {count} episodes"), began.elapsed().as_secs_f64(), "s");
}
