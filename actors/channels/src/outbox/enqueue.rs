//! Adds a message and its deliveries to the outbox.

use caesar_config::Secret;
use caesar_store::{Change, Tx};
use caesar_types::to_json;

use crate::{ChannelKind, Channels, MessageId, NewMessage, OutboxError};

const MAX_WAITING_PER_PERSON: i64 = 2000;
/// Behind more messages than this, a picture is left out, so that a dead channel cannot fill the disk.
const MAX_WAITING_WITH_PICTURES: i64 = 100;

pub(crate) struct Enqueue {
    message: NewMessage,
    /// Each recipient, with the channels to try in order.
    channels_by_recipient: Vec<(String, Vec<ChannelKind>)>,
}

impl Enqueue {
    pub(crate) fn new(channels: &Channels, mut message: NewMessage) -> Result<Self, OutboxError> {
        message.to.sort();
        message.to.dedup();
        let mut channels_by_recipient = Vec::new();
        for person in &message.to {
            let mut kinds = channels.inner.settings.channels.kinds_for_person(person);
            if kinds.is_empty() {
                return Err(OutboxError::NoChannel(person.clone()));
            }
            kinds.sort_by_key(|kind| {
                let lacks_buttons =
                    !message.content.buttons().is_empty() && !channels.inner.channels[kind].has_buttons();
                (lacks_buttons, Some(*kind) != message.preferred_channel)
            });
            channels_by_recipient.push((person.clone(), kinds));
        }
        Ok(Self { message, channels_by_recipient })
    }
}

impl Change for Enqueue {
    type Output = Result<MessageId, OutboxError>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let NewMessage { content, dedup_key, picture, .. } = &self.message;
        if dedup_key.is_some() {
            let earlier = sqlx::query_scalar("SELECT id FROM messages WHERE key = ?").bind(dedup_key);
            if let Some(id) = earlier.fetch_optional(&mut *tx.db).await? {
                return Ok(Ok(MessageId(id)));
            }
        }
        let mut picture = picture.as_deref();
        for (person, _) in &self.channels_by_recipient {
            let count = sqlx::query_scalar(
                "SELECT count(*) FROM deliveries WHERE recipient = ? AND settled_at IS NULL",
            );
            match count.bind(person).fetch_one(&mut *tx.db).await? {
                MAX_WAITING_PER_PERSON.. => return Ok(Err(OutboxError::Full(person.clone()))),
                MAX_WAITING_WITH_PICTURES.. => picture = None,
                _ => {}
            }
        }
        let id = sqlx::query(
            "INSERT INTO messages (key, decision_id, created_at, content, picture) VALUES (?, ?, ?, ?, ?)",
        )
        .bind(dedup_key)
        .bind(content.attribution.decision_id.to_string())
        .bind(content.written_at.timestamp_millis())
        .bind(to_json(content).to_string())
        .bind(picture)
        .execute(&mut *tx.db)
        .await?
        .last_insert_rowid();
        for (person, kinds) in &self.channels_by_recipient {
            sqlx::query("INSERT INTO deliveries (message_id, recipient, secret, channels, expires_at) VALUES (?, ?, ?, ?, ?)")
                .bind(id)
                .bind(person)
                // Telegram allows a button 64 bytes in all.
                .bind(format!("{:.32}", Secret::random().expose()))
                .bind(to_json(kinds).to_string())
                .bind(content.expires_at().timestamp_millis())
                .execute(&mut *tx.db)
                .await?;
        }
        Ok(Ok(MessageId(id)))
    }
}
