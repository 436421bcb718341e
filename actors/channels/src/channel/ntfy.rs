//! ntfy. It cannot receive: a button has the phone post to CAESAR's public URL.

use std::collections::BTreeMap;

use async_trait::async_trait;
use caesar_config::{Endpoint, Settings};
use caesar_legion::ntfy::{Button, Notification, Ntfy, PublishResponse};

use super::{Channel, Outgoing, SendError, SentPart, send_request};

pub(super) struct NtfyChannel {
    /// Each person's topic, by their name. Never empty.
    topics: BTreeMap<String, Ntfy>,
    public_url: Option<Endpoint>,
}

impl NtfyChannel {
    pub(super) fn new(settings: &Settings) -> Self {
        let topics =
            settings.channels.ntfy_topics.iter().map(|(person, topic)| (person.clone(), Ntfy(topic.clone())));
        Self { topics: topics.collect(), public_url: settings.approvals.public_url.clone() }
    }

    pub(super) async fn probe(&self) -> Result<String, String> {
        self.ping().await.map_err(|error| error.to_string())?;
        let server = self.topics.values().next().map(|ntfy| ntfy.0.base_url.to_string()).unwrap_or_default();
        let buttons =
            if self.has_buttons() { "" } else { ", with no buttons until CAESAR_SERVER__PUBLIC_URL is set" };
        Ok(format!("ntfy at {server}{buttons}"))
    }

    fn buttons(&self, outgoing: &Outgoing<'_>) -> Vec<Button> {
        let (Some(url), Some(button_token)) = (&self.public_url, outgoing.button_token) else {
            return Vec::new();
        };
        let labels = outgoing.content.buttons().iter();
        if let (Some(id), Some(secret)) = (outgoing.content.approval_id(), &outgoing.approval_secret) {
            let button = |(label, verb): (&String, _)| {
                Button::post(label, format!("{url}/v1/approvals/{id}/{verb}"), secret)
            };
            return labels.zip(["approve", "deny"]).map(button).collect();
        }
        labels
            .enumerate()
            .map(|(index, label)| {
                Button::post(label, format!("{url}/v1/buttons/{index}"), &button_token.into())
            })
            .collect()
    }

    async fn publish(&self, outgoing: &Outgoing<'_>, picture: Option<&[u8]>) -> Result<SentPart, SendError> {
        let (ntfy, content) = (outgoing.address_in(&self.topics)?, outgoing.content);
        let notification = Notification {
            priority: content.priority,
            tags: content.tags.clone(),
            buttons: self.buttons(outgoing),
            ..Notification::new(&content.title, content.text.clone())
        };
        let (request, is_truncated) = ntfy.publish_request(notification, picture.map(<[u8]>::to_vec));
        let answer = send_request(&ntfy.http_service(), request).await?;
        let PublishResponse { id, .. } =
            PublishResponse::parse(&answer).map_err(|cause| SendError::Refused(cause.into()))?;
        Ok(SentPart { id, is_last: true, is_truncated })
    }
}

#[async_trait]
impl Channel for NtfyChannel {
    async fn send(&self, outgoing: &Outgoing<'_>, _part_index: usize) -> Result<SentPart, SendError> {
        match self.publish(outgoing, outgoing.picture).await {
            // A server takes no attachments unless it is set up for them.
            Err(SendError::Refused(cause)) if outgoing.picture.is_some() => {
                tracing::warn!(cause, "sending a message without its picture");
                self.publish(outgoing, None).await
            }
            sent => sent,
        }
    }

    async fn ping(&self) -> Result<(), SendError> {
        let Some(ntfy) = self.topics.values().next() else { return Ok(()) };
        send_request(&ntfy.http_service(), ntfy.account_request()).await.map(drop)
    }

    fn has_buttons(&self) -> bool {
        self.public_url.is_some()
    }
}
