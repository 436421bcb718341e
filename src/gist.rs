//! An audit row in one line, for the dashboard and the command line.

use serde_json::Value;

/// What a row is about, and what came of it.
pub(crate) fn gist(payload: &Value) -> String {
    let first = |keys: &[&str]| keys.iter().find_map(|&key| payload[key].as_str().map(str::to_owned));
    let call = payload["tool"].as_str().map(|tool| caesar_gate::summary(tool, &payload["input"]));
    let said =
        payload["messages"].as_array().and_then(|all| Some(all.last()?["content"].as_str()?.to_owned()));
    let subject =
        first(&["trigger_id", "actor", "entry_point", "worker_id", "key", "goal"]).or(call).or(said);
    let outcome = first(&["error", "reply", "reason", "value", "outcome"]);
    let parts: Vec<_> = subject.into_iter().chain(outcome).map(|part| caesar_net::excerpt(&part)).collect();
    parts.join(" → ")
}
