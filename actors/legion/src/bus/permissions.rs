//! Entries for `authorization.users` in nats-server's configuration, each with no more than it needs.

use serde_json::json;

use super::protocol::*;

/// A worker may announce itself, take its own tasks, and answer each of them once.
pub fn worker_user(public_key: &str, worker_ids: &[String]) -> String {
    let reads: Vec<_> = worker_ids.iter().map(|id| dispatch_subject(id)).chain([ROLL_CALL.into()]).collect();
    user(
        public_key,
        &[HELLO, HEARTBEAT, GOODBYE].map(Into::into),
        &reads,
        "\n        allow_responses: {max: 1, expires: \"1h\"}",
    )
}

pub fn praetor_user(public_key: &str) -> String {
    let writes = [dispatch_subject("*"), old_dispatch_subject("*"), ROLL_CALL.into()];
    user(
        public_key,
        &writes,
        &[HELLO.into(), HEARTBEAT.into(), GOODBYE.into(), OLD_HELLO.into(), format!("{REPLIES}.>")],
        "",
    )
}

fn user(public_key: &str, writes: &[String], reads: &[String], more: &str) -> String {
    let (writes, reads) = (json!(writes), json!(reads));
    format!(
        "    {{
      nkey: {public_key}
      permissions: {{
        publish: {{allow: {writes}}}
        subscribe: {{allow: {reads}}}{more}
      }}
    }}"
    )
}
