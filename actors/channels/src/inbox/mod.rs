//! What the household has sent to CAESAR, until it has been answered.

mod flood;

use caesar_gate::{ToolError, ToolErrorKind};
use caesar_images::Picture;
use caesar_store::{Change, StoreError, Tx};
use caesar_types::event::Attribution;
use caesar_types::{DecisionId, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(crate) use self::flood::FloodGuard;
use crate::outbox::{Delivery, content_of, parse_column};
use crate::{ChannelKind, Channels, Content, MessageId, NewMessage, OutboxError, PressError, Waiter};

/// Words that reply to no message in particular continue from CAESAR's last one, if that is this recent.
const FOLLOW_UP_TIME: TimeDelta = TimeDelta::minutes(30);
const MAX_WAITING_PER_PERSON: i64 = 20;

/// What a person wrote.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Words {
    pub text: String,
    /// The channel's id of a photo that came with it.
    pub photo_id: Option<String>,
    /// The message of CAESAR's that it continues from.
    pub reply_to: Option<MessageId>,
    pub written_at: DateTime<Utc>,
}

impl Words {
    pub(crate) fn new(text: String) -> Self {
        Self { text, photo_id: None, reply_to: None, written_at: Utc::now() }
    }
}

/// Its JSON is in the `inbox` table.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Incoming {
    Words(Words),
    /// The owner has pressed one of an approval's buttons.
    Approval {
        id: String,
        is_approved: bool,
    },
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
    pub begun_as: Option<DecisionId>,
}

impl Channels {
    /// Changes when something arrives.
    pub fn watch_inbox(&self) -> watch::Receiver<()> {
        self.0.received.subscribe()
    }

    /// What has not been answered, oldest first.
    pub async fn inbox(&self) -> Result<Vec<InboxItem>, StoreError> {
        let rows = sqlx::query_as::<_, (i64, String, String, Option<String>)>(
            "SELECT id, sender, content, decision_id FROM inbox WHERE content NOT NULL ORDER BY id",
        );
        let read = |(id, sender, content, begun_as): (_, _, String, Option<String>)| {
            let (channel, incoming) = parse_column(&content)?;
            Ok(InboxItem { id, sender, channel, incoming, begun_as: begun_as.map(Into::into) })
        };
        rows.fetch_all(self.0.store.reader().pool()).await?.into_iter().map(read).collect()
    }

    /// Records which chat is about to answer it.
    pub async fn begin(&self, item: &InboxItem, decision_id: &DecisionId) -> Result<(), StoreError> {
        self.0.store.write(Begin { id: item.id, decision_id: decision_id.clone() }).await
    }

    /// Takes it out of the inbox, and puts its reply in the outbox in the same transaction.
    pub async fn finish(&self, item: &InboxItem, reply: Option<Content>) -> Result<(), StoreError> {
        if let Some(reply) = reply {
            let message = NewMessage {
                prefer: Some(item.channel),
                ..NewMessage::new(reply, vec![item.sender.clone()])
            };
            match self.enqueue_with(message, Finish(item.id)).await {
                Ok(_) => return Ok(()),
                Err(OutboxError::Store(error)) => return Err(error),
                Err(error) => tracing::warn!(%error, "a reply cannot be sent"),
            }
        }
        self.0.store.write(Finish(item.id)).await
    }

    /// `None` if it is so old that it has been deleted.
    pub async fn message(&self, id: MessageId) -> Result<Option<Content>, StoreError> {
        match content_of(self.0.store.reader().pool(), id).await {
            Err(sqlx::Error::RowNotFound) => Ok(None),
            content => Ok(Some(content?)),
        }
    }

    pub async fn download_photo(&self, kind: ChannelKind, photo_id: &str) -> Result<Picture, ToolError> {
        let channel = self
            .0
            .channels
            .get(&kind)
            .ok_or_else(|| ToolErrorKind::Offline.because("its channel is gone"))?;
        let file = channel.download(photo_id).await.map_err(|error| ToolErrorKind::Failed.because(error))?;
        Picture::from_file(file).await.map_err(|error| ToolErrorKind::Invalid.because(error))
    }

