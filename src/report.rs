//! Turns the supervisors' events into log lines and audit rows.

use caesar_store::{Entry, Store};
use caesar_supervisors::{Event, EventKind};
use serde_json::json;

/// Runs inside a supervisor, so it never waits: not even on the writer, which may be the one that crashed.
pub(crate) fn supervision(store: &Store, event: Event) {
    log(&event);
    let (event_type, crash) = match &event.kind {
        EventKind::Restarted(crash) => ("actor.restarted", crash),
        EventKind::Quarantined(crash) => ("actor.quarantined", crash),
        _ => return,
    };
    store.note(Entry::new(
        event_type,
        json!({"actor": event.actor, "cause": crash.cause, "error": crash.detail}),
    ));
}

pub(crate) fn log(Event { actor, kind }: &Event) {
    match kind {
        EventKind::Running | EventKind::Restarted(_) => tracing::debug!(%actor, ?kind),
        EventKind::Waiting(why) => tracing::warn!(%actor, why, "waiting"),
        EventKind::Parked(why) => tracing::error!(%actor, why, "parked"),
        EventKind::Crashed(crash) => {
            tracing::error!(%actor, cause = %crash.cause, error = crash.detail, "crashed")
        }
        EventKind::Quarantined(crash) => tracing::error!(%actor, error = crash.detail, "quarantined"),
    }
}
