//! `notices.database`: tells the owner when the database cannot be written. It needs no database itself.

use std::time::Duration;

use caesar_gate::Gate;
use caesar_store::{Store, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::to_json;
use tokio::time::{Instant, sleep};

use crate::failure_reports::warning_notification;

/// A fault that clears within this time is not reported.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// A fault of the same kind is not mentioned again for this long.
const MIN_REPEAT_INTERVAL: Duration = Duration::from_secs(6 * 3600);

pub fn database_alarm(store: &Store, gate: &Gate) -> Child {
    Child::task("notices.database", (store.clone(), gate.clone()), run)
}

async fn run((store, gate): (Store, Gate), heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready();
    let mut faults = store.watch_fault();
    let mut last_reported = None::<(std::mem::Discriminant<StoreError>, Instant)>;
    loop {
        heartbeat.wait(faults.wait_for(Option::is_some)).await.map_err(Fault::error)?;
        heartbeat.wait(sleep(GRACE_PERIOD)).await;
        let Some(fault) = store.fault() else { continue };
        let kind = std::mem::discriminant(&fault);
        if last_reported
            .is_some_and(|(last_kind, at)| last_kind == kind && at.elapsed() < MIN_REPEAT_INTERVAL)
        {
            continue;
        }
        let notice = warning_notification(format!(
            "CAESAR cannot keep its records, and refuses actions that it cannot record: {fault}"
        ));
        match heartbeat.wait(gate.send_database_alarm(to_json(notice))).await {
            Err(error) if error.was_not_sent() => heartbeat.wait(sleep(RETRY_INTERVAL)).await,
            _ => last_reported = Some((kind, Instant::now())),
        }
    }
}
