//! `gate.approvals`: announces each call that waits for approval, and expires those that nobody answers.

use std::time::Duration;

use caesar_config::Endpoint;
use caesar_gate::{Gate, PendingApproval, Provider};
use caesar_legion::ntfy::{Button, Notification};
use caesar_store::StoreError;
use caesar_supervisors::{Backoff, Child, Fault, Heartbeat};
use caesar_types::to_json;
use chrono::Utc;
use tokio::time::{Instant, timeout};

/// Timers do not follow the wall clock, so the clock is read at least this often while anything is pending.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(2), max: Duration::from_secs(60) };
const MAX_SUMMARY_CHARS: usize = 800;

/// Without `public_url`, announcements have no buttons.
pub fn approval_announcer(gate: &Gate, public_url: Option<Endpoint>) -> Child {
    let announcer = Announcer { gate: gate.clone(), public_url };
    Child::task("gate.approvals", announcer, async |announcer, heartbeat| {
        announcer.run(&heartbeat).await.map_err(Fault::waiting)
    })
}

#[derive(Clone)]
struct Announcer {
    gate: Gate,
    public_url: Option<Endpoint>,
}

impl Announcer {
    async fn run(&self, heartbeat: &Heartbeat) -> Result<(), StoreError> {
        heartbeat.ready_unless_retrying();
        let (mut failures, mut retry_at) = (0, Instant::now());
        loop {
            let mut max_wait = Duration::MAX;
            for pending in self.gate.pending_approvals().await? {
                heartbeat.beat().await;
                let Ok(time_left) = (pending.approval.expires_at - Utc::now()).to_std() else {
                    self.gate.expire(&pending.approval.id).await?;
                    continue;
                };
                max_wait = max_wait.min(time_left).min(CLOCK_CHECK_INTERVAL);
                if pending.is_announced || Instant::now() < retry_at || self.gate.notifier().is_none() {
                    continue;
                }
                if heartbeat.wait(self.announce(&pending)).await? {
                    failures = 0;
                } else {
                    retry_at = Instant::now() + RETRY_BACKOFF.delay(failures);
                    failures += 1;
                }
            }
            heartbeat.ready();
            let _ = heartbeat.wait(timeout(max_wait, self.gate.approval_requested())).await;
        }
    }

    /// Sends the notification. False if it was certainly not sent, and so is to be tried again.
    async fn announce(&self, pending: &PendingApproval) -> Result<bool, StoreError> {
        // Marked first: after a crash, no notification is better than two.
        self.gate.set_announced(&pending.approval.id, true).await?;
        let Err(error) = self.gate.send_notice(to_json(self.notification(pending))).await else {
            return Ok(true);
        };
        tracing::warn!(%error, "cannot announce an approval");
        if !error.was_not_sent() {
            return Ok(true);
        }
        self.gate.set_announced(&pending.approval.id, false).await?;
        Ok(false)
    }

    fn notification(&self, PendingApproval { approval, secret, .. }: &PendingApproval) -> Notification {
        let (id, mut summary) = (&approval.id, approval.summary());
        let cut_chars = summary.chars().count().saturating_sub(MAX_SUMMARY_CHARS);
        if cut_chars > 0 {
            summary = format!("{summary:.MAX_SUMMARY_CHARS$}… and {cut_chars} more characters");
        }
        let message = format!(
            "{summary}\nAsked by {}. Answer with: caesar approvals approve {id}",
            approval.requester()
        );
        let mut notification =
            Notification { priority: Some(4), ..Notification::new("CAESAR asks for approval", message) };
        // No buttons for a call that the notification cannot show in full, and no secret for another machine.
        let is_remote = matches!(self.gate.notifier(), Some(Provider::Remote(_)));
        if let Some(url) = &self.public_url
            && cut_chars == 0
            && !is_remote
        {
            let button = |label, verb| Button::post(label, format!("{url}/v1/approvals/{id}/{verb}"), secret);
            notification.buttons = vec![button("Approve", "approve"), button("Deny", "deny")];
        }
        notification
    }
}
