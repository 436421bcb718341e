//! Calls a plugin's tools over an open MCP session.

use std::sync::Arc;

use caesar_gate::{ToolError, ToolErrorKind};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ClientRequest, ContentBlock, PingRequest, ResourceContents,
};
use rmcp::service::ServiceError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};

use super::output::OutputLog;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) peer: Peer<RoleClient>,
    pub(super) output_log: Arc<OutputLog>,
    /// The 2026-07-28 protocol has no ping.
    pub(super) supports_ping: bool,
}

/// Why a session gave no answer to a call.
pub(super) enum SessionError {
    /// The server is down or has forgotten the session, so the tool did not run.
    NotDelivered,
    /// The connection failed during the call, so the tool may have run.
    Broken,
}

impl Client {
    pub(super) async fn call(
        &self,
        tool: String,
        input: Value,
    ) -> Result<Result<Value, ToolError>, SessionError> {
        let params =
            CallToolRequestParams::new(tool).with_arguments(input.as_object().cloned().unwrap_or_default());
        let failed =
            |why: &str| Ok(Err(ToolErrorKind::Failed.because(self.output_log.with_sandbox_hint(why))));
        let result = match self.peer.call_tool_once(params).await {
            Ok(CallToolResponse::Complete(result)) => result,
            Ok(_) => return failed("the tool wants a dialogue, which CAESAR does not offer"),
            Err(error) if was_not_delivered(&error) => return Err(SessionError::NotDelivered),
            Err(ServiceError::McpError(error)) => return failed(&error.message),
            Err(_) => return Err(SessionError::Broken),
        };
        let text = result.content.iter().map(as_text).collect::<Vec<_>>().join("\n");
        if result.is_error == Some(true) {
            return failed(&text);
        }
        let value =
            result.structured_content.or_else(|| serde_json::from_str(&text).ok().filter(Value::is_object));
        let mut value = value.unwrap_or_else(|| json!({"text": text}));
        self.scrub(&mut value);
        Ok(Ok(value))
    }

    /// Whether the plugin is alive. Any answer counts, even an error.
    pub(super) async fn ping(&self) -> bool {
        let answer = if self.supports_ping {
            self.peer.send_request(ClientRequest::PingRequest(PingRequest::default())).await.map(drop)
        } else {
            self.peer.list_tools(None).await.map(drop)
        };
        matches!(answer, Ok(()) | Err(ServiceError::McpError(_)))
    }

    fn scrub(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.output_log.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub(field)),
            _ => {}
        }
    }
}

fn was_not_delivered(error: &ServiceError) -> bool {
    let ServiceError::TransportSend(error) = error else { return false };
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::SessionExpired) => true,
        Some(StreamableHttpError::Client(error)) => error.is_connect(),
        // Older servers answer an unknown session with 400 and not 404.
        Some(StreamableHttpError::UnexpectedServerResponse(answer)) => answer.starts_with("HTTP 400"),
        _ => false,
    }
}

/// The model reads only text, so other content is described.
fn as_text(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Image(image) => format!("[an image, {}]", image.mime_type),
        ContentBlock::Audio(audio) => format!("[audio, {}]", audio.mime_type),
        ContentBlock::ResourceLink(link) => {
            let description = link.description.as_deref().map(|text| format!(" {text}")).unwrap_or_default();
            format!("[a link to {}: {}]{description}", link.name, link.uri)
        }
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text.clone(),
            ResourceContents::BlobResourceContents { uri, .. } => format!("[a binary file: {uri}]"),
            _ => "[not text]".into(),
        },
        _ => "[not text]".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_content_is_read_or_described() {
        for (block, text) in [
            (json!({"type": "text", "text": "hi"}), "hi"),
            (json!({"type": "image", "data": "", "mimeType": "image/png"}), "[an image, image/png]"),
            (json!({"type": "audio", "data": "", "mimeType": "audio/wav"}), "[audio, audio/wav]"),
            (json!({"type": "resource_link", "uri": "file:///a", "name": "a"}), "[a link to a: file:///a]"),
            (json!({"type": "resource", "resource": {"uri": "file:///a", "text": "milk"}}), "milk"),
            (
                json!({"type": "resource", "resource": {"uri": "file:///a", "blob": ""}}),
                "[a binary file: file:///a]",
            ),
        ] {
            assert_eq!(as_text(&serde_json::from_value(block).unwrap()), text);
        }
    }
}
