//! Why a plugin is not loaded.

use std::fmt::{self, Display};

use serde::Serialize;

/// In the order in which they are checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RejectionReason {
    /// Its `plugin.toml` is missing or invalid.
    MissingManifest,
    NotInAllowlist,
    /// The folder's name is not the manifest's `worker_id`.
    #[serde(rename = "entry_point_name_mismatch")]
    FolderNameMismatch,
    /// Its manifest's `requires_caesar` is not a version specifier.
    InvalidRequiresCaesar,
    /// This version of CAESAR is not one that its `requires_caesar` allows.
    VersionMismatch,
    WorkerIdCollision,
    CapabilityCollision,
    SettingsError,
    /// Its folder cannot be read, or its program cannot be started.
    #[serde(rename = "import_error")]
    CannotStart,
    /// The MCP handshake failed.
    #[serde(rename = "factory_error")]
    HandshakeFailed,
    /// It lacks a tool that its manifest declares.
    #[serde(rename = "identity_mismatch")]
    DeclaredToolMissing,
}

impl RejectionReason {
    pub(super) fn because(self, detail: impl Display) -> Rejection {
        Rejection { reason: self, detail: detail.to_string() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct Rejection {
    pub reason: RejectionReason,
    pub detail: String,
}

impl Display for RejectionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
