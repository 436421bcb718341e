//! Readiness and the watchdog, for a unit with `Type=notify`. Outside systemd none of this runs.

use caesar_supervisors::{Child, State, Supervisor};
use sd_notify::NotifyState;
use tokio::time::sleep;

/// Without these, nothing can be asked or recorded.
const REQUIRED_ACTORS: [&str; 3] = ["praetor", "store.writer", "http"];

pub(crate) fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot reach systemd");
    }
}

/// `None` unless the unit has `WatchdogSec`. It is a child like any other, so it falls silent if the
/// runtime hangs or the root is gone.
pub(crate) fn watchdog(root: &Supervisor) -> Option<Child> {
    let limit = sd_notify::watchdog_enabled()?;
    Some(Child::task("watchdog", root.clone(), move |root, heartbeat| async move {
        heartbeat.ready();
        loop {
            // A writer that waits for a lock or a disk would fare no better after a restart.
            let is_down = |state| !matches!(state, State::Running | State::Waiting | State::Starting);
            if !root
                .snapshot()
                .iter()
                .any(|actor| REQUIRED_ACTORS.contains(&&*actor.name) && is_down(actor.state))
            {
                tell(NotifyState::Watchdog);
            }
            heartbeat.wait(sleep(limit / 4)).await;
        }
    }))
}
