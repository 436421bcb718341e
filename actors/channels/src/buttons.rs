//! Answers to a message's buttons. The first answer counts, whoever of its recipients gives it.

use std::time::Duration;

use caesar_store::{Change, StoreError, Tx};
use caesar_types::Event;
use caesar_types::event::MessageAnswered;
use chrono::Utc;
use serde::Serialize;
use tokio::time::timeout;

use crate::inbox::{Incoming, NewInboxItem};
use crate::outbox::{Delivery, DeliveryState, content_of, deliveries_of, wait_for_message_change};
use crate::{AnswerTarget, ChannelKind, Channels, MessageId, UserMessage};

/// Timers do not follow the wall clock, so it is read at least this often.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum PressError {
    /// Also for a button that was sent to someone else.
    #[error("That button is not known.")]
    NoSuchButton,
    #[error("That has already been answered.")]
    AlreadyAnswered,
    #[error("It is too late to answer that.")]
    TooLate,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What an automation's `response_variable` gets. Both are `None` if nobody answered in time.
#[derive(Debug, Default, Serialize)]
pub struct ButtonAnswer {
    /// The button's label.
    answer: Option<String>,
    #[serde(rename = "by")]
    answered_by: Option<String>,
}

impl Channels {
    /// Records that the button with this index was chosen, and gives its label. `button_token` is that of one
    /// recipient's copy. `person` is who chose it, if the channel can tell.
    pub async fn press_button(
        &self,
        channel: ChannelKind,
        button_token: &str,
        index: usize,
        person: Option<&str>,
    ) -> Result<String, PressError> {
        // Read first, so that a stranger's guesses never reach the writer.
        let delivery = self.delivery_with_button_token(button_token).await?;
        let delivery = delivery.filter(|delivery| person.is_none_or(|person| person == delivery.recipient));
        let delivery = delivery.ok_or(PressError::NoSuchButton)?;
        let message_id = delivery.message_id;
        let label = self.inner.store.write(RecordButtonPress { delivery, index, channel }).await??;
        let _ = self.inner.message_changed.send(message_id);
        self.inner.inbox_changed.send_replace(());
        Ok(label)
    }

    pub(crate) async fn delivery_with_button_token(
        &self,
        button_token: &str,
    ) -> Result<Option<Delivery>, StoreError> {
        let delivery = sqlx::query_as("SELECT * FROM deliveries WHERE secret = ?");
        Ok(delivery.bind(button_token).fetch_optional(self.inner.store.reader().pool()).await?)
    }

    /// Waits for the answer to the message with this key, until its buttons expire or every copy has been
    /// given up. `None` if there is no such message.
    pub async fn wait_for_answer(&self, dedup_key: &str) -> Result<Option<ButtonAnswer>, StoreError> {
        let (reader, mut message_changed) =
            (self.inner.store.reader(), self.inner.message_changed.subscribe());
        let id = sqlx::query_scalar("SELECT id FROM messages WHERE key = ?").bind(dedup_key);
        let Some(id) = id.fetch_optional(reader.pool()).await?.map(MessageId) else { return Ok(None) };
        let Some(question) = content_of(reader.pool(), id).await?.question else { return Ok(None) };
        loop {
            let time_left = (question.answer_deadline - Utc::now()).to_std().ok();
            if time_left.is_none() {
                // An answer from just before the deadline may still be on its way to the disk.
                self.inner.store.flush().await?;
            }
            let stored = sqlx::query_as::<_, (Option<String>, _)>(
                "SELECT answer, answered_by FROM messages WHERE id = ?",
            );
            let (answer, answered_by) =
                stored.bind(id.0).fetch_optional(reader.pool()).await?.unwrap_or_default();
            let all_deliveries_failed = deliveries_of(reader, id)
                .await?
                .iter()
                .all(|delivery| delivery.state == DeliveryState::Failed);
            match time_left {
                Some(time_left) if answer.is_none() && !all_deliveries_failed => {
                    let _ = timeout(
                        time_left.min(CLOCK_CHECK_INTERVAL),
                        wait_for_message_change(&mut message_changed, id),
                    )
                    .await;
                }
                _ => return Ok(Some(ButtonAnswer { answer, answered_by })),
            }
        }
    }
}

/// Stores the answer and, in the same transaction, puts whatever follows from it in the inbox.
struct RecordButtonPress {
    delivery: Delivery,
    index: usize,
    channel: ChannelKind,
}

impl Change for RecordButtonPress {
    type Output = Result<String, PressError>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let Self { delivery: Delivery { message_id, recipient, .. }, index, channel } = self;
        let content = content_of(&mut *tx.db, *message_id).await?;
        let (Some(label), Some(question)) = (content.buttons().get(*index).cloned(), content.question) else {
            return Ok(Err(PressError::NoSuchButton));
        };
        let status = sqlx::query_as::<_, (bool, bool)>(
            "SELECT answer NOT NULL, EXISTS (SELECT 1 FROM run_states WHERE run_states.id = decision_id) FROM messages WHERE id = ?",
        );
        let (is_answered, is_run_alive) = status.bind(message_id.0).fetch_one(&mut *tx.db).await?;
        if is_answered {
            return Ok(Err(PressError::AlreadyAnswered));
        }
        if question.answer_deadline <= Utc::now()
            || (matches!(question.answer_target, AnswerTarget::Run) && !is_run_alive)
        {
            return Ok(Err(PressError::TooLate));
        }
        let update = sqlx::query("UPDATE messages SET answer = ?, answered_by = ? WHERE id = ?");
        update.bind(&label).bind(recipient).bind(message_id.0).execute(&mut *tx.db).await?;
        let row = MessageAnswered {
            attribution: content.attribution,
            message_id: message_id.0,
            answer: label.clone(),
            answered_by: recipient.clone(),
            channel: channel.name().into(),
        };
        tx.audit(Event::MessageAnswered(row)).await?;

        let is_first_button = *index == 0;
        let incoming = match question.answer_target {
            AnswerTarget::Approval(id) => Incoming::Approval { id, is_approved: is_first_button },
            AnswerTarget::Chat => Incoming::UserMessage(UserMessage {
                reply_to: Some(*message_id),
                ..UserMessage::new(label.clone())
            }),
            AnswerTarget::StaleMessage(user_message) if is_first_button => {
                Incoming::UserMessage(UserMessage { written_at: Utc::now(), ..user_message })
            }
            AnswerTarget::StaleMessage(_) | AnswerTarget::Run => return Ok(Ok(label)),
        };
        NewInboxItem { dedup_key: None, sender: recipient.clone(), channel: *channel, incoming }
            .apply(tx)
            .await?;
        Ok(Ok(label))
    }
}
