//! The `notify` tool on a worker machine, which has no outbox and sends straight to ntfy. In Praetor the
//! channels provide the tool.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use caesar_types::to_json;
use serde_json::{Value, json};

use super::Builtin;
use crate::ntfy::Ntfy;

pub(super) const BUILTIN: Builtin = Builtin {
    id: "notify",
    spec,
    build: |settings| {
        Ok(Arc::new(Ntfy(settings.tools.notify.clone().ok_or("set CAESAR_TOOLS__NOTIFY__TOPIC")?)))
    },
};

fn spec() -> ToolSpec {
    spec_with_schema(schema())
}

/// The tool as the channels provide it. `people` are those who have a channel.
pub fn spec_with_channels(people: &[&str]) -> ToolSpec {
    let mut schema = schema();
    let properties = &mut schema["properties"];
    let description = format!("Of: {}. Default: who asked", people.join(", "));
    properties["to"] =
        json!({"type": ["array", "string"], "items": {"type": "string"}, "description": description});
    properties["image"] = json!({"type": "string", "description": "A camera's entity_id"});
    let label = json!({"type": "string", "minLength": 1, "maxLength": 32});
    properties["buttons"] = json!({"type": "array", "items": label, "maxItems": 3});
    properties["timeout"] = json!({"type": "number", "minimum": 0, "maximum": 604_800, "description": "Seconds until the buttons expire"});
    spec_with_schema(schema)
}

fn spec_with_schema(schema: Value) -> ToolSpec {
    ToolSpec::new("notify", Effect::Acts, "Sends a push notification to the household's phones.", schema)
        .truncating_long_input()
}

fn schema() -> Value {
    json!({
        "type": "object",
        "properties": {
            "title": {"type": "string", "maxLength": 200},
            "message": {"type": "string", "minLength": 1, "maxLength": 4096},
            "priority": {
                "type": "integer",
                "minimum": 1,
                "maximum": 5,
                "description": "1 is lowest, 5 is urgent",
            },
            "tags": {"type": "array", "items": {"type": "string", "maxLength": 64}, "maxItems": 10},
        },
        "required": ["message"],
        "additionalProperties": false,
    })
}

#[async_trait]
impl Tool for Ntfy {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        Ok(to_json(self.publish(permit.parse()?).await?))
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        Some(
            self.http_service()
                .send(self.account_request())
                .await
                .map(|_| format!("ntfy at {}", self.0.base_url)),
        )
    }
}
