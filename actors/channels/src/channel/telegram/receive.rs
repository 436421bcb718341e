//! Long polling. Telegram forgets an update once a later offset is asked for, so that is asked for only when
//! the update is on disk.

use std::convert::Infallible;
use std::time::Duration;

use caesar_store::StoreError;
use caesar_supervisors::Backoff;
use caesar_types::Event;
use caesar_types::event::MessageIgnored;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{REQUEST_TIMEOUT, Telegram};
use crate::channel::{SendError, parse_button_payload};
use crate::inbox::{Incoming, NewInboxItem};
use crate::outbox::Delivery;
use crate::{ChannelKind, Channels, PressError, UserMessage};

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(50);
/// For a server that answers an empty poll at once.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(250);
const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(500), max: Duration::from_secs(30) };
/// After a quiet week Telegram picks the next update's id at random, and an old offset could skip it.
const OFFSET_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_LOGGED_UNKNOWN_SENDERS: usize = 100;
/// A button's feedback is only cosmetic, so it may not hold up the next update for long.
const FEEDBACK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Update {
    update_id: i64,
    /// These two are read later, so that an odd one is skipped and does not block those behind it.
    #[serde(default)]
    message: Value,
    #[serde(default)]
    callback_query: Value,
}

#[derive(Deserialize)]
struct Message {
    /// Seconds since 1970.
    date: i64,
    chat: Chat,
    from: User,
    #[serde(alias = "caption")]
    text: Option<String>,
    /// Its sizes, the largest last.
    #[serde(default)]
    photo: Vec<PhotoSize>,
    reply_to_message: Option<MessageRef>,
    forward_origin: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct User {
    id: i64,
}

#[derive(Deserialize)]
struct PhotoSize {
    file_id: String,
}

#[derive(Deserialize)]
struct MessageRef {
    message_id: i64,
}

/// A press of a button.
#[derive(Deserialize)]
struct CallbackQuery {
    id: String,
    from: User,
    data: String,
    message: Option<MessageRef>,
}

impl Telegram {
    pub(super) async fn poll_for_ever(&self, channels: &Channels) -> Infallible {
        let (mut offset, mut last_update_at, mut failures) = (0, Instant::now(), 0);
        // After a start or a failure the poll returns at once, so that a recovery shows at once.
        let mut wait = Duration::ZERO;
        loop {
            if last_update_at.elapsed() > OFFSET_LIFETIME {
                offset = 0;
            }
            let (started_at, offset_before) = (Instant::now(), offset);
            let polled = self.poll(channels, &mut offset, wait).await;
            wait = if polled.is_ok() { LONG_POLL_TIMEOUT } else { Duration::ZERO };
            channels
                .set_receive_outage(ChannelKind::Telegram, polled.as_ref().err().map(ToString::to_string));
            match &polled {
                Ok(()) if offset != offset_before => last_update_at = Instant::now(),
                Ok(()) => sleep_until(started_at + MIN_POLL_INTERVAL).await,
                Err(SendError::NotSent { retry_after: Some(pause), .. }) => {
                    sleep(*pause.max(&MIN_POLL_INTERVAL)).await
                }
                Err(_) => sleep(BACKOFF.delay(failures)).await,
            }
            failures = if polled.is_ok() { 0 } else { failures.saturating_add(1) };
        }
    }

    /// Moves `offset` past each update that has been dealt with. Telegram holds an empty poll open for `wait`.
    async fn poll(&self, channels: &Channels, offset: &mut i64, wait: Duration) -> Result<(), SendError> {
        let parameters = json!({"offset": offset, "timeout": wait.as_secs(), "allowed_updates": ["message", "callback_query"]});
        let updates: Vec<Update> =
            self.send_and_parse(self.post("getUpdates").json(&parameters), wait + REQUEST_TIMEOUT).await?;
        for Update { update_id, message, callback_query } in updates {
            let stored = if let Ok(message) = Message::deserialize(message) {
                self.handle_message(channels, update_id, message).await
            } else if let Ok(query) = CallbackQuery::deserialize(callback_query) {
                self.handle_button_press(channels, query).await
            } else {
                Ok(())
            };
            stored.map_err(|error| SendError::NotSent { cause: error.to_string(), retry_after: None })?;
            *offset = update_id.saturating_add(1);
        }
        Ok(())
    }

