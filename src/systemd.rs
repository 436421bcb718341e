//! Readiness and the watchdog, for a unit with `Type=notify`. Outside systemd none of this runs.

use std::convert::Infallible;
use std::time::Duration;

use caesar_supervisors::{Actor, Address, Child, Context, Fault, State, Supervisor};
use sd_notify::NotifyState;
use tokio::time::sleep;

/// Without these, nothing can be asked or recorded.
const VITAL: [&str; 3] = ["praetor", "store.writer", "http"];

pub(crate) fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot reach systemd");
    }
}

/// `None` unless the unit has `WatchdogSec`.
pub(crate) fn watchdog(root: &Supervisor) -> Option<Child> {
    let limit = sd_notify::watchdog_enabled()?;
    Some(Child::actor::<Watchdog>(&Address::new("watchdog", 1), (root.clone(), limit)))
}

/// It is a child like any other, so a runtime that hangs or a root that is gone starves it.
struct Watchdog;

impl Actor for Watchdog {
    type Args = (Supervisor, Duration);
    type Message = Infallible;

    async fn start((root, limit): Self::Args, context: &mut Context<Self>) -> Result<Self, Fault> {
        context.spawn(async move {
            loop {
                // A writer that waits for a lock or a disk would fare no better after a restart.
                let is_lost = |state| !matches!(state, State::Running | State::Waiting | State::Starting);
                if !root.snapshot().iter().any(|actor| VITAL.contains(&&*actor.name) && is_lost(actor.state))
                {
                    tell(NotifyState::Watchdog);
                }
                sleep(limit / 4).await;
            }
        });
        Ok(Self)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}
