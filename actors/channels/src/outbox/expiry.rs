//! `channels.outbox`: gives up the messages whose time has run out, and deletes old ones.

use std::sync::LazyLock;
use std::time::Duration;

use caesar_config::Secret;
use caesar_store::{Change, StoreError, Tx};
use caesar_supervisors::{Child, Fault, Heartbeat};
use chrono::{DateTime, TimeDelta, Utc};
use prometheus::{IntGauge, register_int_gauge};
use tokio::time::{sleep, timeout};

use super::table::{Delivery, DeliveryState, content_of};
use crate::{Channels, MessageContent};

/// Longer than a question can wait for its answer.
const MESSAGE_RETENTION: TimeDelta = TimeDelta::days(8);
/// How often the queue is looked at while it is not empty.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const PRUNE_INTERVAL: Duration = Duration::from_secs(6 * 3600);

static WAITING_METRIC: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("caesar_messages_waiting", "Messages in the outbox.").expect("a unique name")
});

pub(crate) fn child(channels: &Channels) -> Child {
    Child::task("channels.outbox", channels.clone(), async |channels, heartbeat| {
        channels.expire_and_prune(&heartbeat).await.map_err(Fault::waiting)
    })
}

impl Channels {
    async fn expire_and_prune(&self, heartbeat: &Heartbeat) -> Result<(), StoreError> {
        heartbeat.ready_unless_retrying();
        let (pool, mut delivery_queued) =
            (self.inner.store.reader().pool(), self.inner.delivery_queued.subscribe());
        self.load_unreachable_people().await?;
        loop {
            let now = Utc::now();
            let expired = sqlx::query_as::<_, Delivery>(
                "SELECT * FROM deliveries WHERE state = 'queued' AND expires_at <= ?",
            );
            for delivery in expired.bind(now.timestamp_millis()).fetch_all(pool).await? {
                heartbeat.beat().await;
                let content = content_of(pool, delivery.message_id).await?;
                if let Some(unsendable) = self.final_state_if_unsendable(&delivery, &content, now).await? {
                    self.save_delivery(unsendable, DeliveryState::Queued).await?;
                }
            }
            let counts = sqlx::query_as::<_, (i64, Option<i64>)>(
                "SELECT (SELECT count(*) FROM deliveries WHERE state = 'queued'), min(time) FROM (
                     SELECT (SELECT created_at FROM messages ORDER BY id LIMIT 1) AS time
                     UNION ALL SELECT (SELECT received_at FROM inbox WHERE content IS NULL ORDER BY id LIMIT 1))",
            );
            let (waiting, oldest) = counts.fetch_one(pool).await?;
            WAITING_METRIC.set(waiting);
            // A day's rows go together, so that pruning is one write a day.
            if oldest.is_some_and(|oldest| {
                oldest < (now - MESSAGE_RETENTION - TimeDelta::days(1)).timestamp_millis()
            }) {
                self.inner.store.write(Prune { before: now - MESSAGE_RETENTION }).await?;
            }
            heartbeat.ready();
            if waiting == 0 {
                let _ = heartbeat.wait(timeout(PRUNE_INTERVAL, delivery_queued.changed())).await;
            }
            heartbeat.wait(sleep(EXPIRY_CHECK_INTERVAL)).await;
        }
    }

    async fn load_unreachable_people(&self) -> Result<(), StoreError> {
        for person in self.inner.settings.channels.people() {
            let last_delivery_failed_query = sqlx::query_scalar::<_, bool>(
                "SELECT state != 'sent' FROM deliveries WHERE recipient = ? AND settled_at NOT NULL AND state != 'withdrawn'
                 ORDER BY settled_at DESC LIMIT 1",
            );
            if last_delivery_failed_query
                .bind(person)
                .fetch_optional(self.inner.store.reader().pool())
                .await?
                == Some(true)
            {
                self.inner.unreachable_people.lock().insert(person.to_owned());
            }
        }
        Ok(())
    }

    /// The delivery in its final state, if it is too late to send it.
    pub(super) async fn final_state_if_unsendable(
        &self,
        delivery: &Delivery,
        content: &MessageContent,
        now: DateTime<Utc>,
    ) -> Result<Option<Delivery>, StoreError> {
        if content.expires_at().timestamp_millis() <= now.timestamp_millis() {
            let outage = || {
                delivery
                    .remaining_channels
                    .iter()
                    .find_map(|kind| self.inner.send_outages.borrow().get(kind).cloned())
            };
            let cause = delivery.error.clone().or_else(outage).unwrap_or_else(|| "no channel took it".into());
            let error = Some(format!("it could not be sent in time: {cause}"));
            return Ok(Some(Delivery { state: DeliveryState::Failed, error, ..delivery.clone() }));
        }
        if content.approval_id().is_some() && self.approval_secret(content).await?.is_none() {
            return Ok(Some(Delivery { state: DeliveryState::Withdrawn, ..delivery.clone() }));
        }
        Ok(None)
    }

    /// The secret of the approval that a message asks for. `None` unless that is still pending.
    pub(super) async fn approval_secret(
        &self,
        content: &MessageContent,
    ) -> Result<Option<Secret>, StoreError> {
        let Some(id) = content.approval_id() else { return Ok(None) };
        let mut pending = self.inner.gate.pending_approvals().await?.into_iter();
        Ok(pending.find(|pending| pending.approval.id == id).map(|pending| pending.approval_secret))
    }
}

struct Prune {
    before: DateTime<Utc>,
}

impl Change for Prune {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let prune = sqlx::query(
            "DELETE FROM deliveries WHERE message_id IN (SELECT id FROM messages WHERE created_at < ?1);
             DELETE FROM messages WHERE created_at < ?1;
             DELETE FROM inbox WHERE received_at < ?1 AND content IS NULL",
        );
        prune.bind(self.before.timestamp_millis()).execute(&mut *tx.db).await.map(drop)
    }
}
