//! How the model is told that something exists which it may not see.

use caesar_gate::{ToolError, ToolErrorKind};
use serde::Serialize;

use crate::EntityState;

/// [Kinds](domain_or_sensor_class) that households ask about, and that Assist does not expose by default.
pub const OFTEN_ASKED_KINDS: [&str; 9] =
    ["battery", "lock", "weather", "calendar", "energy", "power", "camera", "person", "alarm_control_panel"];
pub(crate) const UNHIDE_HINT: &str = "The owner can show them with `readable` in policy.yaml.";

/// A sensor's device class, and any other entity's domain.
pub fn domain_or_sensor_class(entity: &EntityState) -> &str {
    match entity.device_class() {
        Some(class) if entity.domain().ends_with("sensor") => class,
        _ => entity.domain(),
    }
}

/// The part of a tool's result about the matches that the model may not see. It names none of them.
#[derive(Serialize)]
pub(crate) struct HiddenMatches {
    /// How many there are.
    hidden: usize,
    hidden_note: String,
}

impl HiddenMatches {
    /// `None` if there are none.
    pub(crate) fn new(count: usize) -> Option<Self> {
        if count == 0 {
            return None;
        }
        Some(Self {
            hidden: count,
            hidden_note: format!("These exist, but are hidden from you. {UNHIDE_HINT}"),
        })
    }
}

pub(crate) fn hidden_error(what: &str) -> ToolError {
    ToolErrorKind::NotFound
        .because(format!("{what} is hidden from you; the owner can add it to `readable` in policy.yaml"))
}
