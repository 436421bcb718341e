//! `gate.approvals`: announces each call that waits for approval, and expires those that nobody answers.

use std::time::Duration;

use caesar_channels::NotifyInput;
use caesar_config::Endpoint;
use caesar_gate::{Gate, PendingApproval, Provider};
use caesar_legion::ntfy::{Button, Notification};
use caesar_store::StoreError;
use caesar_supervisors::{Backoff, Child, Fault, Heartbeat};
use caesar_types::to_json;
use chrono::Utc;
use tokio::time::{Instant, timeout};

use crate::CallDescriber;

/// Timers do not follow the wall clock, so the clock is read at least this often while anything is pending.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(2), max: Duration::from_secs(60) };
const MAX_SUMMARY_CHARS: usize = 1200;

/// `public_url` is for the buttons of a plugin's `notify`.
pub fn approval_announcer(gate: &Gate, describer: CallDescriber, public_url: Option<Endpoint>) -> Child {
    let announcer = Announcer { gate: gate.clone(), describer, public_url };
    Child::task("gate.approvals", announcer, async |announcer, heartbeat| {
        announcer.run(&heartbeat).await.map_err(Fault::waiting)
    })
}

#[derive(Clone)]
struct Announcer {
    gate: Gate,
    describer: CallDescriber,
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
                    self.gate.expire_approval(&pending.approval.id).await?;
                    continue;
                };
                max_wait = max_wait.min(time_left).min(CLOCK_CHECK_INTERVAL);
                if pending.is_announced || Instant::now() < retry_at || self.gate.notice_provider().is_none()
                {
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
        self.describer.wait_for_entity_names().await;
        // The outbox recognises a repeat. Any other notifier would send it, so the mark comes first.
        let (id, has_outbox) = (&pending.approval.id, self.gate.notice_provider() == Some(Provider::Daemon));
        if !has_outbox {
            self.gate.set_announced(id, true).await?;
        }
        let sent = self.gate.send_notice(to_json(self.notice(pending))).await;
        let error = sent.inspect_err(|error| tracing::warn!(%error, "cannot announce an approval")).err();
        let is_announced = !error.is_some_and(|error| error.was_not_sent());
        self.gate.set_announced(id, is_announced).await?;
        Ok(is_announced)
    }

    fn notice(&self, PendingApproval { approval, approval_secret, .. }: &PendingApproval) -> NotifyInput {
        let id = &approval.id;
        let (action, mut summary) = match &approval.preview {
            Some(preview) => (preview.title.clone(), preview.text()),
            None => (self.describer.describe_call(&approval.tool, &approval.input), approval.summary()),
        };
        let omitted_char_count = summary.chars().count().saturating_sub(MAX_SUMMARY_CHARS);
        if omitted_char_count > 0 {
            summary = format!("{summary:.MAX_SUMMARY_CHARS$}… and {omitted_char_count} more characters");
        }
        let requester = self.describer.requester(approval);
        let message = format!(
            "{action}, asked by {requester}\n\n{summary}\nAnswer with: caesar approvals approve {id}"
        );
        let notification =
            Notification { priority: Some(4), ..Notification::new("CAESAR asks for approval", message) };
        let mut notice = NotifyInput { notification, ..NotifyInput::default() };
        // No buttons for a call that the notification cannot show in full, and no secret for another machine.
        match (self.gate.notice_provider(), &self.public_url) {
            (Some(Provider::Daemon), _) => {
                notice.approval_id = Some(id.clone());
                notice.timeout = Some((approval.expires_at - Utc::now()).as_seconds_f64().max(0.0));
                if omitted_char_count == 0 {
                    notice.buttons = vec!["Approve".into(), "Deny".into()];
                }
            }
            (Some(Provider::LocalWorker(_)), Some(url)) if omitted_char_count == 0 => {
                let button = |label, verb| {
                    Button::post(label, format!("{url}/v1/approvals/{id}/{verb}"), approval_secret)
                };
                notice.notification.buttons = vec![button("Approve", "approve"), button("Deny", "deny")];
            }
            _ => {}
        }
        notice
    }
}
