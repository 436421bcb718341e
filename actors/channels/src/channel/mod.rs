//! What a channel is. A new one is a file here, a `ChannelKind`, and a line in [`build_configured_channels`].

mod app;
mod ntfy;
mod telegram;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use caesar_config::{Secret, Settings};
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_home::Home;
use caesar_legion::HttpService;
use reqwest::RequestBuilder;

use crate::{ChannelKind, Channels, MessageContent};

#[async_trait]
pub(crate) trait Channel: Send + Sync {
    /// Sends one part of a message, counted from 0. Most channels send all of it as part 0.
    async fn send(&self, outgoing: &Outgoing<'_>, part_index: usize) -> Result<SentPart, SendError>;

    /// Finds out whether its server is back, without sending anything.
    async fn ping(&self) -> Result<(), SendError>;

    fn has_buttons(&self) -> bool {
        true
    }

    /// Takes what people send, for ever. It retries by itself, so that its faults do not stop the sending.
    async fn receive(&self, _channels: &Channels) -> Infallible {
        std::future::pending().await
    }

    /// The file of a photo that it received.
    async fn download(&self, _photo_id: &str) -> Result<Vec<u8>, SendError> {
        Err(SendError::Refused("this channel receives no photos".into()))
    }
}

/// One recipient's copy of a message.
pub(crate) struct Outgoing<'a> {
    pub(crate) recipient: &'a str,
    pub(crate) content: &'a MessageContent,
    pub(crate) picture: Option<&'a [u8]>,
    /// The random token by which a press of a button names this copy. `None` for a message that is not in the
    /// outbox, and so cannot be answered.
    pub(crate) button_token: Option<&'a str>,
    /// The secret of the approval that it asks for.
    pub(crate) approval_secret: Option<Secret>,
}

impl Outgoing<'_> {
    /// Each button's label, and the text by which a press of it is recognised.
    fn buttons(&self) -> impl Iterator<Item = (&str, String)> {
        let labels = self.content.buttons().iter().enumerate();
        labels.filter_map(|(index, label)| Some((label.as_str(), format!("{}_{index}", self.button_token?))))
    }

    /// The recipient's address in one of the settings' maps. It may have been removed since the message was queued.
    fn address_in<'a, T>(&self, addresses: &'a BTreeMap<String, T>) -> Result<&'a T, SendError> {
        addresses
            .get(self.recipient)
            .ok_or_else(|| SendError::Refused(format!("{} no longer has this channel", self.recipient)))
    }
}

/// The button token and the index in the text from [`Outgoing::buttons`].
fn parse_button_payload(text: &str) -> Option<(&str, usize)> {
    let (button_token, index) = text.rsplit_once('_')?;
    Some((button_token, index.parse().ok()?))
}

pub(crate) struct SentPart {
    /// The channel's own id for it.
    pub(crate) id: String,
    pub(crate) is_last: bool,
    pub(crate) is_truncated: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// The channel is down or busy. The message is tried again.
    #[error("{cause}")]
    NotSent { cause: String, retry_after: Option<Duration> },
    /// This channel will never take this message. The next one is tried.
    #[error("{0}")]
    Refused(String),
    /// It may have been sent, so it is not sent again.
    #[error("{0}")]
    Unknown(String),
}

impl From<ToolError> for SendError {
    fn from(error: ToolError) -> Self {
        match error.kind {
            _ if error.was_not_sent() => Self::NotSent { cause: error.message, retry_after: None },
            ToolErrorKind::OutcomeUnknown => Self::Unknown(error.message),
            _ => Self::Refused(error.message),
        }
    }
}

impl From<SendError> for ToolError {
    fn from(error: SendError) -> Self {
        let kind = match error {
            SendError::NotSent { .. } => ToolErrorKind::Offline,
            SendError::Refused(_) => ToolErrorKind::Failed,
            SendError::Unknown(_) => ToolErrorKind::OutcomeUnknown,
        };
        kind.because(error)
    }
}

/// Makes one request, and gives the body of its answer.
async fn send_request(http_service: &HttpService<'_>, request: RequestBuilder) -> Result<Vec<u8>, SendError> {
    let response = http_service.send_without_status_check(request).await?;
    let (status, retry_after) = (response.status().as_u16(), caesar_net::retry_after(&response));
    http_service.read_response(response).await.map_err(|error| match status {
        // A proxy answers 502 while the server behind it is down.
        429 | 502 | 503 => SendError::NotSent { cause: error.message, retry_after },
        500.. => SendError::Unknown(error.message),
        _ => error.into(),
    })
}

pub(crate) fn build_configured_channels(
    settings: &Settings,
    home: Option<Home>,
) -> BTreeMap<ChannelKind, Box<dyn Channel>> {
    let (mut channels, channel_settings) = (BTreeMap::<_, Box<dyn Channel>>::new(), &settings.channels);
    if let Some(bot) = &channel_settings.telegram {
        channels.insert(ChannelKind::Telegram, Box::new(telegram::Telegram::new(bot.clone())));
    }
    if let Some(home) = home
        && !channel_settings.app_services.is_empty()
    {
        channels.insert(
            ChannelKind::App,
            Box::new(app::CompanionApp::new(home, channel_settings.app_services.clone())),
        );
    }
    if !channel_settings.ntfy_topics.is_empty() {
        channels.insert(ChannelKind::Ntfy, Box::new(ntfy::NtfyChannel::new(settings)));
    }
    channels
}

/// For `doctor`: tries ntfy and Telegram without sending anything. Each finding comes with its subject.
pub async fn probe(settings: &Settings) -> Vec<(&'static str, Result<String, String>)> {
    let mut findings = Vec::new();
    if !settings.channels.ntfy_topics.is_empty() {
        findings.push(("notify", ntfy::NtfyChannel::new(settings).probe().await));
    }
    if let Some(bot) = &settings.channels.telegram {
        let telegram = telegram::Telegram::new(bot.clone()).probe().await;
        findings.extend(telegram.into_iter().map(|finding| ("telegram", finding)));
    }
    findings
}
