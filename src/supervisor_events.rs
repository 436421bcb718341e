//! Turns the supervisors' events into log lines and audit rows.

use caesar_store::Store;
use caesar_supervisors::{Crash, Event as TreeEvent, EventKind};
use caesar_types::Event;
use caesar_types::event::{ActorCrashed, ActorStopUnconfirmed};

/// Runs inside a supervisor, so it must not wait for the database writer, which may be what crashed.
pub(crate) fn record(store: &Store, event: TreeEvent) {
    log(&event);
    let actor = event.actor.to_string();
    let crashed =
        |actor, crash: Crash| ActorCrashed { actor, cause: crash.cause.to_string(), error: crash.detail };
    match event.kind {
        EventKind::Restarted(crash) => store.audit(Event::ActorRestarted(crashed(actor, crash))),
        EventKind::Quarantined(crash) => store.audit(Event::ActorQuarantined(crashed(actor, crash))),
        EventKind::StopUnconfirmed => {
            store.audit(Event::ActorStopUnconfirmed(ActorStopUnconfirmed { actor }))
        }
        EventKind::Running | EventKind::Waiting(_) | EventKind::Parked(_) | EventKind::Crashed(_) => {}
    }
}

pub(crate) fn log(TreeEvent { actor, kind }: &TreeEvent) {
    match kind {
        EventKind::StopUnconfirmed => tracing::error!(%actor, "it was killed and has not ended"),
        EventKind::Running | EventKind::Restarted(_) => tracing::debug!(%actor, ?kind),
        EventKind::Waiting(why) => tracing::warn!(%actor, why, "waiting"),
        EventKind::Parked(why) => tracing::error!(%actor, why, "parked"),
        EventKind::Crashed(crash) => {
            tracing::error!(%actor, cause = %crash.cause, error = crash.detail, "crashed")
        }
        EventKind::Quarantined(crash) => tracing::error!(%actor, error = crash.detail, "quarantined"),
    }
}
