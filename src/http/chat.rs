use axum::Json;
use axum::extract::State;
use caesar_brain::{Answer, Chat};

use super::body::JsonBody;
use super::{ApiError, Shared};

pub(super) async fn chat(
    State(praetor): Shared,
    JsonBody(chat): JsonBody<Chat>,
) -> Result<Json<Answer>, ApiError> {
    Ok(Json(praetor.brain.chat(chat).await?))
}
