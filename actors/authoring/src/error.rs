//! What can go wrong in making, adopting or trying an automation.

use std::path::PathBuf;

use caesar_brain::BrainError;
use caesar_gate::{ToolError, ToolErrorKind};
use caesar_store::StoreError;
use caesar_supervisors::CallError;
use caesar_triggers::AutomationError;

#[derive(Debug, thiserror::Error)]
pub enum AuthoringError {
    /// The YAML or a range of time is not valid.
    #[error("{0}")]
    Invalid(String),
    #[error("this is an entry of triggers.yaml, and only an automation can be tried")]
    NotAnAutomation,
    #[error("it is written in {0}, and CAESAR changes only its own files; edit that file")]
    NotEditable(PathBuf),
    #[error("cannot write {0}: {1}")]
    NotWritten(PathBuf, std::io::Error),
    #[error(
        "Home Assistant has no history of {0} in that time; choose a later start, or check what its recorder keeps"
    )]
    NoHistory(String),
    #[error(
        "the policy would refuse its steps: {0}. Add the rules that `caesar check` shows, or use --force"
    )]
    StepsDenied(String),
    #[error("Home Assistant did not switch {0}; try again")]
    OriginalNotSwitched(caesar_types::EntityId),
    #[error(transparent)]
    Automation(#[from] AutomationError),
    #[error(transparent)]
    Tool(#[from] ToolError),
    #[error(transparent)]
    Brain(#[from] BrainError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("it is saved, but not in force yet: {0}")]
    NotReloaded(#[from] CallError),
}

impl From<AuthoringError> for ToolError {
    fn from(error: AuthoringError) -> Self {
        let kind = match error {
            AuthoringError::Tool(error) => return error,
            AuthoringError::Invalid(_) | AuthoringError::NotAnAutomation | AuthoringError::NoHistory(_) => {
                ToolErrorKind::Invalid
            }
            AuthoringError::NotEditable(_) | AuthoringError::StepsDenied(_) => {
                ToolErrorKind::TargetUnavailable
            }
            AuthoringError::NotReloaded(_) => ToolErrorKind::OutcomeUnknown,
            _ => ToolErrorKind::Failed,
        };
        kind.because(error)
    }
}
