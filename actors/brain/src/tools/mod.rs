//! The tools that are about CAESAR's own decisions: past ones, and ones for later.

mod get_activity;
mod schedule;
mod undo;

use caesar_gate::{NameTaken, ToolError, ToolErrorKind};
use caesar_store::StoreError;

use crate::Brain;

pub use schedule::is_paused_timer;

impl Brain {
    pub fn register_tools(&self) -> Result<(), NameTaken> {
        let catalogue = self.gate.catalogue();
        catalogue.register_replaceable(get_activity::spec(), get_activity::GetActivity(self.clone()));
        catalogue.register_replaceable(undo::spec(), undo::Undo(self.clone()));
        catalogue.register(schedule::spec(), schedule::ScheduleTool(self.clone()))
    }
}

fn to_tool_error(error: StoreError) -> ToolError {
    let kind = if let StoreError::Unconfirmed = error {
        ToolErrorKind::OutcomeUnknown
    } else {
        ToolErrorKind::Failed
    };
    kind.because(error)
}
