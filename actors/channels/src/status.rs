//! How each channel is doing, and what waits to be sent.

use caesar_store::StoreError;

use crate::outbox::parse_json_column;
use crate::{ChannelKind, Channels, MessageContent};

pub struct ChannelStatus {
    pub kind: ChannelKind,
    /// The names of those who have this channel.
    pub people: Vec<String>,
    /// Why it cannot send now.
    pub send_outage: Option<String>,
    pub can_receive: bool,
}

pub struct WaitingMessage {
    pub recipient: String,
    /// The channels that may still take it.
    pub channels: Vec<ChannelKind>,
    pub content: MessageContent,
}

impl Channels {
    pub fn status(&self) -> Vec<ChannelStatus> {
        let settings = &self.inner.settings.channels;
        let status = |&kind| ChannelStatus {
            kind,
            people: settings
                .people()
                .into_iter()
                .filter(|person| settings.kinds_for_person(person).contains(&kind))
                .map(Into::into)
                .collect(),
            send_outage: self.inner.send_outages.borrow().get(&kind).cloned(),
            can_receive: !self.inner.receive_outages.lock().contains(&kind),
        };
        self.inner.channels.keys().map(status).collect()
    }

    /// The oldest first.
    pub async fn waiting_messages(&self, offset: u32, limit: u32) -> Result<Vec<WaitingMessage>, StoreError> {
        let rows = sqlx::query_as::<_, (String, String, String)>(
            "SELECT recipient, channels, content FROM deliveries CROSS JOIN messages ON messages.id = message_id
             WHERE settled_at IS NULL ORDER BY deliveries.id LIMIT ? OFFSET ?",
        );
        let rows = rows.bind(limit).bind(offset).fetch_all(self.inner.store.reader().pool()).await?;
        let read = |(recipient, channels, content): (_, String, String)| {
            Ok(WaitingMessage {
                recipient,
                channels: parse_json_column(&channels)?,
                content: parse_json_column(&content)?,
            })
        };
        rows.into_iter().map(read).collect()
    }
}
