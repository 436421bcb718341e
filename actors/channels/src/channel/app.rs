//! Home Assistant's companion app: a `notify` service to send, and an event to receive.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use caesar_home::{Home, PhoneAction, PhoneActions};
use caesar_store::StoreError;
use serde::Serialize;
use serde_json::{Map, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::{Channel, Outgoing, SendError, SentPart, parse_button_payload};
use crate::inbox::{Incoming, NewInboxItem};
use crate::{ChannelKind, Channels, PressError, UserMessage};

const ACTION_PREFIX: &str = "caesar_";
const REPLY_PREFIX: &str = "caesar_reply_";
/// Android shows no more.
const MAX_ACTIONS: usize = 3;
/// A push holds 4,096 bytes, with its title and its actions.
const MAX_TEXT_BYTES: usize = 2500;
const SUBSCRIBE_RETRY_INTERVAL: Duration = Duration::from_secs(30);
const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// It is not seen, and keeps the app from reading text as anything but text.
const WORD_JOINER: char = '\u{2060}';

pub(super) struct CompanionApp {
    home: Home,
    /// Each person's service in the `notify` domain.
    services: BTreeMap<String, String>,
    /// The subscription. It outlives a restart of the child, as it does in Home Assistant.
    subscription: Mutex<Option<PhoneActions>>,
}

/// A notification's button, as the app takes it.
#[derive(Serialize)]
struct Action<'a> {
    /// The text that comes back in the event when it is pressed.
    action: String,
    title: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    behavior: Option<&'static str>,
}

impl CompanionApp {
    pub(super) fn new(home: Home, services: BTreeMap<String, String>) -> Self {
        Self { home, services, subscription: Mutex::default() }
    }

    /// Waits for a connection, and subscribes on it.
    async fn subscribe(&self, channels: &Channels) -> PhoneActions {
        let mut connection = self.home.watch_connection_number();
        loop {
            let _ = connection.wait_for(Option::is_some).await.map(drop);
            self.home.until_link_takes_commands().await;
            let subscribed = self.home.subscribe_phone_actions(ACTION_PREFIX).await;
            let cause = subscribed
                .as_ref()
                .err()
                .map(|error| format!("{error}; its token must be an administrator's"));
            channels.set_receive_outage(ChannelKind::App, cause);
            match subscribed {
                Ok(actions) => return actions,
                Err(_) => _ = timeout(SUBSCRIBE_RETRY_INTERVAL, connection.changed()).await,
            }
        }
    }
}

#[async_trait]
impl Channel for CompanionApp {
    async fn send(&self, outgoing: &Outgoing<'_>, _part_index: usize) -> Result<SentPart, SendError> {
        let (service, content) = (outgoing.address_in(&self.services)?, outgoing.content);
        let mut text = as_plain_text(&content.text);
        let is_truncated = text.len() > MAX_TEXT_BYTES;
        if is_truncated {
            text.replace_range(text.floor_char_boundary(MAX_TEXT_BYTES).., "…");
        }
        let mut actions: Vec<_> = outgoing
            .buttons()
            .map(|(title, payload)| Action {
                action: format!("{ACTION_PREFIX}{payload}"),
                title,
                behavior: None,
            })
            .collect();
        // Nobody may approve a call that they were not shown in full.
        // A typed reply could approve it too.
        if is_truncated && content.approval_id().is_some() {
            actions.clear();
        } else if let Some(button_token) = outgoing.button_token
            && actions.len() < MAX_ACTIONS
        {
            actions.push(Action {
                action: format!("{REPLY_PREFIX}{button_token}"),
                title: "Reply",
                behavior: Some("textInput"),
            });
        }
        // Without the last two, Android may hold a push back until the screen is on.
        let mut data = json!({"actions": actions, "ttl": 86_400, "priority": "high"});
        if let Some(camera) = &content.camera {
            data["image"] = format!("/api/{}_proxy/{camera}", camera.domain()).into();
        }
        if content.priority >= Some(4) {
            data["push"] = json!({"interruption-level": "time-sensitive"});
        }
        let mut fields = Map::from_iter([("message".into(), text.into()), ("data".into(), data)]);
        if !content.title.is_empty() {
            fields.insert("title".into(), as_plain_text(&content.title).into());
        }
        Ok(SentPart { id: self.home.notify_phone(service, fields).await?, is_last: true, is_truncated })
    }

    async fn ping(&self) -> Result<(), SendError> {
        if self.home.is_connected() {
            return Ok(());
        }
        Err(SendError::NotSent { cause: "Home Assistant cannot be reached".into(), retry_after: None })
    }

    async fn receive(&self, channels: &Channels) -> Infallible {
        let mut subscription = self.subscription.lock().await;
        loop {
            let Some(actions) = &mut *subscription else {
                *subscription = Some(self.subscribe(channels).await);
                continue;
            };
            let Some(action) = actions.recv().await else {
                *subscription = None;
                continue;
            };
            // Home Assistant will not send the event again. The key keeps a retry from storing it twice.
            let dedup_key = format!("app {:?}", chrono::Utc::now());
            while let Err(error) = handle_action(channels, &action, &dedup_key).await {
                tracing::warn!(%error, "cannot store an answer from a phone");
                sleep(STORE_RETRY_INTERVAL).await;
            }
        }
    }
}

/// The event does not say whose phone it came from. The button token in its action does.
async fn handle_action(
    channels: &Channels,
    PhoneAction { action, reply_text }: &PhoneAction,
    dedup_key: &str,
) -> Result<(), StoreError> {
    let button = action.strip_prefix(ACTION_PREFIX).and_then(parse_button_payload);
    let Some(button_token) =
        action.strip_prefix(REPLY_PREFIX).or(button.map(|(button_token, _)| button_token))
    else {
        return Ok(());
    };
    let Some(delivery) = channels.delivery_with_button_token(button_token).await? else { return Ok(()) };
    let incoming = match (button, reply_text) {
        (Some((_, index)), _) if !action.starts_with(REPLY_PREFIX) => {
            match channels.press_button(ChannelKind::App, button_token, index, None).await {
                Ok(_) => return Ok(()),
                Err(PressError::Store(error)) => return Err(error),
                Err(refusal) => Incoming::FixedReply(refusal.to_string()),
            }
        }
        (_, Some(text)) if !text.trim().is_empty() => Incoming::UserMessage(UserMessage::new(text.clone())),
        _ => return Ok(()),
    };
    let item = NewInboxItem {
        dedup_key: Some(dedup_key.into()),
        sender: delivery.recipient.clone(),
        channel: ChannelKind::App,
        incoming,
    };
    channels.add_to_inbox(item, Some(delivery)).await
}

/// The Android app reads HTML, and both apps take some one-word messages, such as `command_dnd`, as commands.
fn as_plain_text(text: &str) -> String {
    let (mut plain, mut chars) = (String::new(), text.chars().peekable());
    if text == "TTS" || (text.contains('_') && !text.trim().contains(' ')) {
        plain.push(WORD_JOINER);
    }
    while let Some(c) = chars.next() {
        plain.push(c);
        if matches!(c, '<' | '&') && chars.peek().is_some_and(|next| !next.is_whitespace()) {
            plain.push(WORD_JOINER);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_commands_stay_text() {
        for (text, sent) in [
            ("Tom & Ann < 3", "Tom & Ann < 3"),
            ("<a href=x>&lt;", "<\u{2060}a href=x>&\u{2060}lt;"),
            ("command_dnd", "\u{2060}command_dnd"),
        ] {
            assert_eq!(as_plain_text(text), sent);
        }
    }
}
