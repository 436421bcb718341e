//! What the household has sent to CAESAR, until it has been answered.

mod rate_limit;

use caesar_gate::{ToolError, ToolErrorKind};
use caesar_images::Picture;
use caesar_store::{Change, StoreError, Tx};
use caesar_types::event::Attribution;
use caesar_types::{DecisionId, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::rate_limit::RateLimiter;
use crate::outbox::{Delivery, content_of, parse_json_column};
use crate::{
    AnswerTarget, ChannelKind, Channels, MessageContent, MessageId, NewMessage, OutboxError, PressError,
};

/// Words that reply to no message in particular continue from CAESAR's last one, if that is this recent.
const IMPLICIT_REPLY_WINDOW: TimeDelta = TimeDelta::minutes(30);
const MAX_WAITING_PER_PERSON: i64 = 20;

/// What a person wrote.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UserMessage {
    pub text: String,
    /// The channel's id of a photo that came with it.
    pub photo_id: Option<String>,
    /// The message of CAESAR's that it continues from.
    pub reply_to: Option<MessageId>,
    pub written_at: DateTime<Utc>,
}

impl UserMessage {
    pub(crate) fn new(text: String) -> Self {
        Self { text, photo_id: None, reply_to: None, written_at: Utc::now() }
    }
}

/// Its JSON is in the `inbox` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Incoming {
    #[serde(rename = "words")]
    UserMessage(UserMessage),
    /// The owner has pressed one of an approval's buttons.
    Approval { id: String, is_approved: bool },
    /// It needs no model, and gets this reply.
    FixedReply(String),
}

pub struct InboxItem {
    id: i64,
    /// `owner` or a named caller.
    pub sender: String,
    pub channel: ChannelKind,
    pub incoming: Incoming,
    /// The chat that was begun for it before a restart.
    pub started_decision_id: Option<DecisionId>,
}

impl Channels {
    /// Changes when something arrives.
    pub fn watch_inbox(&self) -> watch::Receiver<()> {
        self.inner.inbox_changed.subscribe()
    }

    /// What has not been answered, oldest first.
    pub async fn inbox(&self) -> Result<Vec<InboxItem>, StoreError> {
        let rows = sqlx::query_as::<_, (i64, String, String, Option<String>)>(
            "SELECT id, sender, content, decision_id FROM inbox WHERE content NOT NULL ORDER BY id",
        );
        let read = |(id, sender, content, started_decision_id): (_, _, String, Option<String>)| {
            let (channel, incoming) = parse_json_column(&content)?;
            Ok(InboxItem {
                id,
                sender,
                channel,
                incoming,
                started_decision_id: started_decision_id.map(Into::into),
            })
        };
        rows.fetch_all(self.inner.store.reader().pool()).await?.into_iter().map(read).collect()
    }

    /// Records which chat is about to answer it.
    pub async fn mark_started(&self, item: &InboxItem, decision_id: &DecisionId) -> Result<(), StoreError> {
        self.inner.store.write(MarkStarted { id: item.id, decision_id: decision_id.clone() }).await
    }

    /// Takes it out of the inbox, and puts its reply in the outbox in the same transaction.
    pub async fn mark_answered(
        &self,
        item: &InboxItem,
        reply: Option<MessageContent>,
    ) -> Result<(), StoreError> {
        if let Some(reply) = reply {
            let message = NewMessage {
                preferred_channel: Some(item.channel),
                ..NewMessage::new(reply, vec![item.sender.clone()])
            };
            match self.enqueue_with(message, MarkAnswered(item.id)).await {
                Ok(_) => return Ok(()),
                Err(OutboxError::Store(error)) => return Err(error),
                Err(error) => tracing::warn!(%error, "a reply cannot be sent"),
            }
        }
        self.inner.store.write(MarkAnswered(item.id)).await
    }

    /// `None` if it is so old that it has been deleted.
    pub async fn message(&self, id: MessageId) -> Result<Option<MessageContent>, StoreError> {
        match content_of(self.inner.store.reader().pool(), id).await {
            Err(sqlx::Error::RowNotFound) => Ok(None),
            content => Ok(Some(content?)),
        }
    }

    pub async fn download_photo(&self, kind: ChannelKind, photo_id: &str) -> Result<Picture, ToolError> {
        let channel = self
            .inner
            .channels
            .get(&kind)
            .ok_or_else(|| ToolErrorKind::Offline.because("its channel is gone"))?;
        let file = channel.download(photo_id).await.map_err(|error| ToolErrorKind::Failed.because(error))?;
        Picture::from_bytes(file).await.map_err(|error| ToolErrorKind::Invalid.because(error))
    }

