//! Turns the supervisors' events into log lines and audit rows.

use caesar_store::{Entry, Store};
use caesar_supervisors::{Crash, Event, EventKind};
use serde_json::json;

/// Runs inside a supervisor, so it never waits: not even on the writer, which may be the one that crashed.
pub(crate) fn supervision(store: &Store, Event { actor, kind }: Event) {
    let audit = |event_type, crash: &Crash| {
        store.note(Entry::new(
            event_type,
            json!({"actor": actor, "cause": crash.cause, "error": crash.detail}),
        ));
    };
    match &kind {
        EventKind::Running => tracing::debug!(%actor, "running"),
        EventKind::Waiting(why) => tracing::warn!(%actor, why, "waiting"),
        EventKind::Parked(why) => tracing::error!(%actor, why, "parked"),
        EventKind::Crashed(crash) => {
            tracing::error!(%actor, cause = %crash.cause, error = crash.detail, "crashed")
        }
        EventKind::Restarted(crash) => audit("actor.restarted", crash),
        EventKind::Quarantined(crash) => {
            tracing::error!(%actor, error = crash.detail, "quarantined");
            audit("actor.quarantined", crash);
        }
    }
}
