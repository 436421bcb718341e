//! ntfy's wire format, and a client for it.

use std::collections::BTreeMap;

use caesar_config::{Secret, settings};
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_types::to_json;
use chrono::{DateTime, Utc};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::{Deserialize, Deserializer, Serialize};

use crate::HttpService;

/// ntfy counts bytes, and turns a message of 4,096 or more into an attachment.
const MAX_MESSAGE_BYTES: usize = 4095;
/// ntfy refuses a larger request. A quote or a line break takes two bytes in it.
const MAX_REQUEST_BYTES: usize = 8191;

/// This is also the input of the `notify` tool.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notification {
    pub title: String,
    pub message: String,
    #[serde(deserialize_with = "whole_number", skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Only the channels set this. The `notify` tool of a worker machine has no such field in its schema.
    #[serde(rename = "actions", skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
}

impl Notification {
    pub fn new(title: &str, message: String) -> Self {
        Self { title: title.to_owned(), message, ..Self::default() }
    }
}

/// JSON Schema takes `4.0` for an integer.
fn whole_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    Ok(Option::<f64>::deserialize(deserializer)?.map(|number| number as u8))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Button {
    /// ntfy's kind of button. It is always `http`, which sends a request.
    action: String,
    label: String,
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    /// Whether a tap dismisses the notification.
    clear: bool,
}

impl Button {
    /// A tap has the phone post to `url`. Every subscriber of the topic can read the token.
    pub fn post(label: &str, url: String, token: &Secret) -> Self {
        let headers = [("authorization".to_owned(), format!("Bearer {}", token.expose()))].into();
        Self { action: "http".into(), label: label.into(), method: "POST".into(), url, headers, clear: true }
    }
}

#[derive(Serialize)]
struct PublishRequest<'a> {
    topic: &'a str,
    #[serde(flatten)]
    notification: Notification,
}

#[derive(Deserialize)]
pub struct PublishResponse {
    pub id: String,
    /// Seconds since 1970.
    time: Option<i64>,
}

impl PublishResponse {
    pub fn parse(body: &[u8]) -> Result<Self, &'static str> {
        serde_json::from_slice(body).map_err(|_| "what answered is not ntfy; check its BASE_URL")
    }
}

/// The result of the `notify` tool.
#[derive(Serialize)]
pub(crate) struct NotifyOutput {
    id: String,
    delivered_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// One topic on one server.
pub struct Ntfy(pub settings::NtfySettings);

impl Ntfy {
    /// The request that publishes a notification, and whether its message had to be cut to fit.
    pub fn publish_request(
        &self,
        mut notification: Notification,
        picture: Option<Vec<u8>>,
    ) -> (RequestBuilder, bool) {
        notification.priority.get_or_insert(self.0.default_priority);
        // As JSON or a query, and not in headers, so that any text is safe.
        let mut body = PublishRequest { topic: self.0.topic.expose(), notification };
        let is_truncated = body.truncate_to_fit();
        let Some(picture) = picture else {
            return (self.request(Method::POST, "").json(&body), is_truncated);
        };
        let Notification { title, message, priority, tags, buttons } = body.notification;
        let query = [
            ("filename", "picture.jpg".to_owned()),
            ("title", title),
            ("message", message),
            ("priority", priority.unwrap_or_default().to_string()),
            ("tags", tags.join(",")),
            ("actions", to_json(buttons).to_string()),
        ];
        (self.request(Method::PUT, body.topic).query(&query).body(picture), is_truncated)
    }

    /// `v1/account` needs no right to the topic, but still refuses a wrong token.
    pub fn account_request(&self) -> RequestBuilder {
        self.request(Method::GET, "v1/account")
    }

    /// What to check, given an error's HTTP status, or `None` if the connection failed.
    fn hint(status: Option<StatusCode>) -> &'static str {
        match status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => "check CAESAR_TOOLS__NOTIFY__TOKEN",
            Some(StatusCode::TOO_MANY_REQUESTS) => "send fewer notifications",
            _ => "check CAESAR_TOOLS__NOTIFY__BASE_URL and __TOPIC",
        }
    }

    pub fn http_service(&self) -> HttpService<'_> {
        let secrets = self.0.token.iter().chain([&self.0.topic]).collect();
        HttpService {
            name: "ntfy",
            url: &self.0.base_url,
            timeout: self.0.timeout,
            secrets,
            hint: Self::hint,
        }
    }

    /// A message that is too long is cut and ends in `…`.
    pub(crate) async fn publish(&self, notification: Notification) -> Result<NotifyOutput, ToolError> {
        let (request, truncated) = self.publish_request(notification, None);
        let answer = self.http_service().send(request).await?;
        let PublishResponse { id, time } =
            PublishResponse::parse(&answer).map_err(|cause| ToolErrorKind::Failed.because(cause))?;
        let delivered_at = time.and_then(|time| DateTime::from_timestamp(time, 0)).unwrap_or_else(Utc::now);
        Ok(NotifyOutput { id, delivered_at, truncated })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = caesar_net::client().request(method, self.0.base_url.join(path));
        match &self.0.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        }
    }
}

impl PublishRequest<'_> {
    /// Returns whether the message was truncated.
    fn truncate_to_fit(&mut self) -> bool {
        let mut is_truncated = false;
        loop {
            // A byte of the message takes at most six in JSON.
            let request_excess =
                to_json(&*self).to_string().len().saturating_sub(MAX_REQUEST_BYTES).div_ceil(6);
            let message = &mut self.notification.message;
            let excess = request_excess.max(message.len().saturating_sub(MAX_MESSAGE_BYTES));
            if excess == 0 {
                return is_truncated;
            }
            let Some(kept_bytes) = message.len().checked_sub(excess + "…".len()) else {
                return is_truncated;
            };
            message.replace_range(message.floor_char_boundary(kept_bytes).., "…");
            is_truncated = true;
        }
    }
}
