//! Entries for `authorization.users` in nats-server's configuration, each with no more than it needs.

use serde_json::json;

use super::protocol::*;

/// A worker may announce itself, take its own tasks, and answer each of them once.
pub fn worker_nats_user_config(public_key: &str, worker_ids: &[String]) -> String {
    let subscribe: Vec<_> =
        worker_ids.iter().map(|id| dispatch_subject(id)).chain([ANNOUNCE_REQUEST.into()]).collect();
    user_entry(
        public_key,
        &[HELLO, HEARTBEAT, GOODBYE].map(Into::into),
        &subscribe,
        "\n        allow_responses: {max: 1, expires: \"1h\"}",
    )
}

pub fn praetor_nats_user_config(public_key: &str) -> String {
    let publish = [dispatch_subject("*"), legacy_dispatch_subject("*"), ANNOUNCE_REQUEST.into()];
    user_entry(
        public_key,
        &publish,
        &[HELLO.into(), HEARTBEAT.into(), GOODBYE.into(), LEGACY_HELLO.into(), format!("{REPLY_PREFIX}.>")],
        "",
    )
}

fn user_entry(public_key: &str, publish: &[String], subscribe: &[String], extra_permissions: &str) -> String {
    let (publish, subscribe) = (json!(publish), json!(subscribe));
    format!(
        "    {{
      nkey: {public_key}
      permissions: {{
        publish: {{allow: {publish}}}
        subscribe: {{allow: {subscribe}}}{extra_permissions}
      }}
    }}"
    )
}