    /// Stores what a channel has received. Once this returns, the channel may acknowledge it.
    /// `replied_delivery` is the delivery that the person replied to, if they picked one.
    pub(crate) async fn add_to_inbox(
        &self,
        mut item: NewInboxItem,
        replied_delivery: Option<Delivery>,
    ) -> Result<(), StoreError> {
        let counts = sqlx::query_as::<_, (bool, i64)>(
            "SELECT EXISTS (SELECT 1 FROM inbox WHERE key = ?), count(*) FROM inbox WHERE content NOT NULL AND sender = ?",
        );
        let (is_duplicate, waiting) = counts
            .bind(&item.dedup_key)
            .bind(&item.sender)
            .fetch_one(self.inner.store.reader().pool())
            .await?;
        if is_duplicate {
            return Ok(());
        }
        // Retries while the database cannot be written must not use up the sender's allowance.
        let is_over_rate = self.inner.store.fault().is_none() && !self.inner.rate_limiter.admit(&item.sender);
        if is_over_rate || waiting >= MAX_WAITING_PER_PERSON {
            return self.warn_rate_limited(&item).await;
        }
        if let Incoming::UserMessage(user_message) = &mut item.incoming
            && let Some(reply) = self
                .link_reply_or_press_button(&item.sender, item.channel, user_message, replied_delivery)
                .await?
        {
            item.incoming = Incoming::FixedReply(reply);
        }
        self.inner.store.write(item).await?;
        self.inner.inbox_changed.send_replace(());
        Ok(())
    }

    /// Links the words to the message that they follow. If they are the label of one of its buttons, it
    /// presses that, and gives the reply.
    async fn link_reply_or_press_button(
        &self,
        sender: &str,
        channel: ChannelKind,
        user_message: &mut UserMessage,
        replied_delivery: Option<Delivery>,
    ) -> Result<Option<String>, StoreError> {
        let (pool, is_explicit_reply) = (self.inner.store.reader().pool(), replied_delivery.is_some());
        let latest = sqlx::query_as::<_, Delivery>(
            "SELECT * FROM deliveries WHERE recipient = ? AND settled_at BETWEEN ? AND ? AND channel = ? AND state = 'sent'
             ORDER BY settled_at DESC LIMIT 1",
        );
        // A channel may give its times in whole seconds.
        let [from, to] = [-IMPLICIT_REPLY_WINDOW, TimeDelta::seconds(1)]
            .map(|offset| (user_message.written_at + offset).timestamp_millis());
        let latest = latest.bind(sender).bind(from).bind(to).bind(channel.name());
        let Some(delivery) = replied_delivery.or(latest.fetch_optional(pool).await?) else { return Ok(None) };
        let content = content_of(pool, delivery.message_id).await?;

        let typed_text = user_message.text.trim().trim_end_matches(['.', '!']).to_lowercase();
        // A stray word must not approve anything.
        let may_press = is_explicit_reply
            || !matches!(
                content.question.as_ref().map(|question| &question.answer_target),
                Some(AnswerTarget::Approval(_))
            );
        if may_press
            && let Some(index) = content.buttons().iter().position(|label| label.to_lowercase() == typed_text)
        {
            match self.press_button(channel, &delivery.button_token, index, Some(sender)).await {
                Ok(_) => return Ok(Some("OK.".into())),
                Err(PressError::Store(error)) => return Err(error),
                Err(refusal) if is_explicit_reply => return Ok(Some(refusal.to_string())),
                Err(_) => {}
            }
        }
        // The chat's own history already has its last reply.
        if is_explicit_reply || !content.is_chat_reply {
            user_message.reply_to = Some(delivery.message_id);
        }
        Ok(None)
    }

    /// Tells the sender once a minute.
    async fn warn_rate_limited(
        &self,
        NewInboxItem { sender, channel, .. }: &NewInboxItem,
    ) -> Result<(), StoreError> {
        if !self.inner.rate_limiter.should_warn(sender) {
            return Ok(());
        }
        tracing::warn!(sender, "dropping messages that come too fast");
        let attribution = Attribution {
            decision_id: DecisionId::for_notice(),
            caller: Some(sender.clone()),
            source: Some(channel.source()),
        };
        let text = "That is too many messages at once, so I dropped some. Please wait a minute.";
        let content = MessageContent { is_chat_reply: true, ..MessageContent::new(attribution, text) };
        match self
            .enqueue(NewMessage {
                preferred_channel: Some(*channel),
                ..NewMessage::new(content, vec![sender.clone()])
            })
            .await
        {
            Err(OutboxError::Store(error)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Adds a row to the inbox, unless one has its key.
pub(crate) struct NewInboxItem {
    pub(crate) dedup_key: Option<String>,
    pub(crate) sender: String,
    pub(crate) channel: ChannelKind,
    pub(crate) incoming: Incoming,
}

impl Change for NewInboxItem {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("INSERT OR IGNORE INTO inbox (key, sender, received_at, content) VALUES (?, ?, ?, ?)")
            .bind(&self.dedup_key)
            .bind(&self.sender)
            .bind(Utc::now().timestamp_millis())
            .bind(to_json((self.channel, &self.incoming)).to_string())
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

struct MarkStarted {
    id: i64,
    decision_id: DecisionId,
}

impl Change for MarkStarted {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let update = sqlx::query("UPDATE inbox SET decision_id = ? WHERE id = ?");
        update.bind(self.decision_id.to_string()).bind(self.id).execute(&mut *tx.db).await.map(drop)
    }
}

/// Clears the content but keeps the row, so that its key still detects duplicates.
struct MarkAnswered(i64);

impl Change for MarkAnswered {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("UPDATE inbox SET content = NULL WHERE id = ?")
            .bind(self.0)
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}
