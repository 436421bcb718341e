//! `event.fire`: an automation's `event` step. The policy's `allowed_events` judges it.

use async_trait::async_trait;
use caesar_gate::{Effect, Permit, Tool, ToolError, ToolSpec};
use caesar_types::FIRE_EVENT;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Home;
use crate::link::protocol::Command;

pub(super) struct FireEvent(pub(super) Home);

#[derive(Deserialize)]
struct Input {
    event_type: String,
    #[serde(default)]
    event_data: Map<String, Value>,
}

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {"event_type": {"type": "string", "maxLength": 64}, "event_data": {"type": "object"}},
        "required": ["event_type"],
        "additionalProperties": false,
    });
    ToolSpec::new(FIRE_EVENT, Effect::Acts, "Fires an event in Home Assistant.", schema)
}

#[async_trait]
impl Tool for FireEvent {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        let Input { event_type, event_data } = permit.parse()?;
        let answer =
            self.0.send_action(Command::FireEvent { event_type, event_data }, permit.origin()).await?;
        Ok(json!({"context_id": answer.context.id}))
    }
}
