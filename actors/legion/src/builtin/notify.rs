//! Push notifications, through ntfy.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::settings;
use caesar_gate::{Effect, Failure, ToolError, ToolSpec};
use chrono::{DateTime, Utc};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Builtin;
use super::upstream::Upstream;
use crate::worker::{Worker, parse};

pub(super) const BUILTIN: Builtin = Builtin {
    id: "notify",
    spec,
    build: |settings| {
        Ok(Arc::new(Notify(settings.tools.notify.clone().ok_or("set CAESAR_TOOLS__NOTIFY__TOPIC")?)))
    },
};

/// ntfy counts bytes, and turns a message of 4,096 or more into an attachment.
const MAX_MESSAGE_BYTES: usize = 4095;

fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {
            "title": {"type": "string", "maxLength": 200},
            "message": {"type": "string", "minLength": 1, "maxLength": 4096},
            "priority": {"type": "integer", "minimum": 1, "maximum": 5, "description": "1 is lowest, 5 is urgent"},
            "tags": {"type": "array", "items": {"type": "string", "maxLength": 64}, "maxItems": 10},
        },
        "required": ["message"],
        "additionalProperties": false,
    });
    ToolSpec::new("notify", Effect::Acts, "Sends a push notification to the household's phones.", schema)
}

#[derive(Deserialize)]
struct Input {
    #[serde(default)]
    title: String,
    message: String,
    priority: Option<f64>,
    #[serde(default)]
    tags: Vec<String>,
    /// Buttons. The schema has no such field, so only CAESAR's own notices can have them.
    #[serde(default)]
    actions: Vec<Value>,
}

struct Notify(settings::Notify);

#[async_trait]
impl Worker for Notify {
    async fn work(&self, input: Value) -> Result<Value, ToolError> {
        let Input { title, mut message, priority, tags, actions } = parse(input)?;
        let is_truncated = message.len() > MAX_MESSAGE_BYTES;
        if is_truncated {
            message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES - "…".len()).., "…");
        }
        let priority = priority.map_or(self.0.default_priority, |priority| priority as u8);
        // As JSON and not in headers, so that any text is safe.
        let body = json!({
            "topic": self.0.topic.expose(),
            "title": title,
            "message": message,
            "priority": priority,
            "tags": tags,
            "actions": actions,
        });
        let answer = self.send(self.request(Method::POST, "").json(&body)).await?;
        let id = answer["id"]
            .as_str()
            .ok_or_else(|| Failure::Failed.because("what answered is not ntfy; check its BASE_URL"))?;
        let at = answer["time"]
            .as_i64()
            .and_then(|time| DateTime::from_timestamp(time, 0))
            .unwrap_or_else(Utc::now);
        let mut result = json!({"id": id, "delivered_at": at});
        if is_truncated {
            result["truncated"] = true.into();
        }
        Ok(result)
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        // It needs no right to the topic, but still refuses a wrong token.
        Some(
            self.send(self.request(Method::GET, "v1/account"))
                .await
                .map(|_| format!("ntfy at {}", self.0.base_url)),
        )
    }
}

impl Notify {
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = caesar_net::client().request(method, self.0.base_url.join(path));
        self.0.token.iter().fold(request, |request, token| request.bearer_auth(token.expose()))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Value, ToolError> {
        let cure = |status| match status {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => "check CAESAR_TOOLS__NOTIFY__TOKEN",
            Some(StatusCode::TOO_MANY_REQUESTS) => "send fewer notifications",
            _ => "check CAESAR_TOOLS__NOTIFY__BASE_URL and __TOPIC",
        };
        let secrets = self.0.token.iter().chain([&self.0.topic]).collect();
        let ntfy = Upstream { name: "ntfy", url: &self.0.base_url, timeout: self.0.timeout, secrets, cure };
        Ok(serde_json::from_slice(&ntfy.send(request).await?).unwrap_or_default())
    }
}
