//! `channels.<name>`: the child that sends one channel's messages, one at a time, and receives beside that.
//!
//! A delivery belongs to the first of its channels that is not down. So a message falls back to a person's
//! next channel with no write, and a dead channel costs the others nothing.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caesar_store::StoreError;
use caesar_supervisors::{Child, Fault, Heartbeat};
use chrono::Utc;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, register_int_counter_vec};
use tokio::time::{Instant, sleep};

use super::table::{ClaimDelivery, Delivery, DeliveryState, SaveDelivery, parse_json_column};
use crate::channel::{Channel, Outgoing, SendError};
use crate::{ChannelKind, Channels};

/// A `Retry-After` up to this long is waited out. A longer one counts as an outage.
const MAX_INLINE_RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_INLINE_RETRIES: usize = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

static MESSAGES_METRIC: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!(
        "caesar_messages_total",
        "Messages that were sent or given up.",
        &["channel", "outcome"]
    )
    .expect("a unique name")
});

pub(crate) fn child(channels: &Channels, kind: ChannelKind, should_receive: bool) -> Child {
    for outcome in ["sent", "failed", "unknown"] {
        MESSAGES_METRIC.with_label_values(&[kind.name(), outcome]);
    }
    let sender = ChannelSender {
        channels: channels.clone(),
        kind,
        should_receive,
        retry_not_before: Arc::new(Instant::now().into()),
    };
    let run = async |sender: ChannelSender, heartbeat: Heartbeat| {
        let _outage_on_exit = OutageOnDrop(&sender);
        heartbeat.ready_unless_retrying();
        tokio::select! {
            sent = sender.run_send_loop(&heartbeat) => sent,
            never = sender.channel().receive(&sender.channels), if sender.should_receive => match never {},
        }
    };
    // The deadline lets a request finish, so that its outcome is known.
    Child::task(&format!("channels.{kind}"), sender, run).stop_deadline(Duration::from_secs(1))
}

#[derive(Clone)]
struct ChannelSender {
    channels: Channels,
    kind: ChannelKind,
    should_receive: bool,
    /// The end of the server's `Retry-After`. It outlives a restart of the child.
    retry_not_before: Arc<Mutex<Instant>>,
}

/// Hands the child's messages to the other channels when it ends, however it ends.
struct OutageOnDrop<'a>(&'a ChannelSender);

impl Drop for OutageOnDrop<'_> {
    fn drop(&mut self) {
        let ChannelSender { channels, kind, .. } = self.0;
        channels.inner.send_outages.send_modify(|send_outages| {
            _ = send_outages.entry(*kind).or_insert(format!("channels.{kind} is not running"))
        });
    }
}

impl ChannelSender {
    fn channel(&self) -> &dyn Channel {
        &*self.channels.inner.channels[&self.kind]
    }

    /// Returns only on a stop or an outage. The supervisor's backoff is what spaces the retries.
    async fn run_send_loop(&self, heartbeat: &Heartbeat) -> Result<(), Fault> {
        let (mut delivery_queued, mut send_outages) =
            (self.channels.inner.delivery_queued.subscribe(), self.channels.inner.send_outages.subscribe());
        if let Some(cause) = self.outage()
            && Instant::now() < *self.retry_not_before.lock()
        {
            return Err(Fault::waiting(cause));
        }
        heartbeat.wait(self.settle_interrupted_sends()).await.map_err(Fault::waiting)?;
        let mut inline_retries = 0;
        loop {
            let next_delivery_id = heartbeat.wait(self.next_delivery()).await.map_err(Fault::waiting)?;
            let outcome = match next_delivery_id {
                Some(id) => heartbeat.wait(self.deliver(id)).await.map_err(Fault::waiting)?,
                None if self.outage().is_some() => heartbeat.wait(self.channel().ping()).await,
                None => Ok(()),
            };
            match outcome {
                Err(SendError::NotSent { retry_after: Some(pause), .. })
                    if pause <= MAX_INLINE_RETRY_AFTER
                        && inline_retries < MAX_INLINE_RETRIES
                        && self.outage().is_none() =>
                {
                    inline_retries += 1;
                    heartbeat.wait(sleep(pause)).await;
                }
                Err(SendError::NotSent { cause, retry_after }) => {
                    *self.retry_not_before.lock() =
                        Instant::now() + retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
                    self.channels
                        .inner
                        .send_outages
                        .send_modify(|send_outages| _ = send_outages.insert(self.kind, cause.clone()));
                    return Err(Fault::waiting(cause));
                }
                _ => inline_retries = 0,
            }
            self.channels
                .inner
                .send_outages
                .send_if_modified(|send_outages| send_outages.remove(&self.kind).is_some());
            heartbeat.ready();
            tokio::select! {
                biased;
                () = heartbeat.stop_requested() => return Ok(()),
                () = std::future::ready(()), if next_delivery_id.is_some() => {}
                _ = heartbeat.wait(delivery_queued.changed()) => {}
                _ = send_outages.changed() => {}
            }
        }
    }

    fn outage(&self) -> Option<String> {
        self.channels.inner.send_outages.borrow().get(&self.kind).cloned()
    }

