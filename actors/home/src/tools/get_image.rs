//! The `get_image` tool.

use std::sync::Arc;

use async_trait::async_trait;
use caesar_config::Policy;
use caesar_gate::{Effect, Output, Permit, Tool, ToolError, ToolErrorKind, ToolSpec};
use caesar_images::PictureSummary;
use caesar_types::{EntityId, to_json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ToolEntityKind;
use crate::Home;

pub(super) fn spec() -> ToolSpec {
    let schema = json!({
        "type": "object",
        "properties": {"entity_id": {"type": "string"}},
        "required": ["entity_id"],
        "additionalProperties": false,
    });
    ToolSpec::new("get_image", Effect::Reads, "Shows you the picture of a camera or image entity.", schema)
}

#[derive(Deserialize)]
struct Input {
    #[serde(deserialize_with = "super::deserialize_entity_ids")]
    entity_id: Vec<EntityId>,
}

#[derive(Serialize)]
struct Description<'a> {
    entity_id: &'a EntityId,
    #[serde(flatten)]
    picture: PictureSummary,
}

pub(super) struct GetImage(pub(super) Home);

#[async_trait]
impl Tool for GetImage {
    async fn call(&self, permit: Permit) -> Result<Value, ToolError> {
        self.call_for_output(permit).await.map(Value::from)
    }

    async fn call_for_output(&self, permit: Permit) -> Result<Output, ToolError> {
        let named = permit.parse::<Input>()?.entity_id;
        let [entity_id] = &named[..] else { return Err(ToolErrorKind::Invalid.because("name one camera")) };
        let picture = self.0.visible_image(entity_id, permit.policy()).await?;
        let description = to_json(Description { entity_id, picture: picture.summary() });
        Ok(Output::Picture { description, image: picture.to_model_image() })
    }

    async fn is_applicable(&self, policy: &Arc<Policy>) -> bool {
        self.0.has_visible_entity_of_kind(ToolEntityKind::Camera, policy).await
    }
}
