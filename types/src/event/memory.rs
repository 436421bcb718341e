//! The rows about facts, episodes and retention.

use serde::{Deserialize, Serialize};

use crate::AuditId;

/// A fact was added, updated, confirmed or edited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FactSet {
    pub key: String,
    pub value: String,
    pub confidence: Option<f64>,
    /// The chat that it was found in.
    pub source_audit_id: Option<AuditId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FactDeleted {
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EpisodeAdded {
    /// The chat that was summarised.
    pub source_audit_id: AuditId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RetentionSwept {
    #[serde(rename = "deleted")]
    pub deleted_count: u64,
    /// Rows older than this time were deleted.
    pub cutoff: String,
    pub retention_days: u32,
}

/// A sweep would have removed far more than usual, so it removed nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RetentionSweepSkipped {
    /// How many rows it would have removed.
    #[serde(rename = "rows")]
    pub expired_row_count: u64,
    pub cutoff: String,
    pub reason: String,
}
