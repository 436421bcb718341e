//! Messages that wait to be sent. Each recipient's copy is a delivery, with a state of its own.

mod enqueue;
mod expiry;
mod sender;
mod table;

use std::time::Duration;

use caesar_gate::{ToolError, ToolErrorKind};
use caesar_store::{Change, StoreError};
use caesar_types::{DecisionId, OWNER, to_json};
use chrono::{DateTime, Utc};
use serde::Serialize;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::enqueue::Enqueue;
pub(crate) use self::expiry::child as expiry_child;
pub(crate) use self::sender::child as sender_child;
pub(crate) use self::table::{Delivery, DeliveryState, content_of, deliveries_of, parse_json_column};
use crate::{Channels, MessageId, NewMessage};

/// How long [`Channels::send`] waits for a message to be delivered.
const DELIVERY_WAIT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error(
        "{0} has no channel; the owner can set one up, such as CAESAR_TOOLS__NOTIFY__TOPIC or CAESAR_CHANNELS__TELEGRAM__TOKEN"
    )]
    NoChannel(String),
    #[error("too many messages are waiting for {0}; `caesar doctor` says what is wrong with the channel")]
    Full(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<OutboxError> for ToolError {
    fn from(error: OutboxError) -> Self {
        let kind = match error {
            OutboxError::NoChannel(_) => ToolErrorKind::NotFound,
            OutboxError::Full(_) => ToolErrorKind::Failed,
            OutboxError::Store(StoreError::Unconfirmed) => ToolErrorKind::OutcomeUnknown,
            OutboxError::Store(_) => ToolErrorKind::IntentNotRecorded,
        };
        kind.because(error)
    }
}

/// What has come of a message so far. It is also the result of the `notify` tool.
#[derive(Debug, Default, Serialize)]
pub struct Receipt {
    /// The channel's id for it, or else the outbox's.
    pub(crate) id: String,
    /// `None` while someone's copy is still waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) delivered_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) truncated: bool,
    /// What its sender should know, such as that it is still waiting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Channels {
    /// Puts a message in the outbox, and waits until it is delivered or its channels are all down.
    ///
    /// It is an error if someone's copy has been given up. One that is still waiting gives a warning.
    pub async fn send(&self, message: NewMessage) -> Result<Receipt, ToolError> {
        let (mut message_changed, mut send_outages) =
            (self.inner.message_changed.subscribe(), self.inner.send_outages.subscribe());
        let (id, deadline) = (self.enqueue(message).await?, Instant::now() + DELIVERY_WAIT);
        loop {
            let deliveries = deliveries_of(self.inner.store.reader(), id)
                .await
                .map_err(|error| ToolErrorKind::OutcomeUnknown.because(error))?;
            let is_under_way = |delivery: &Delivery| match delivery.state {
                DeliveryState::Sending => true,
                DeliveryState::Queued => {
                    delivery.remaining_channels.iter().any(|kind| !send_outages.borrow().contains_key(kind))
                }
                _ => false,
            };
            if !deliveries.iter().any(is_under_way) || Instant::now() >= deadline {
                return self.receipt(id, deliveries);
            }
            tokio::select! {
                () = wait_for_message_change(&mut message_changed, id) => {}
                _ = send_outages.changed() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Puts a message in the outbox, and does not wait for its delivery.
    pub async fn enqueue(&self, message: NewMessage) -> Result<MessageId, OutboxError> {
        self.enqueue_with(message, None::<Enqueue>).await
    }

    /// Makes `change` in the same transaction, even if the outbox is full.
    pub(crate) async fn enqueue_with(
        &self,
        message: NewMessage,
        change: impl Change,
    ) -> Result<MessageId, OutboxError> {
        let (id, _) = self.inner.store.write((Enqueue::new(self, message)?, change)).await?;
        self.inner.delivery_queued.send_replace(());
        id
    }

    /// Sends a decision's reply to one person, unless that decision has already sent them something.
    /// Gives the warnings.
    pub async fn send_reply(&self, person: &str, mut message: NewMessage) -> Result<Vec<String>, ToolError> {
        let decision_id = &message.content.attribution.decision_id;
        if person == OWNER && !self.has_channel(OWNER) && self.can_reach(OWNER) {
            if !self.has_called_notify(decision_id).await.map_err(OutboxError::from)? {
                let notice =
                    caesar_legion::ntfy::Notification::new(&message.content.title, message.content.text);
                self.inner.gate.send_notice(to_json(notice)).await?;
            }
            return Ok(Vec::new());
        }
        if self.has_written_to(person, decision_id).await.map_err(OutboxError::from)? {
            return Ok(Vec::new());
        }
        message.to = vec![person.to_owned()];
        Ok(self.send(message).await?.warnings)
    }

    async fn has_written_to(&self, person: &str, decision_id: &DecisionId) -> Result<bool, StoreError> {
        let exists = sqlx::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM messages CROSS JOIN deliveries ON message_id = messages.id
             WHERE decision_id = ? AND +recipient = ? AND state != 'failed')",
        );
        Ok(exists
            .bind(decision_id.to_string())
            .bind(person)
            .fetch_one(self.inner.store.reader().pool())
            .await?)
    }

    async fn has_called_notify(&self, decision_id: &DecisionId) -> Result<bool, StoreError> {
        let intents = caesar_store::Query::of_types(&[caesar_types::EventType::ToolIntent], 1000);
        let rows = self
            .inner
            .store
            .reader()
            .rows(&caesar_store::Query { decision_id: Some(decision_id.clone()), ..intents })
            .await?;
        Ok(rows
            .iter()
            .any(|row| matches!(row.event(), caesar_types::Event::ToolIntent(call) if call.tool == "notify")))
    }

    fn receipt(&self, id: MessageId, deliveries: Vec<Delivery>) -> Result<Receipt, ToolError> {
        let (mut receipt, mut errors) = (Receipt { id: id.0.to_string(), ..Receipt::default() }, Vec::new());
        let has_unfailed_delivery = deliveries.iter().any(|delivery| delivery.state != DeliveryState::Failed);
        let has_unknown = deliveries.iter().any(|delivery| delivery.state == DeliveryState::Unknown);
        for Delivery {
            recipient,
            state,
            remaining_channels: channels,
            part_ids,
            is_truncated,
            error,
            settled_at,
            ..
        } in deliveries
        {
            match state {
                DeliveryState::Sent => {
                    receipt.id = part_ids.into_iter().next().unwrap_or(receipt.id);
                    receipt.delivered_at = receipt.delivered_at.max(settled_at);
                    receipt.truncated |= is_truncated;
                }
                DeliveryState::Queued | DeliveryState::Sending => {
                    let outage =
                        channels.first().and_then(|kind| self.inner.send_outages.borrow().get(kind).cloned());
                    let cause = outage.unwrap_or_else(|| "other messages are ahead of it".into());
                    receipt
                        .warnings
                        .push(format!("it has not reached {recipient} yet, and is being retried: {cause}"));
                }
                DeliveryState::Failed | DeliveryState::Unknown => {
                    errors.push(format!("to {recipient}: {}", error.unwrap_or_default()))
                }
                DeliveryState::Withdrawn => {}
            }
        }
        if !receipt.warnings.is_empty() {
            receipt.delivered_at = None;
        }
        match (errors.join("; "), has_unknown) {
            (errors, _) if errors.is_empty() => Ok(receipt),
            (errors, true) => Err(ToolErrorKind::OutcomeUnknown.because(errors)),
            (errors, false) if has_unfailed_delivery => {
                Err(ToolErrorKind::Failed.because(format!("it went to the others, but not {errors}")))
            }
            (errors, false) => Err(ToolErrorKind::Failed.because(format!("it was not delivered {errors}"))),
        }
    }
}

/// Waits until this message may have changed.
pub(crate) async fn wait_for_message_change(changes: &mut Receiver<MessageId>, id: MessageId) {
    loop {
        match changes.recv().await {
            Ok(other) if other != id => {}
            Ok(_) | Err(RecvError::Lagged(_) | RecvError::Closed) => return,
        }
    }
}
