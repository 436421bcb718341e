//! `gate.approvals`: tells the household of each request, and expires those that nobody answers.

use std::convert::Infallible;
use std::time::Duration;

use caesar_store::StoreError;
use caesar_supervisors::{Actor, Address, Backoff, Child, Context, Fault};
use chrono::Utc;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::table::{self, MarkAnnounced, Pending, Settle, State};
use crate::{Failure, Gate, GateError, Owner};

/// Timers do not follow the wall clock, so it is read at least this often while anything is pending.
const GLANCE: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff { initial: Duration::from_secs(2), max: Duration::from_secs(60) };
const MAX_SUMMARY_CHARS: usize = 800;

impl Gate {
    pub fn clerk(&self) -> Child {
        Child::actor::<Clerk>(&Address::new("gate.approvals", 1), self.clone())
    }

    async fn keep_approvals(&self) -> Result<(), StoreError> {
        let (mut outages, mut quiet_until) = (0, Instant::now());
        loop {
            let mut rest = Duration::MAX;
            for pending in table::pending(self.store.reader()).await? {
                let id = pending.approval.id.clone();
                let Ok(left) = (pending.approval.expires_at - Utc::now()).to_std() else {
                    let _ = self.store.write(Settle { id, state: State::Expired, by: "" }).await?;
                    continue;
                };
                rest = rest.min(left).min(GLANCE);
                let is_due = !pending.is_announced && Instant::now() >= quiet_until;
                if is_due && self.catalogue().get("notify").is_some() {
                    if self.announce(&pending).await? {
                        outages = 0;
                    } else {
                        quiet_until = Instant::now() + RETRY.delay(outages);
                        outages += 1;
                    }
                }
            }
            let _ = timeout(rest, self.approval_requested.notified()).await;
        }
    }

    /// False if it was certainly not sent, and so is to be tried again.
    async fn announce(&self, pending: &Pending) -> Result<bool, StoreError> {
        let mark = |is_announced| MarkAnnounced { id: pending.approval.id.clone(), is_announced };
        // Marked first: after a crash, no notification is better than two.
        self.store.write(mark(true)).await?;
        let Err(error) = self.send_notice(self.announcement(pending)).await else { return Ok(true) };
        tracing::warn!(%error, "cannot announce an approval");
        let is_unsent = matches!(error, GateError::Tool(error) if error.kind == Failure::Offline);
        if is_unsent {
            self.store.write(mark(false)).await?;
        }
        Ok(!is_unsent)
    }

    fn announcement(&self, Pending { approval, secret, .. }: &Pending) -> Value {
        let (id, mut summary) = (&approval.id, approval.summary());
        let is_whole = summary.chars().count() <= MAX_SUMMARY_CHARS;
        if !is_whole {
            summary = format!("{summary:.MAX_SUMMARY_CHARS$}…");
        }
        let asker = approval.asker();
        let message = format!("{summary}\nAsked by {asker}. Answer with: caesar approvals approve {id}");
        let mut notice = json!({"title": "CAESAR asks for approval", "message": message, "priority": 4});
        // No buttons for a call that the notification cannot show in full, and no secret for another machine.
        let is_remote =
            self.catalogue().get("notify").is_some_and(|tool| matches!(tool.owner, Owner::Remote(_)));
        if let Some(url) = self.approval_settings.public_url.as_ref().filter(|_| is_whole && !is_remote) {
            let button = |(label, verb)| {
                let (url, headers) = (
                    format!("{url}/v1/approvals/{id}/{verb}"),
                    json!({"authorization": format!("Bearer {secret}")}),
                );
                json!({
                    "action": "http",
                    "label": label,
                    "method": "POST",
                    "url": url,
                    "headers": headers,
                    "clear": true,
                })
            };
            notice["actions"] = [("Approve", "approve"), ("Deny", "deny")].map(button).into();
        }
        notice
    }
}

struct Clerk;

impl Actor for Clerk {
    type Args = Gate;
    type Message = Infallible;

    async fn start(gate: Gate, context: &mut Context<Self>) -> Result<Self, Fault> {
        context.spawn(async move { gate.keep_approvals().await.map_err(Fault::waiting) });
        Ok(Self)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}
