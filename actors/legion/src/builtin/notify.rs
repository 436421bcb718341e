//! Push notifications, through ntfy.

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
    let schema = json!({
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
    });
    ToolSpec::new("notify", Effect::Acts, "Sends a push notification to the household's phones.", schema)
        .truncating_long_input()
}

#[async_trait]
impl Tool for Ntfy {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        Ok(to_json(self.publish(permit.parse()?).await?))
    }

    async fn probe(&self) -> Option<Result<String, ToolError>> {
        Some(self.check_account().await.map(|()| format!("ntfy at {}", self.0.base_url)))
    }
}
