//! Readiness and the watchdog, for a unit with `Type=notify`. Outside systemd none of this runs.

use caesar_supervisors::{Child, State, Supervisor};
use sd_notify::NotifyState;
use tokio::time::sleep;

/// Without these actors, no request can be served or recorded.
const REQUIRED_ACTORS: [&str; 3] = ["praetor", "store.writer", "http"];

pub(crate) fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot reach systemd");
    }
}

/// `None` unless the unit has `WatchdogSec`. It is a child like any other, so its pings stop if the
/// runtime hangs or the root is gone.
pub(crate) fn watchdog(root: &Supervisor) -> Option<Child> {
    let watchdog_timeout = sd_notify::watchdog_enabled()?;
    Some(Child::task("watchdog", root.clone(), move |root, heartbeat| async move {
        heartbeat.ready();
        loop {
            // `Waiting` is not down: restarting the daemon would not free a locked database or a full disk.
            let is_down = |state| !matches!(state, State::Running | State::Waiting | State::Starting);
            if !root
                .snapshot()
                .iter()
                .any(|actor| REQUIRED_ACTORS.contains(&&*actor.name) && is_down(actor.state))
            {
                notify(NotifyState::Watchdog);
            }
            heartbeat.wait(sleep(watchdog_timeout / 4)).await;
        }
    }))
}
