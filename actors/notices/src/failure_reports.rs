//! `notices`: tells the owner of failures that nothing will retry. It follows the audit log by a stored
//! cursor, so a failure just before a crash is still reported.

use std::collections::HashMap;
use std::time::Duration;

use caesar_gate::Gate;
use caesar_legion::ntfy::Notification;
use caesar_net::excerpt;
use caesar_store::{AuditRow, Memo, Query, Store, StoreError, timestamp};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::event::SuppressionReason;
use caesar_types::{AuditId, Event, EventType, Source, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use tokio::time::sleep;

const REPORTED_TYPES: [EventType; 11] = [
    EventType::MessageFailed,
    EventType::RunWarning,
    EventType::TriggerQuarantined,
    EventType::ActorQuarantined,
    EventType::BudgetSpent,
    EventType::RetentionSweepSkipped,
    EventType::RunFailed,
    EventType::RunInterrupted,
    EventType::RunMissed,
    EventType::RunTimedOut,
    EventType::TriggerSuppressed,
];
/// Failures within this time share one notice.
const BATCH_DELAY: Duration = Duration::from_secs(3);
/// The least time between two notices, or two attempts to send one.
const NOTICE_INTERVAL: Duration = Duration::from_secs(60);
/// The same subject is not mentioned again for this long.
const MIN_REPEAT_INTERVAL: TimeDelta = TimeDelta::hours(6);
/// An older failure is not reported.
const MAX_FAILURE_AGE: TimeDelta = TimeDelta::days(1);
/// The memos that say when each subject was last reported.
const LAST_REPORTED_MEMO_TOPIC: &str = "told";
const MAX_LINES: usize = 10;
const PAGE_SIZE: u32 = 1000;
const SEND_ATTEMPTS: usize = 60;

pub fn failure_reporter(store: &Store, gate: &Gate) -> Child {
    let reporter = FailureReporter { store: store.clone(), gate: gate.clone() };
    Child::task("notices", reporter, async |reporter, heartbeat| {
        reporter.run(&heartbeat).await.map_err(Fault::waiting)
    })
}

pub(crate) fn warning_notification(message: String) -> Notification {
    Notification { tags: vec!["warning".into()], ..Notification::new("CAESAR needs attention", message) }
}

#[derive(Clone)]
struct FailureReporter {
    store: Store,
    gate: Gate,
}

impl FailureReporter {
    async fn run(&self, heartbeat: &Heartbeat) -> Result<(), StoreError> {
        heartbeat.ready_unless_retrying();
        loop {
            heartbeat.wait(sleep(BATCH_DELAY)).await;
            let mut new_rows = self.store.subscribe_rows();
            let lines = self.take_new_failures().await?;
            heartbeat.ready();
            if lines.is_empty() {
                let has_reported_type =
                    |row: &AuditRow| REPORTED_TYPES.iter().any(|reported| reported.name() == row.event_type);
                heartbeat
                    .wait(async { while new_rows.recv().await.is_ok_and(|row| !has_reported_type(&row)) {} })
                    .await;
            } else {
                drop(new_rows);
                heartbeat.wait(self.send(lines)).await;
            }
        }
    }

    /// Returns a line for each failure that has not been reported. The cursor is saved before anything is
    /// sent, so a crash may lose a notice but never repeats one.
    async fn take_new_failures(&self) -> Result<Vec<String>, StoreError> {
        let (reader, now) = (self.store.reader(), Utc::now());
        let mut reported_at: HashMap<String, DateTime<Utc>> = reader.memos(LAST_REPORTED_MEMO_TOPIC).await?;
        let mut memos: Vec<_> = reported_at
            .extract_if(|_, at| (now - *at).abs() > MIN_REPEAT_INTERVAL)
            .map(|(key, _)| Memo::remove(LAST_REPORTED_MEMO_TOPIC, key))
            .collect();
        let after = reader.memos("cursor").await?.remove("notices").or(Some(AuditId(0)));
        let mut query = Query { after, ..Query::of_types(&REPORTED_TYPES, PAGE_SIZE) };
        let mut lines = Vec::new();
        while let rows @ [.., last] = &reader.rows(&query).await?[..] {
            query.after = Some(last.id);
            for (dedup_key, line) in rows
                .iter()
                .filter(|row| row.ts > timestamp(now - MAX_FAILURE_AGE))
                .filter_map(dedup_key_and_line)
            {
                if reported_at.insert(dedup_key.clone(), now).is_none() {
                    memos.push(Memo::set(LAST_REPORTED_MEMO_TOPIC, dedup_key, now));
                    lines.push(line);
                }
            }
        }
        if query.after != after {
            memos.push(Memo::set("cursor", "notices", query.after));
            self.store.write(memos).await?;
        }
        Ok(lines)
    }

    async fn send(&self, mut lines: Vec<String>) {
        if lines.len() > MAX_LINES {
            let more = lines.split_off(MAX_LINES).len();
            lines.push(format!("And {more} more: see `caesar audit`."));
        }
        let notice = to_json(warning_notification(lines.join("\n")));
        for _ in 0..SEND_ATTEMPTS {
            // The `notify` tool may belong to a remote worker that is offline.
            if self.gate.notice_provider().is_none() {
                sleep(NOTICE_INTERVAL).await;
                continue;
            }
            let sent = self.gate.send_notice(notice.clone()).await;
            let sent = sent.inspect_err(|error| tracing::warn!(%error, "cannot send a notice"));
            sleep(NOTICE_INTERVAL).await;
            // Only what was certainly not sent is sent again.
            if !matches!(sent, Err(error) if error.was_not_sent()) {
                return;
            }
        }
    }
}

/// The row's subject, by which repeats are recognised, and a line for the owner.
fn dedup_key_and_line(row: &AuditRow) -> Option<(String, String)> {
    match row.event() {
        Event::BudgetSpent(budget) => {
            let line = format!(
                "Today's budget of {} tokens is spent. No model is called until midnight.",
                budget.limit
            );
            Some((format!("budget {}", row.id.0), line))
        }
        Event::ActorQuarantined(crash) => Some((
            format!("actor {}", crash.actor),
            format!("{} is quarantined: {}", crash.actor, excerpt(&crash.error)),
        )),
        Event::RunWarning(run) => Some((
            format!("warning {}", run.trigger_id),
            format!("In automation {}, {}", run.trigger_id, excerpt(&run.warning)),
        )),
        Event::TriggerQuarantined(row) => {
            let (id, chain) = (&row.trigger_id, row.cycle.join(" → "));
            let cure = "Edit it, or switch it on again with `caesar automations on`";
            Some((
                format!("loop {id}"),
                format!("{id} is quarantined, because it is in a loop: {chain}. {cure}."),
            ))
        }
        // A notice that was not delivered gets no notice of its own, or they would never end.
        Event::MessageFailed(row) if row.attribution.source == Some(Source::Notice) => None,
        Event::MessageFailed(row) => Some((
            format!("message {}", row.to),
            format!("A message to {} was not delivered: {}", row.to, excerpt(&row.error.unwrap_or_default())),
        )),
        Event::RetentionSweepSkipped(skipped_sweep) => Some(("retention".into(), skipped_sweep.reason)),
        Event::TriggerSuppressed(suppressed) => {
            let (id, why) = (suppressed.first_event.trigger_id, suppressed.first_event.reason.describe());
            let line = match suppressed.first_event.reason {
                // These are how a trigger or an automation is meant to behave.
                SuppressionReason::Cooldown | SuppressionReason::AlreadyRunning => return None,
                SuppressionReason::EventsDropped => format!("Trigger {id} may have missed events: {why}."),
                SuppressionReason::QueueFull
                | SuppressionReason::MaxRuns
                | SuppressionReason::DatabaseFailed => {
                    format!("Trigger {id} dropped {} events: {why}.", suppressed.count)
                }
            };
            Some((format!("dropped {id}"), line))
        }
        event => {
            let run = event.run_ended()?;
            // The budget has a notice of its own.
            if run.report.is_over_token_budget == Some(true) {
                return None;
            }
            let error = excerpt(run.report.error.as_deref().unwrap_or_default());
            Some((
                format!("trigger {}", run.trigger_id),
                format!("Trigger {} failed: {error}", run.trigger_id),
            ))
        }
    }
}
