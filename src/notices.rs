//! `notices`: tells the operator of what has failed for good. It follows the audit log by a stored
//! cursor, so a failure just before a crash is still told, and it needs no model.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use caesar_gate::{Failure, Gate, GateError};
use caesar_store::{AuditId, Memo, Query, Row, Store, StoreError, timestamp};
use caesar_supervisors::{Actor, Address, Child, Context, Fault};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use tokio::time::sleep;

const WORTH_TELLING: [&str; 6] = [
    "actor.quarantined",
    "llm.budget_spent",
    "trigger.error",
    "trigger.interrupted",
    "trigger.missed",
    "trigger.timeout",
];
/// Failures come in bunches, and a bunch is one notice.
const GATHER: Duration = Duration::from_secs(3);
const BETWEEN_NOTICES: Duration = Duration::from_secs(60);
/// The same subject is not brought up again for this long.
const QUIET: TimeDelta = TimeDelta::hours(6);
const STALE: TimeDelta = TimeDelta::days(1);
const MAX_LINES: usize = 10;
const PAGE: u32 = 1000;
const SEND_ATTEMPTS: usize = 60;

pub(crate) fn actor(store: &Store, gate: &Gate) -> Child {
    Child::actor::<Notices>(&Address::new("notices", 1), Notices { store: store.clone(), gate: gate.clone() })
}

#[derive(Clone)]
struct Notices {
    store: Store,
    gate: Gate,
}

impl Actor for Notices {
    type Args = Self;
    type Message = Infallible;

    async fn start(notices: Self, context: &mut Context<Self>) -> Result<Self, Fault> {
        let follower = notices.clone();
        context.spawn(async move { follower.follow().await.map_err(Fault::waiting) });
        Ok(notices)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}

impl Notices {
    async fn follow(&self) -> Result<(), StoreError> {
        loop {
            sleep(GATHER).await;
            let mut feed = self.store.feed();
            let lines = self.take_news().await?;
            if lines.is_empty() {
                while feed.recv().await.is_ok_and(|row| !WORTH_TELLING.contains(&row.event_type.as_str())) {}
            } else {
                drop(feed);
                self.send(lines).await;
            }
        }
    }

    /// Moves the cursor before anything is sent: a notice may be lost in a crash, but never repeated.
    async fn take_news(&self) -> Result<Vec<String>, StoreError> {
        let (reader, now) = (self.store.reader(), Utc::now());
        let mut told: HashMap<String, DateTime<Utc>> = reader.memos("told").await?;
        let mut memos: Vec<_> = told
            .extract_if(|_, at| (now - *at).abs() > QUIET)
            .map(|(key, _)| Memo::remove("told", key))
            .collect();
        let after = reader.memos("cursor").await?.remove("notices").or(Some(AuditId(0)));
        let mut query = Query {
            after,
            event_types: WORTH_TELLING.map(Into::into).into(),
            limit: PAGE,
            ..Query::default()
        };
        let mut lines = Vec::new();
        while let rows @ [.., last] = &reader.rows(&query).await?[..] {
            query.after = Some(last.id);
            for (subject, line) in
                rows.iter().filter(|row| row.ts > timestamp(now - STALE)).filter_map(describe)
            {
                if told.insert(subject.clone(), now).is_none() {
                    memos.push(Memo::set("told", subject, now));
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
        let notice =
            json!({"title": "CAESAR needs attention", "message": lines.join("\n"), "tags": ["warning"]});
        for _ in 0..SEND_ATTEMPTS {
            // It may be a remote worker's, and not there right now.
            if self.gate.catalogue().get("notify").is_none() {
                sleep(BETWEEN_NOTICES).await;
                continue;
            }
            let sent = self.gate.send_notice(notice.clone()).await;
            let sent = sent.inspect_err(|error| tracing::warn!(%error, "cannot send a notice"));
            sleep(BETWEEN_NOTICES).await;
            // Only what was certainly not sent is sent again.
            if !matches!(sent, Err(GateError::Tool(error)) if error.kind == Failure::Offline) {
                return;
            }
        }
    }
}

/// What the row is about, and a line for the operator.
fn describe(row: &Row) -> Option<(String, String)> {
    let payload = row.json();
    let text = |key: &str| caesar_net::excerpt(payload[key].as_str().unwrap_or_default());
    match row.event_type.as_str() {
        "llm.budget_spent" => {
            let line = format!(
                "Today's budget of {} tokens is spent. No model is called until midnight.",
                payload["limit"]
            );
            Some((format!("budget {}", row.id.0), line))
        }
        "actor.quarantined" => Some((
            format!("actor {}", text("actor")),
            format!("{} is quarantined: {}", text("actor"), text("error")),
        )),
        _ if payload["over_budget"] == true => None,
        _ => Some((
            format!("trigger {}", text("trigger_id")),
            format!("Trigger {} failed: {}", text("trigger_id"), text("error")),
        )),
    }
}