    /// Settles what was being sent when this child last ended.
    async fn settle_interrupted_sends(&self) -> Result<(), StoreError> {
        // A claim that was still being committed when the child was killed would otherwise stay `sending`.
        if self.channels.inner.store.fault().is_none() {
            self.channels.inner.store.flush().await?;
        }
        let interrupted_query =
            sqlx::query_as::<_, Delivery>("SELECT * FROM deliveries WHERE state = 'sending' AND channel = ?");
        for delivery in interrupted_query
            .bind(self.kind.name())
            .fetch_all(self.channels.inner.store.reader().pool())
            .await?
        {
            let error = Some("CAESAR stopped while sending it, so it may not have arrived".into());
            self.channels
                .save_delivery(
                    Delivery { state: DeliveryState::Unknown, error, ..delivery },
                    DeliveryState::Sending,
                )
                .await?;
        }
        Ok(())
    }

    /// The id of the oldest queued delivery that is this channel's to send.
    async fn next_delivery(&self) -> Result<Option<i64>, StoreError> {
        let oldest = sqlx::query_as::<_, (String, i64)>(
            "SELECT channels, min(id) FROM deliveries WHERE state = 'queued' GROUP BY channels ORDER BY 2",
        );
        for (channels_json, id) in oldest.fetch_all(self.channels.inner.store.reader().pool()).await? {
            let is_usable = |kind: &ChannelKind| {
                *kind == self.kind
                    || (self.channels.inner.channels.contains_key(kind)
                        && !self.channels.inner.send_outages.borrow().contains_key(kind))
            };
            if parse_json_column::<Vec<ChannelKind>>(&channels_json)?.into_iter().find(is_usable)
                == Some(self.kind)
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The inner result is the channel's own.
    async fn deliver(&self, delivery_id: i64) -> Result<Result<(), SendError>, StoreError> {
        let claim = ClaimDelivery { delivery_id, channel: self.kind };
        let Some((mut delivery, content, picture)) = self.channels.inner.store.write(claim).await? else {
            return Ok(Ok(()));
        };
        if let Some(unsendable) =
            self.channels.final_state_if_unsendable(&delivery, &content, Utc::now()).await?
        {
            return self.channels.save_delivery(unsendable, DeliveryState::Sending).await.map(Ok);
        }
        let (recipient, button_token) = (delivery.recipient.clone(), delivery.button_token.clone());
        let outgoing = Outgoing {
            recipient: &recipient,
            content: &content,
            picture: picture.as_deref(),
            button_token: Some(&button_token),
            approval_secret: self.channels.approval_secret(&content).await?,
        };
        let sent = self.send_parts(&mut delivery, &outgoing).await;
        delivery.error = sent.as_ref().err().map(ToString::to_string);
        if let Err(SendError::Refused(_)) = sent {
            delivery.remaining_channels.retain(|kind| *kind != self.kind);
        }
        delivery.state = match &sent {
            Ok(()) => DeliveryState::Sent,
            Err(SendError::Unknown(_)) => DeliveryState::Unknown,
            Err(_) if delivery.remaining_channels.is_empty() => DeliveryState::Failed,
            Err(_) => DeliveryState::Queued,
        };
        self.channels.save_delivery(delivery, DeliveryState::Sending).await?;
        Ok(sent)
    }

    /// Sends the parts that have not been sent.
    async fn send_parts(&self, delivery: &mut Delivery, outgoing: &Outgoing<'_>) -> Result<(), SendError> {
        loop {
            let part = self.channel().send(outgoing, delivery.part_ids.len()).await?;
            delivery.part_ids.push(part.id);
            delivery.is_truncated |= part.is_truncated;
            if part.is_last {
                return Ok(());
            }
        }
    }
}

impl Channels {
    /// Writes a delivery's new state, and tells those who wait for it.
    pub(super) async fn save_delivery(
        &self,
        delivery: Delivery,
        expected_state: DeliveryState,
    ) -> Result<(), StoreError> {
        if !self.inner.store.record(SaveDelivery { delivery: delivery.clone(), expected_state }).await? {
            return Ok(());
        }
        let Delivery { message_id, recipient, state, last_channel: channel, error, .. } = delivery;
        let count_outcome = |outcome| {
            MESSAGES_METRIC.with_label_values(&[channel.map_or("none", ChannelKind::name), outcome]).inc()
        };
        match state {
            DeliveryState::Queued => self.inner.delivery_queued.send_replace(()),
            DeliveryState::Sent => {
                count_outcome("sent");
                self.inner.unreachable_people.lock().remove(&recipient);
            }
            DeliveryState::Failed | DeliveryState::Unknown => {
                tracing::warn!(recipient, error, "a message was not delivered");
                count_outcome(if state == DeliveryState::Failed { "failed" } else { "unknown" });
                self.inner.unreachable_people.lock().insert(recipient);
            }
            DeliveryState::Sending | DeliveryState::Withdrawn => {}
        }
        let _ = self.inner.message_changed.send(message_id);
        Ok(())
    }
}
