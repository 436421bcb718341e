//! Pictures from cameras and image entities.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_images::{MAX_FILE_BYTES, Picture};
use caesar_net::{CertificateCheck, describe_error, read_body};
use caesar_types::EntityId;

use crate::Home;

impl Home {
    /// Like [`image`](Self::image), but fails for a camera that is hidden from the model.
    pub async fn visible_image(
        &self,
        entity_id: &EntityId,
        policy: &Arc<Policy>,
    ) -> Result<Picture, ToolError> {
        self.visible_states(std::slice::from_ref(entity_id), policy).await?;
        self.image(entity_id).await
    }

    /// The current picture of a camera or an image entity, whether or not the model may see it.
    pub async fn image(&self, entity_id: &EntityId) -> Result<Picture, ToolError> {
        // It is looked up first, so that only the id of a real entity goes into the path.
        let (entity, settings) = (self.state(entity_id).await?, &self.inner.settings);
        if !matches!(entity.domain(), "camera" | "image") {
            return Err(ToolErrorKind::Invalid.because(format!("{entity_id} is no camera or image")));
        }
        let failed =
            |cause: String| ToolErrorKind::Failed.because(format!("no picture from {entity_id}: {cause}"));
        let certificates =
            if settings.verify_ssl { CertificateCheck::Verify } else { CertificateCheck::AcceptAny };
        let url = settings.url.join(&format!("api/{}_proxy/{}", entity.domain(), entity.entity_id));
        let request =
            caesar_net::build(caesar_net::builder(certificates)).get(url).timeout(2 * settings.timeout);
        let token = settings.token.as_ref().map_or("", |token| token.expose());
        let response = request
            .bearer_auth(token)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(|error| failed(describe_error(&error)))?;
        let bytes = read_body(response, MAX_FILE_BYTES).await.map_err(|error| failed(error.to_string()))?;
        Picture::from_bytes(bytes).await.map_err(|error| failed(error.to_string()))
    }
}