    /// Stores what a channel has received. Once this returns, the channel may acknowledge it.
    /// `replies_to` is the delivery that the person replied to, if they picked one.
    pub(crate) async fn receive(
        &self,
        mut received: Receive,
        replies_to: Option<Delivery>,
    ) -> Result<(), StoreError> {
        let counts = sqlx::query_as::<_, (bool, i64)>(
            "SELECT EXISTS (SELECT 1 FROM inbox WHERE key = ?), count(*) FROM inbox WHERE content NOT NULL AND sender = ?",
        );
        let (is_repeat, waiting) =
            counts.bind(&received.key).bind(&received.sender).fetch_one(self.0.store.reader().pool()).await?;
        if is_repeat {
            return Ok(());
        }
        if !self.0.flood_guard.admit(&received.sender) || waiting >= MAX_WAITING_PER_PERSON {
            return self.refuse_flood(&received).await;
        }
        if let Incoming::Words(words) = &mut received.incoming
            && let Some(reply) =
                self.continue_from(&received.sender, received.channel, words, replies_to).await?
        {
            received.incoming = Incoming::FixedReply(reply);
        }
        self.0.store.write(received).await?;
        self.0.received.send_replace(());
        Ok(())
    }

    /// Links the words to the message that they follow. If they are the label of one of its buttons, it
    /// presses that, and gives the reply.
    async fn continue_from(
        &self,
        sender: &str,
        channel: ChannelKind,
        words: &mut Words,
        replies_to: Option<Delivery>,
    ) -> Result<Option<String>, StoreError> {
        let (pool, is_picked) = (self.0.store.reader().pool(), replies_to.is_some());
        let latest = sqlx::query_as::<_, Delivery>(
            "SELECT * FROM deliveries WHERE recipient = ? AND settled_at BETWEEN ? AND ? AND channel = ? AND state = 'sent'
             ORDER BY settled_at DESC LIMIT 1",
        );
        // A channel may give its times in whole seconds.
        let [from, to] = [-FOLLOW_UP_TIME, TimeDelta::seconds(1)]
            .map(|offset| (words.written_at + offset).timestamp_millis());
        let latest = latest.bind(sender).bind(from).bind(to).bind(channel.name());
        let Some(delivery) = replies_to.or(latest.fetch_optional(pool).await?) else { return Ok(None) };
        let content = content_of(pool, delivery.message_id).await?;

        let typed = words.text.trim().trim_end_matches(['.', '!']).to_lowercase();
        // A stray word must not approve anything.
        let may_press = is_picked
            || !matches!(
                content.question.as_ref().map(|question| &question.waiter),
                Some(Waiter::Approval(_))
            );
        if may_press
            && let Some(index) = content.buttons().iter().position(|label| label.to_lowercase() == typed)
        {
            match self.press(channel, &delivery.secret, index, Some(sender)).await {
                Ok(_) => return Ok(Some("OK.".into())),
                Err(PressError::Store(error)) => return Err(error),
                Err(refusal) if is_picked => return Ok(Some(refusal.to_string())),
                Err(_) => {}
            }
        }
        // The chat's own history already has its last reply.
        if is_picked || !content.is_chat_reply {
            words.reply_to = Some(delivery.message_id);
        }
        Ok(None)
    }

    /// Tells the sender once a minute.
    async fn refuse_flood(&self, Receive { sender, channel, .. }: &Receive) -> Result<(), StoreError> {
        if !self.0.flood_guard.should_warn(sender) {
            return Ok(());
        }
        tracing::warn!(sender, "dropping messages that come too fast");
        let by = Attribution {
            decision_id: DecisionId::for_notice(),
            caller: Some(sender.clone()),
            source: Some(channel.source()),
        };
        let text = "That is too many messages at once, so I dropped some. Please wait a minute.";
        let content = Content { is_chat_reply: true, ..Content::new(by, text) };
        match self
            .enqueue(NewMessage { prefer: Some(*channel), ..NewMessage::new(content, vec![sender.clone()]) })
            .await
        {
            Err(OutboxError::Store(error)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Adds a row to the inbox, unless one has its key.
pub(crate) struct Receive {
    pub(crate) key: Option<String>,
    pub(crate) sender: String,
    pub(crate) channel: ChannelKind,
    pub(crate) incoming: Incoming,
}

impl Change for Receive {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("INSERT OR IGNORE INTO inbox (key, sender, received_at, content) VALUES (?, ?, ?, ?)")
            .bind(&self.key)
            .bind(&self.sender)
            .bind(Utc::now().timestamp_millis())
            .bind(to_json((self.channel, &self.incoming)).to_string())
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}

struct Begin {
    id: i64,
    decision_id: DecisionId,
}

impl Change for Begin {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let update = sqlx::query("UPDATE inbox SET decision_id = ? WHERE id = ?");
        update.bind(self.decision_id.to_string()).bind(self.id).execute(&mut *tx.db).await.map(drop)
    }
}

/// The row stays for its key.
struct Finish(i64);

impl Change for Finish {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("UPDATE inbox SET content = NULL WHERE id = ?")
            .bind(self.0)
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}