    async fn handle_message(
        &self,
        channels: &Channels,
        update_id: i64,
        message: Message,
    ) -> Result<(), StoreError> {
        if message.chat.kind != "private" {
            self.log_unknown_sender(
                channels,
                message.chat.id,
                "it is a group; write to the bot in private".into(),
            );
            return Ok(());
        }
        let Some(person) = self.person_with_user_id(channels, message.from.id) else { return Ok(()) };
        let replied_delivery = match &message.reply_to_message {
            Some(MessageRef { message_id }) => {
                delivery_of_telegram_message(channels, person, *message_id).await?
            }
            None => None,
        };
        // The part of the token before its colon is the bot's id, which is no secret.
        let bot_id = self.settings.token.expose().split_once(':').map_or("", |(id, _)| id);
        let item = NewInboxItem {
            dedup_key: Some(format!("telegram {bot_id} {update_id}")),
            sender: person.to_owned(),
            channel: ChannelKind::Telegram,
            incoming: read_message(message),
        };
        channels.add_to_inbox(item, replied_delivery).await
    }

    async fn handle_button_press(&self, channels: &Channels, query: CallbackQuery) -> Result<(), StoreError> {
        let Some(person) = self.person_with_user_id(channels, query.from.id) else { return Ok(()) };
        let Some((button_token, index)) = parse_button_payload(&query.data) else { return Ok(()) };
        if !channels.inner.rate_limiter.admit(person) {
            return Ok(());
        }
        let text = match channels.press_button(ChannelKind::Telegram, button_token, index, Some(person)).await
        {
            Ok(label) => label,
            Err(PressError::Store(error)) => return Err(error),
            Err(refusal) => refusal.to_string(),
        };
        let send_feedback = async |method, parameters: Value| {
            let _ = self
                .send_and_parse::<IgnoredAny>(self.post(method).json(&parameters), FEEDBACK_TIMEOUT)
                .await;
        };
        send_feedback("answerCallbackQuery", json!({"callback_query_id": query.id, "text": text})).await;
        if let Some(MessageRef { message_id }) = query.message {
            // With no markup, it removes the buttons.
            send_feedback(
                "editMessageReplyMarkup",
                json!({"chat_id": query.from.id, "message_id": message_id}),
            )
            .await;
        }
        Ok(())
    }

    /// The caller who has this user id. A stranger is logged.
    fn person_with_user_id(&self, channels: &Channels, user_id: i64) -> Option<&str> {
        let person =
            self.settings.users.iter().find(|(_, id)| **id == user_id).map(|(person, _)| person.as_str());
        if person.is_none() {
            let hint = format!(
                "to let them in, set CAESAR_CHANNELS__TELEGRAM__USERS__<CALLER>={user_id}, with OWNER or a caller's name"
            );
            self.log_unknown_sender(channels, user_id, format!("the sender is not known; {hint}"));
        }
        person
    }

    /// Once for each, so that strangers cannot fill the log.
    fn log_unknown_sender(&self, channels: &Channels, id: i64, reason: String) {
        let mut logged = self.logged_unknown_senders.lock();
        if logged.len() < MAX_LOGGED_UNKNOWN_SENDERS && logged.insert(id) {
            tracing::warn!(id, "ignored a Telegram message: {reason}");
            let row = MessageIgnored {
                channel: ChannelKind::Telegram.name().into(),
                sender: id.to_string(),
                reason,
            };
            channels.inner.store.audit(Event::MessageIgnored(row));
        }
    }
}

fn read_message(Message { date, text, mut photo, forward_origin, .. }: Message) -> Incoming {
    let photo_id = photo.pop().map(|largest| largest.file_id);
    let text = match text {
        None if photo_id.is_none() => {
            return Incoming::FixedReply("I can read text and photos, but not that.".into());
        }
        Some(text) if text.split(' ').next() == Some("/start") => {
            return Incoming::FixedReply("Hello. Write to me here about the house.".into());
        }
        // Someone else wrote it, so it is no order.
        Some(text) if forward_origin.is_some() => caesar_types::mark_as_forwarded(&text),
        text => text.unwrap_or_default(),
    };
    let written_at = DateTime::from_timestamp(date, 0).unwrap_or_else(Utc::now);
    Incoming::UserMessage(UserMessage { photo_id, written_at, ..UserMessage::new(text) })
}

/// The delivery of which Telegram's message with this id was a part.
async fn delivery_of_telegram_message(
    channels: &Channels,
    person: &str,
    part_id: i64,
) -> Result<Option<Delivery>, StoreError> {
    let delivery = sqlx::query_as(
        "SELECT * FROM deliveries WHERE recipient = ? AND channel = 'telegram' AND instr(part_ids, ?) ORDER BY settled_at DESC LIMIT 1",
    );
    Ok(delivery
        .bind(person)
        .bind(format!("\"{part_id}\""))
        .fetch_optional(channels.inner.store.reader().pool())
        .await?)
}
