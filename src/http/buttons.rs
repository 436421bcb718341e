//! Where the buttons of an ntfy notification post to.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use caesar_channels::{ChannelKind, Channels, PressError};
use serde::Serialize;
use utoipa::ToSchema;

use super::auth;
use super::error::ApiError;

#[derive(Serialize, ToSchema)]
pub(super) struct ButtonPressResponse {
    /// The button's label.
    answer: String,
}

/// Press one of a message's buttons, once
#[utoipa::path(post, path = "/v1/buttons/{index}", security(("button" = [])), responses((status = 200, body = ButtonPressResponse)))]
pub(super) async fn press(
    State(channels): State<Channels>,
    Path(index): Path<String>,
    headers: HeaderMap,
) -> Result<Json<ButtonPressResponse>, ApiError> {
    let button_token = String::from_utf8_lossy(auth::bearer_token(&headers).unwrap_or_default());
    // ntfy does not say who pressed it.
    let person = None;
    let pressed = match index.parse() {
        Ok(index) => channels.press_button(ChannelKind::Ntfy, &button_token, index, person).await,
        Err(_) => Err(PressError::NoSuchButton),
    };
    pressed.map(|answer| Json(ButtonPressResponse { answer })).map_err(|error| {
        let status = match error {
            PressError::NoSuchButton => StatusCode::UNAUTHORIZED,
            PressError::AlreadyAnswered | PressError::TooLate => StatusCode::CONFLICT,
            PressError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        ApiError::new(status, error.to_string())
    })
}
